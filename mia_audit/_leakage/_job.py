"""Play the game on a released mean, and predict the same curves."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit import theory
from mia_audit._core import _checks
from mia_audit._core._claims import DP
from mia_audit._core._protocols import Mechanism
from mia_audit._game._crafters import RandomDataset
from mia_audit._game._play import play
from mia_audit._game._samplers import NoSampler, exact_sampler
from mia_audit._leakage._result import LeakageCurves
from mia_audit._run._runner import Folder
from mia_audit.errors import AuditWarning, InputError
from mia_audit.mechanisms._means import (
    GaussianNoise,
    Mean,
    SubsampleColumns,
    SubsampleRows,
    kept_records,
)
from mia_audit.populations import Gaussian, Population, cumulants_of, moments_of, record_of
from mia_audit.scores._linear import Covariance, Linear
from mia_audit.stats._roc import power_band
from mia_audit.stats._scores import sides_of

_FPR_GRID = np.array([1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, *np.arange(1, 11) / 10])
_FEWEST_ROUNDS = 40


def leakage_curves(
    population: Population | ArrayLike,
    target: ArrayLike,
    *,
    n: int,
    noise: ArrayLike = 0.0,
    subsample: float = 1.0,
    sampling: str = "rows",
    assumed_target: ArrayLike | None = None,
    rounds: int = 10_000,
    delta: float = 1e-5,
    confidence: float = 0.95,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> LeakageCurves:
    """Measure how much the mean of `n` records leaks about `target`, beside the prediction.

    Parameters
    ----------
    population : Bernoulli, Gaussian or Empirical population, or a numeric table
    target : array of shape (d,)
    noise : float or array of shape (d,)
        γ, where N(0, γ²/n) is added to each coordinate of the mean.
    subsample, sampling
        The share that is averaged, of the "rows" or of each of the "columns" on its own.
    assumed_target : array of shape (d,), optional
        The record that the adversary aims at, when that is not the target.
    delta : float
        The delta at which the measured and the predicted epsilon are stated.
    rounds, confidence, seed, n_jobs, checkpoint, progress
        As in `audit`.

    Examples
    --------
    >>> from mia_audit.populations import Bernoulli
    >>> curves = leakage_curves(Bernoulli([0.5] * 400), [1] * 400, n=100, seed=0)
    >>> round(curves.predicted_advantage, 2), round(curves.empirical_advantage, 1)
    (0.68, 0.7)
    """
    game = RandomDataset(population, target, n=n)
    law, n = game.population, game.n
    rounds = _checks.count("rounds", rounds, at_least=_FEWEST_ROUNDS)
    alpha, delta = _checks.error_level(confidence), DP(0, delta).delta
    gamma = _checks.per_column("noise", noise, law.d)
    asked = _checks.number("subsample", subsample, above=0, at_most=1)
    if asked * n < 0.5:
        raise InputError(f"subsample={asked:g} of n={n} leaves no record; raise one of them.")
    rate = kept_records(n, asked) / n  # What a whole number of records comes to.
    aim = (
        game.target if assumed_target is None else record_of(law, "assumed_target", assumed_target)
    )

    def attack(gamma: np.ndarray, rate: float) -> tuple[Linear, float]:
        """The covariance score for a release, and the leakage score that it reaches."""
        release: dict[str, Any] = {"n": n, "noise": gamma, "subsample": rate, "sampling": sampling}
        score: Linear = Covariance(law, aim, **release)
        if score.weights @ (game.target - law.mean) < 0:  # A wrong guess can point backwards.
            score = Linear(-score.weights, -score.offset)
        return score, theory.linear_leakage_score(law, game.target, score.weights, **release)

    def predict(gamma: np.ndarray, rate: float) -> float:
        rows = rate if sampling == "rows" else 1.0
        return float(theory.advantage(attack(gamma, rate)[1], subsample=rows))

    score, m = attack(gamma, rate)
    mechanism: Mechanism = Mean()
    if rate < 1:
        mechanism = (SubsampleRows if sampling == "rows" else SubsampleColumns)(mechanism, rate)
    if gamma.any():
        mechanism = GaussianNoise(mechanism, gamma)
    try:
        shortcut = bool(exact_sampler(mechanism, game))
    except NoSampler:
        shortcut = False
    options: Any = {"seed": seed, "n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress}
    scores = play(mechanism, game, score, rounds=rounds, shortcut=shortcut, **options)

    notes = tuple(_doubts(law, score.weights, gamma**2 * rate, round(rate * n)))
    for note in notes:
        warnings.warn(note, AuditWarning, stacklevel=2)
    mixture = rate if sampling == "rows" else 1.0
    fpr = _FPR_GRID[_FPR_GRID * rounds >= 10]
    empirical, low, high = power_band(sides_of(scores), fpr, alpha)
    # The noise sweep keeps the given pattern over columns, and spans the columns' own spread.
    level, spread = _root_mean_square(gamma), _root_mean_square(np.sqrt(moments_of(law).variance))
    pattern = gamma / level if level else np.ones(law.d)
    levels = np.unique(np.r_[np.linspace(0, 1, 9) ** 2 * max(4 * spread, 2 * level), level])
    rates = np.unique(np.r_[0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, rate])
    return LeakageCurves(
        empirical_advantage=scores.advantage(confidence=confidence),
        predicted_advantage=float(theory.advantage(m, subsample=mixture)),
        epsilon_lower=scores.epsilon_lower(delta, confidence=confidence),
        predicted_epsilon=theory.epsilon(m, delta, subsample=mixture),
        leakage_score=m,
        scores=scores,
        n=n,
        noise=level,
        subsample=rate,
        sampling=sampling,
        delta=delta,
        confidence=float(confidence),
        rounds=rounds,
        seed=scores.seed,
        notes=notes,
        _table=np.column_stack(
            [fpr, empirical, low, high, theory.power(m, fpr, subsample=mixture)]
        ),
        _sweeps={
            "noise": np.array([(x, predict(x * pattern, rate)) for x in levels]),
            "subsample": np.array([(x, predict(gamma, x)) for x in rates]),
        },
    )


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _doubts(law: Population, weights: np.ndarray, noise: np.ndarray, records: int) -> Iterator[str]:
    """Reasons to doubt that the score is normal, with one variance on both sides."""
    added = float(weights**2 @ noise)
    variance = moments_of(law).spread(weights) + added
    if variance <= 0:
        return
    third, fourth = cumulants_of(law, weights / np.sqrt(variance))
    shares = weights**2 * moments_of(law).variance
    doubt = "The normal limit behind the prediction is doubtful"
    if records < 10:
        yield f"{doubt}: only {records} record(s) are averaged. Trust the measured curve."
    elif abs(third) > 0.5 * np.sqrt(records) or abs(fourth) > 0.5 * records:
        yield (
            f"{doubt}: a few rare records carry most of the score's variance. Trust the measured "
            "curve, above all at low false-positive rates."
        )
    elif not isinstance(law, Gaussian) and np.sort(shares)[-2:].sum() > 0.8 * (
        shares.sum() + added
    ):
        yield (
            f"{doubt}: one or two columns carry most of the score's variance. "
            "Trust the measured curve."
        )
