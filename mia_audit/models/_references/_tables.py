"""The two tables of a result: one row per attack, and one per record."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from mia_audit.models._references._attacks import ATTACKS, References
from mia_audit.models._references._curve import Curve, area, power_at

_RATES = {"power_1pct": 0.01, "power_0.1pct": 0.001}
_FEWEST_GUESSES = 16


def figures(scores: np.ndarray, member: np.ndarray) -> list[float]:
    """The AUC, and the power at 1% and at 0.1% false positives."""
    rates = Curve(scores, member).rates()
    return [float(area(*rates)), *power_at(np.array(list(_RATES.values())))(*rates)]


def attack_table(
    known: References, signal: np.ndarray, member: np.ndarray, stacked: np.ndarray
) -> Any:
    rows = {"stack": figures(stacked, member)}
    rows |= {name: figures(score(known, signal, member), member) for name, score in ATTACKS.items()}
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="attack"), ["auc", *_RATES])


def record_table(
    known: References, scores: np.ndarray, member: np.ndarray, index: Any
) -> tuple[Any, np.ndarray]:
    """The records, most exposed first, and their positions in the data.

    The references choose the order and the targets measure the advantage. Measured on the models
    that chose it, the top of a ranking looks far more exposed than it is.
    """
    separation = known.separation()
    order = np.argsort(-separation, kind="stable")
    # Weighted so that the mean over any records is their TPR - FPR, whatever the members' share.
    weights = np.where(member, 1 / member.mean(), -1 / (1 - member.mean()))
    measured = (((scores > 0) - 0.5) * weights).mean(0)[order]
    # One record has few guesses, so it borrows from its neighbours in the ranking.
    bins = np.arange(len(order)) // -(-_FEWEST_GUESSES // len(scores))
    sizes = np.bincount(bins)
    smooth = isotonic_regression(
        np.bincount(bins, measured) / sizes, weights=sizes, increasing=False
    )
    columns = {"advantage": smooth.x[bins].clip(0, 1), "separation": separation[order]}
    if len(scores) == 1:
        columns |= {"member": member[0, order], "score": scores[0, order]}
    else:
        columns["own_advantage"] = measured
    return pd.DataFrame(columns, index[order]), order
