"""Where in the user's code something happened."""

import os
import sys
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import NamedTuple

# Which of these packages' lines run depends on dtypes and sizes, so they identify nothing.
_PLUMBING = sys.stdlib_module_names | {"numpy", "pandas", "scipy", "sklearn", "joblib", "opendp"}
_OURS = ("mia_audit._trace.", "mia_audit._core.")
_LIBRARIES = ("diffprivlib", "pipeline_dp")


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


@dataclass(frozen=True, eq=False)
class Site:
    """A chain of calls. Equal chains are one object, so sites compare by identity."""

    place: Place  # The innermost line of the user's own code.
    callers: tuple[Place, ...] = ()
    in_library: Place | None = None

    def __str__(self) -> str:
        extras = [f"called from {' from '.join(map(str, self.callers[:2]))}"] * bool(self.callers)
        extras += [f"in the library's {self.in_library}"] * (self.in_library is not None)
        return f"{self.place} ({', '.join(extras)})" if extras else str(self.place)


def owner_of(module: str | None) -> str | None:
    """Whose code a module holds: "user", "library", or None for plumbing."""
    package = (module or "").partition(".")[0]
    if package in _PLUMBING or (module or "").startswith(_OURS):
        return None
    return "library" if package in _LIBRARIES else "user"


class Sites:
    """The sites of one trace."""

    def __init__(self) -> None:
        self._by_lines: dict[tuple[tuple[str, int, str, str], ...], Site] = {}
        self._by_instructions: dict[tuple[int, ...], Site] = {}
        self._code: list[CodeType] = []  # Kept alive, so that no id in a key is used again.

    def here(self, root: FrameType | None, ours: int) -> Site:
        """The chain of calls from `root` to here, less the last `ours` frames, which are ours."""
        # Every draw and addition comes through here, and line numbers are slow to look up.
        key: tuple[int, ...] = ()
        frame: FrameType | None = sys._getframe(ours + 1)
        while frame is not root and frame is not None:
            key += id(frame.f_code), frame.f_lasti
            frame = frame.f_back
        if (site := self._by_instructions.get(key)) is None:
            site = self._by_instructions[key] = self._of_lines(sys._getframe(ours + 1), root)
        return site

    def _of_lines(self, frame: FrameType | None, root: FrameType | None) -> Site:
        chain = []
        while frame is not root and frame is not None:
            self._code.append(frame.f_code)
            module = frame.f_globals.get("__name__", "")
            if owner := owner_of(module):
                chain.append((frame.f_code.co_filename, frame.f_lineno, owner, module))
            frame = frame.f_back
        return self._by_lines.setdefault(tuple(chain), _site(tuple(chain)))


def _site(chain: tuple[tuple[str, int, str, str], ...]) -> Site:
    # A comprehension has a frame of its own, on or near its caller's line.
    users = list(dict.fromkeys(Place(*link[:2]) for link in chain if link[2] == "user"))
    inside = [
        Place(file, line)
        for file, line, owner, module in chain
        if owner == "library" and ".mechanisms." not in module
    ]
    place, *callers = users or inside or [Place("<unknown>", 0)]
    return Site(place, tuple(callers), inside[0] if users and inside else None)
