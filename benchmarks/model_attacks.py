"""Eight cases: a forest of 50 trees, logistic regression and a network of 64 units, on digits,
breast cancer and 4,000 synthetic rows (without the forest, which every attack defeats). Each case
has 80 models, and they take turns as targets, 16 at a time, against references among the rest.
A cell is the mean over the cases of the AUC, and of the percentage of members found at 1% and at
0.1% false positives. Under the null, new coins replace the memberships of all the models.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks._measure import Figure
from mia_audit.models._data import dataset
from mia_audit.models._references._attacks import ATTACKS, References
from mia_audit.models._references._fits import Design, Fits, fit_pairs
from mia_audit.models._references._stack import stack_scores
from mia_audit.models._references._tables import figures

TITLE = "Attacks on trained models"
_PAIRS, _TARGET_PAIRS = 40, 8
_GOALS = {4: (0.673, 11.4, 5.1), 16: (0.679, 12.9, 6.4), 64: (0.682, 13.2, 7.0)}
_SLACK = (0.005, 0.5, 0.5)
_SHOWN = ("BASE", "RMIA", "LiRA-t", "LiRA online", "LiRA offline", "loss")


def _cases() -> Iterator[tuple[Any, Any]]:
    forest = RandomForestClassifier(50)
    line = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    network = make_pipeline(
        StandardScaler(), MLPClassifier((64,), max_iter=60, learning_rate_init=0.01)
    )
    for load in (datasets.load_digits, datasets.load_breast_cancer):
        yield from ((model, dataset(*load(return_X_y=True))) for model in (forest, line, network))
    synthetic = datasets.make_classification(
        4000, 30, n_informative=15, n_classes=5, flip_y=0.1, random_state=0
    )
    yield from ((model, dataset(*synthetic)) for model in (line, network))


def _scores(fits: Fits, references: int) -> dict[str, np.ndarray]:
    """Every attack's scores of all the models, in order."""
    found, rows = defaultdict(list), fits.member.shape[-1]
    for start in range(0, _PAIRS, _TARGET_PAIRS):
        turn = np.roll(np.arange(_PAIRS), -start)
        targets, others = turn[:_TARGET_PAIRS], turn[_TARGET_PAIRS:][: references // 2]
        known = References.of(fits.outputs[others], fits.member[others])
        signal = known.scale.signal(fits.outputs[targets]).reshape(-1, rows)
        found["stack"].append(stack_scores(known, signal))
        for name in _SHOWN:
            found[name].append(ATTACKS[name](known, signal, fits.member[targets].reshape(-1, rows)))
    return {name: np.vstack(parts) for name, parts in found.items()}


def _cell(values: Any) -> str:
    return "{:.3f} / {:.1f} / {:.1f}".format(*values)


def run() -> Iterator[Figure]:
    found, nulls, rng = defaultdict(list), [], np.random.default_rng(0)
    for model, data in _cases():
        fits = fit_pairs(model, data, np.arange(len(data)), Design(_PAIRS, _PAIRS), seed=0)
        member = fits.member.reshape(-1, len(data))
        for references in _GOALS:
            for name, scores in _scores(fits, references).items():
                found[name, references].append(figures(scores, member))
        coins = rng.random((_PAIRS, 1, len(data))) < 0.5
        unrelated = Fits(np.hstack([coins, ~coins]), fits.outputs, 0, True, ())
        scores = _scores(unrelated, 16)["stack"]
        nulls.append(figures(scores, unrelated.member.reshape(member.shape))[0])
    means = {key: np.mean(cases, axis=0) * [1, 100, 100] for key, cases in found.items()}
    for references, goal in _GOALS.items():
        mean, least = means["stack", references], np.subtract(goal, _SLACK)
        what = f"Stack, {references} references"
        yield Figure(what, _cell(mean), f"≥ {_cell(least)}", bool((mean >= least).all()))
    for name in _SHOWN:
        yield Figure(
            f"{name} with 4, 16 and 64", "; ".join(_cell(means[name, count]) for count in _GOALS)
        )
    ours, lira = means["stack", 4][1], means["LiRA online", 64][1]
    yield Figure(
        "Found at 1%: the stack with 4 references, and online LiRA with 64",
        f"{ours:.1f}% and {lira:.1f}%",
        "no lower",
        ours >= lira,
    )
    yield Figure(
        "AUC under the null, over the cases",
        f"{min(nulls):.3f} to {max(nulls):.3f}",
        "0.500 ± 0.005",
        np.abs(np.subtract(nulls, 0.5)).max() <= 0.005,
    )
