import json
import sys
from dataclasses import dataclass

import pytest

from mia_audit.cli._app import app


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Run `mia-audit` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(words, *more):
        with pytest.raises(SystemExit) as stop:
            app([*words.split(), *more], prog_name="mia-audit")
        return Run(stop.value.code, *capfd.readouterr())

    return run
