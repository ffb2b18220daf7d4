import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
HEAVY = [
    "dask",
    "jinja2",
    "joblib",
    "matplotlib",
    "numba",
    "pandas",
    "rich",
    "sklearn",
    "torch",
    "typer",
]


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], check=True, capture_output=True, text=True, **options
    ).stdout


def test_the_core_names_load_only_numpy_and_scipy():
    code = (
        "import sys, mia_audit as m\n"
        "m.audit, m.play, m.Scores, m.rank_canaries, m.leakage_curves, m.mechanisms, m.scores\n"
        "m.leakage_sweep, m.calibrate_noise\n"
        f"print([name for name in {HEAVY} if name in sys.modules])"
    )
    assert python("-c", code).strip() == "[]"


def test_the_demo_and_the_readme_run_from_a_wheel_without_the_extras(tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", str(tmp_path), cwd=ROOT)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    for extra in ("torch", "opacus", "dask", "distributed", "mpyc", "pyarrow", "openpyxl"):
        (tmp_path / "site" / f"{extra}.py").write_text("raise ModuleNotFoundError(name=__name__)")
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(tmp_path / "site")}}
    assert str(tmp_path) in python("-c", "import mia_audit; print(mia_audit.__file__)", **options)
    found = json.loads(python("-m", "mia_audit", "demo", "--json", **options))
    assert (found["correct"]["verdict"], found["broken"]["verdict"]) == ("not refuted", "violated")
    assert (tmp_path / "mia-audit-demo" / "index.html").read_text().count("<img") == 5
    readme = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    assert python("-c", "\n".join(readme), **options).startswith("violated")
