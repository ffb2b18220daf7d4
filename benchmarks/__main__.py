"""Run the named benchmarks, or all, and rewrite their sections of docs/benchmarks.md."""

from __future__ import annotations

import importlib
import inspect
import os
import pkgutil
import platform
import re
import sys
from pathlib import Path

from mia_audit._core._version import versions

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
NAMES = [m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)]) if m.name[0] != "_"]


def _header() -> str:
    info = Path("/proc/cpuinfo")
    cpu = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    software = ", ".join(f"{name} {version}" for name, version in versions().items())
    return (
        "# Benchmarks\n\n"
        "`make benchmarks` regenerates this page, and `python -m benchmarks NAME` one section of "
        "it. Times are compared with a peer or a baseline in the same run. Peers that need other "
        "versions of our dependencies are installed from PyPI into `.venv-NAME`.\n\n"
        f"Measured on {os.cpu_count()} cores of {cpu[1] if cpu else platform.machine()}, "
        f"{platform.system()}, with {software}.\n\n"
    )


def _section(name: str) -> tuple[str, bool]:
    module = importlib.import_module(f"benchmarks.{name}")
    lines = [f"<!-- {name} -->", f"## {module.TITLE}", "", inspect.getdoc(module) or "", ""]
    lines += [
        f"Command: `python -m benchmarks {name}`",
        "",
        "| | Measured | Target |",
        "|---|---|---|",
    ]
    all_met = True
    for figure in module.run():
        missed = figure.met is not None and not figure.met
        measured = figure.measured.replace("|", r"\|")
        all_met &= not missed
        lines.append(f"| {figure.what} | {measured} | {figure.target}{' (**missed**)' * missed} |")
        print(lines[-1], flush=True)
    return "\n".join(lines) + "\n\n", all_met


def main() -> int:
    if unknown := set(sys.argv[1:]) - set(NAMES):
        print(f"No benchmark named {', '.join(unknown)}. Choose from: {', '.join(NAMES)}.")
        return 2
    status = 0
    for name in sys.argv[1:] or NAMES:
        section, all_met = _section(name)
        status |= not all_met
        old = re.split(r"(?=<!-- \w+ -->)", PAGE.read_text() if PAGE.exists() else "")[1:]
        sections = {text.split()[1]: text.rstrip() + "\n\n" for text in old} | {name: section}
        PAGE.write_text((_header() + "".join(sections.get(n, "") for n in NAMES)).rstrip() + "\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
