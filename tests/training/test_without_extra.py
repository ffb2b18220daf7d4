"""Without torch or Opacus, results still open and the tools say what to install."""

import subprocess
import sys

import pytest

from mia_audit import training
from mia_audit.errors import MissingExtraError
from specimens.training_digits import private

SCRIPT = """
import sys

class Missing:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ImportError(name)

sys.meta_path.insert(0, Missing())
import mia_audit as mia
print(mia.load(sys.argv[1]).steps)
try:
    mia.training.watch
except mia.errors.MissingExtraError as error:
    print(error)
"""


def test_without_torch(tmp_path):
    private().audit(7).save(path := tmp_path / "watch.mia")
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, path], text=True)
    assert output.startswith("7\n")
    assert 'pip install "mia-audit[torch]"' in output


def test_without_opacus(monkeypatch):
    monkeypatch.setitem(sys.modules, "opacus", None)
    with pytest.raises(MissingExtraError, match="needs opacus"):
        training.watch(None)
