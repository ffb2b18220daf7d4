"""Redraw the README's picture, and store the notebooks' outputs: `make pictures`."""

import base64
import io
import tempfile
import warnings
from pathlib import Path

import nbformat
import numpy as np
from nbclient import NotebookClient
from PIL import Image
from sklearn.datasets import load_breast_cancer

import mia_audit as mia
from mia_audit._results._figure import png
from mia_audit._results._style import GREY, panels
from mia_audit.errors import AuditWarning

ROOT = Path(__file__).parents[1]
# Viewers strip a report's styles, so a stored notebook shows a result as its text and its plot.
_PLAIN_RESULTS = """
from mia_audit._results._base import Result
Result._ipython_display_ = lambda result: (print(result), display(result.plot()))
"""


def small(picture: bytes) -> bytes:
    """The same PNG with a palette, since a plot has few colours."""
    image, buffer = Image.open(io.BytesIO(picture)).convert("RGB"), io.BytesIO()
    image.quantize(96, Image.Quantize.MAXCOVERAGE).save(buffer, "png", optimize=True)
    return buffer.getvalue()


def private_mean(data: np.ndarray, rng: np.random.Generator) -> float:
    """It has half the noise that it needs."""
    return np.clip(np.nan_to_num(data), -1, 1).mean() + rng.laplace(scale=1 / len(data))


def overview() -> bytes:
    """One panel for each of the three jobs."""
    figure, (audited, ranked, swept) = panels(count=3)
    figure.set_size_inches(12.5, 3.7)

    game = mia.neighbours.search(np.zeros(20), relation="replace", bounds=(-1, 1))
    mia.audit(private_mean, game, mia.DP(1.0), rounds=40_000, seed=0).plot(ax=audited)
    audited.set_title("Audit: a mean with too little noise")

    table = load_breast_cancer(as_frame=True).data
    advantage = mia.rank_canaries(table, n=100)["advantage"].sort_values(ascending=False)
    places = np.unique(np.geomspace(1, len(table), 14).round().astype(int))
    measured = [
        mia.leakage_curves(table.drop(index=row), table.loc[row], n=100, seed=row)
        for row in advantage.index[places - 1]
    ]
    ranked.plot(np.arange(1, len(table) + 1), advantage, label="predicted")
    found = [curves.empirical_advantage for curves in measured]
    ranked.plot(places, found, "o", color=GREY, label="measured")
    ranked.set(xscale="log", xlabel="place in the ranking", ylabel="advantage", ylim=(0, 1.03))
    ranked.set_title("Rank: whom a mean of 100 exposes")
    ranked.legend(edgecolor="none")

    row = advantage.index[50]
    mia.leakage_sweep(
        table.drop(index=row), table.loc[row], n=100, over={"n": [10, 30, 100, 300, 1000]}, seed=0
    ).plot(ax=swept)
    swept.set_title("", loc="left")
    swept.set_title("Compare: one record, in larger means")
    return small(png(figure, dpi=100))


def store_outputs(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(_PLAIN_RESULTS))
    kept = notebook.metadata.copy()
    with tempfile.TemporaryDirectory() as folder:
        resources = {"metadata": {"path": folder}}
        NotebookClient(notebook, resources=resources, record_timing=False).execute()
    notebook.metadata, notebook.cells = kept, notebook.cells[1:]
    for number, cell in enumerate((c for c in notebook.cells if c.cell_type == "code"), start=1):
        # Warnings name this machine's paths, and results print their own notes.
        cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
        cell.execution_count = number
        for out in cell.outputs:
            if "execution_count" in out:
                out.execution_count = number
            if picture := out.get("data", {}).get("image/png"):
                out.data["image/png"] = base64.b64encode(small(base64.b64decode(picture))).decode()
    nbformat.write(notebook, path)


if __name__ == "__main__":
    warnings.simplefilter("ignore", AuditWarning)  # They doubt the normal limit for rare rows.
    (ROOT / "docs" / "overview.png").write_bytes(overview())
    for notebook_path in sorted((ROOT / "notebooks").glob("*.ipynb")):
        store_outputs(notebook_path)
        print(f"{notebook_path.name}: {notebook_path.stat().st_size // 1000} kB")
