"""Why a measurement, a prediction and a ranking may disagree."""

from collections.abc import Iterator

import numpy as np

from mia_audit._leakage._exposure import OneMean
from mia_audit._leakage._setting import Setting
from mia_audit._results._estimate import Estimate
from mia_audit._tables.encode import encode
from mia_audit.populations import Empirical, Gaussian, cumulants_of, moments_of

TOLERANCE = 0.02  # Advantages closer than this agree.
_MOST_COPIED_CELLS = 2**25


def doubts(setting: Setting) -> Iterator[str]:
    """Reasons to doubt that the score is normal, with one variance on both sides."""
    law, weights, records = setting.population, setting.score.weights, setting.records
    added = float(weights**2 @ setting.gamma**2) * setting.rate
    variance = moments_of(law).spread(weights) + added
    if variance <= 0:
        return
    third, fourth = cumulants_of(law, weights / np.sqrt(variance))
    shares = weights**2 * moments_of(law).variance
    if records < 10:
        why = f"only {records} record(s) are averaged"
    elif abs(third) > 0.5 * np.sqrt(records) or abs(fourth) > 0.5 * records:
        why = "a few rare records carry most of the score's variance"
    elif not isinstance(law, Gaussian) and np.sort(shares)[-2:].sum() > 0.8 * (
        shares.sum() + added
    ):
        why = "one or two columns carry most of the score's variance"
    else:
        return
    finite = "" if setting.finite_law is None else " and the law at finite n"
    yield (
        f"The normal limit behind the prediction is doubtful: {why}. Trust the measured "
        f"curve{finite}, above all at low false-positive rates."
    )


def too_few_rows(setting: Setting) -> Iterator[str]:
    """A wide table is a poor stand-in for its population, and a ranking does not take it as one."""
    law = setting.population
    if not isinstance(law, Empirical) or 2 * law.d < len(law.table):
        return
    if not 0 < setting.m < np.inf:
        return
    ranked = _ranked_m(setting, own=law.table.size <= _MOST_COPIED_CELLS)
    if abs(ranked - setting.m) > 0.02 * setting.m:
        yield (
            f"These {len(law.table):,} rows of {law.d:,} columns are taken as the whole "
            f"population, which gives m = {setting.m:.4g}. So few rows leave most directions "
            "empty, and can far overstate what leaks among new people. A ranking predicts for the "
            f"population that the rows came from, and gives m = {ranked:.4g}."
        )


def ranked_otherwise(setting: Setting) -> Iterator[str]:
    """Why the target's m as a row of the table differs from its m against the other rows."""
    law = setting.population
    if not isinstance(law, Empirical) or 2 * law.d >= len(law.table):
        return
    if setting.assumed_target is not None or setting.sampling != "rows":
        return
    spread = len(law.table) * moments_of(law).variance
    dominates = ((setting.target - law.mean) ** 2 > 0.02 * spread).any()
    if not dominates or not 0 < setting.m < np.inf or law.table.size > _MOST_COPIED_CELLS:
        return
    ranked = _ranked_m(setting, own=True)
    if abs(ranked - setting.m) > 0.02 * setting.m:
        yield (
            f"Ranked as one more row of this table, the target gets m = {ranked:.4g}, not "
            f"{setting.m:.4g}: a ranking takes the columns' units and the shrinkage from all "
            "rows, the target's included."
        )


def _ranked_m(setting: Setting, *, own: bool) -> float:
    table, target = setting.population.table, setting.target[None]  # type: ignore[attr-defined]
    encoded = encode(np.r_[table, target]) if own else encode(table, target)
    release = OneMean(encoded, setting.n, setting.rate, diagonal=False)
    return float(release.scores(setting.gamma).m[-1])


def departure(measured: Estimate, predicted: float) -> int:
    """1 or -1 if the whole interval lies clearly above or below the prediction, else 0."""
    return int(measured.low > predicted + TOLERANCE) - int(measured.high < predicted - TOLERANCE)


def unlike_a_mean(name: str, sign: int, where: str = "") -> str:
    mean = f"a mean with the stated noise and sampling{where}"
    if sign > 0:
        return f"{name} leaks more than {mean}. It must add that noise, and sample, itself."
    return (
        f"{name} leaks less to this attack than {mean}. The attack is tuned to a plain mean, so "
        "another may do better; `audit` learns one."
    )
