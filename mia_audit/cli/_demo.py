"""`mia-audit demo`: the three jobs, on scikit-learn's digits."""

import dataclasses
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from mia_audit.cli import _options as options
from mia_audit.cli import _output as output
from mia_audit.cli._options import flag
from mia_audit.errors import AuditWarning, InputError

_RECORDS = 100
_SWEPT_ADVANTAGE = 0.8


def _correct_mean(data: Any, rng: Any) -> Any:
    """Ink lies in [-1, 1], so replacing one record moves the mean by up to 2 / n."""
    return data.clip(-1, 1).mean() + rng.laplace(scale=2 / len(data))


def _broken_mean(data: Any, rng: Any) -> Any:
    """The common slip: a sensitivity of 1 / n."""
    return data.clip(-1, 1).mean() + rng.laplace(scale=1 / len(data))


def _run(out: Path, report: Path | None, seed: int) -> tuple[dict[str, Any], str]:
    import numpy as np
    import pandas as pd
    from sklearn.datasets import load_digits

    import mia_audit as mia
    from mia_audit._leakage import _ranking_report as words
    from mia_audit._results import _figure, _html, _style
    from mia_audit._results._base import summary_of

    digits = load_digits()
    pixels = digits.data
    ranking = mia.rank_canaries(pd.DataFrame(pixels, columns=digits.feature_names), n=_RECORDS)
    ranked = words.ranking_summary(ranking, 10, "the digits")
    sections: list[_html.Section] = [(ranked, [words.ranking_plot(ranking)])]
    figures = {"ranking": sections[0][1][0]}
    results: dict[str, Any] = {"ranking": words.labelled(ranking.head(10))}

    # The very first rows are alone in inking some pixel, which leaves no curve to draw.
    advantage = ranking["advantage"][~ranking["perfectly_exposed"]]
    rows = {"most exposed": advantage.idxmax(), "least exposed": advantage.idxmin()}
    figures["leakage"], (roc, scale) = _style.panels(count=2)
    for name, row in rows.items():
        with warnings.catch_warnings(action="ignore", category=AuditWarning):  # Kept as notes.
            curves = mia.leakage_curves(
                np.delete(pixels, row, 0), pixels[row], n=_RECORDS, seed=seed
            )
        curves.plot("fpr", ax=roc, label=name)
        curves.plot("m", ax=scale, label=name)
        title = f"The {name} digit with a finite distance (row {row})"
        summary = dataclasses.replace(summary_of(curves), title=title, table=None)
        sections.append((summary, [figures["leakage"]] if name == "least exposed" else []))
        results[name.replace(" ", "_")] = curves

    # At an advantage near 1 the curves would be flat, so the sweep takes a row further down.
    row = (advantage - _SWEPT_ADVANTAGE).abs().idxmin()
    swept = mia.leakage_sweep(np.delete(pixels, row, 0), pixels[row], n=_RECORDS, seed=seed)
    results["sweep"], figures["sweep"] = swept, swept.plot()
    title = f"A rare digit (row {row}) under other releases"
    summary = dataclasses.replace(summary_of(swept), title=title, table=None)
    sections.append((summary, [figures["sweep"]]))

    ink = pixels[: _RECORDS - 1, 28] / 8 - 1
    pair = mia.Pair(np.r_[-1.0, ink], np.r_[1.0, ink])
    for name, mechanism in (("correct", _correct_mean), ("broken", _broken_mean)):
        # At 95% the correct mean would be accused for up to one seed in twenty.
        result = mia.audit(mechanism, pair, mia.DP(1.0), confidence=0.999, seed=seed)
        result = results[name] = dataclasses.replace(result, mechanism=f"the {name} private mean")
        figures[f"audit-{name}"] = result.plot()
        sections.append((summary_of(result), [figures[f"audit-{name}"]]))

    for name, figure in figures.items():
        (out / f"{name}.png").write_bytes(_figure.png(figure))
    for path in filter(None, [out / "index.html", report]):
        _html.page("mia_audit demo", sections, path)
    lines = [f"{summary.title}\n{summary}\n" for summary, _ in sections]
    return results, "\n".join([*lines, f"Plots and summary: {out / 'index.html'}"])


@options.with_groups
def demo(
    *,
    out: Annotated[Path, flag("DIR", "Where to write the plots and the page.")] = Path(
        "mia-audit-demo"
    ),
    seed: Annotated[int, typer.Option(help="Seed of the games.")] = 0,
    printing: options.Output,
) -> None:
    """Rank digits, plot and sweep their leakage, and audit a correct and a broken private mean."""
    with output.working(printing.report):
        from mia_audit.cli._json import to_json

        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {out}: {error.strerror}.") from error
        results, text = _run(out, printing.report, seed)
        text = to_json(results) if printing.as_json else text
    output.show(text)
