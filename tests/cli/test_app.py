import subprocess
import sys

import pytest


@pytest.mark.parametrize("command", ["", "demo", "audit", "scores", "rank", "leakage"])
def test_help(cli, command):
    run = cli(f"{command} --help")
    assert run.status == 0
    assert ("--json" if command else "Exit status") in run.out


def test_help_loads_no_heavy_library():
    code = (
        "import sys\n"
        "from mia_audit.cli._app import app\n"
        "app(['--help'], standalone_mode=False)\n"
        "print({'numpy', 'scipy', 'pandas', 'matplotlib', 'sklearn'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("set()\n")


@pytest.mark.parametrize(
    "words", ["nothing", "rank", "rank absent.csv", "rank .", "scores absent.csv --json"]
)
def test_mistakes_exit_with_2_and_print_no_result(cli, words):
    run = cli(words)
    assert (run.status, run.out) == (2, "")
    assert "Error" in run.err
    assert "Traceback" not in run.err
