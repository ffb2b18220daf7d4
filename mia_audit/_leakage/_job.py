"""Play the game on a released mean, and predict the same curves."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit import theory
from mia_audit._core import _checks
from mia_audit._core._claims import DP
from mia_audit._core._protocols import Mechanism, name_of
from mia_audit._game._play import play
from mia_audit._leakage import _notes
from mia_audit._leakage._result import LeakageCurves
from mia_audit._leakage._setting import FEWEST_ROUNDS, Setting, root_mean_square
from mia_audit._run._runner import Folder
from mia_audit.errors import AuditWarning
from mia_audit.populations import Population, moments_of
from mia_audit.stats._roc import power_band
from mia_audit.stats._scores import sides_of

_FPR_GRID = np.array([1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, *np.arange(1, 11) / 10])


def leakage_curves(
    population: Population | ArrayLike,
    target: ArrayLike,
    *,
    n: int,
    noise: ArrayLike = 0.0,
    subsample: float = 1.0,
    sampling: str = "rows",
    assumed_target: ArrayLike | None = None,
    mechanism: Mechanism | None = None,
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
    mechanism : callable, optional
        Your own release, ``f(data)`` or ``f(data, rng)``, from an (n, d) array to d numbers. It is
        called every round in place of the mean. `noise` and `subsample` then state what it does,
        for the attack and the predictions; nothing is added to its output.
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
    setting = Setting.checked(population, target, n, noise, subsample, sampling, assumed_target)
    rounds = _checks.count("rounds", rounds, at_least=FEWEST_ROUNDS)
    alpha, delta = _checks.error_level(confidence), DP(0, delta).delta
    release, score, shortcut = setting.players(mechanism)
    options: Any = {"seed": seed, "n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress}
    scores = play(release, setting.game, score, rounds=rounds, shortcut=shortcut, **options)

    measured, finite = scores.advantage(confidence=confidence), setting.finite_law
    notes = [*_notes.doubts(setting), *_notes.too_few_rows(setting)]
    for note in notes:
        warnings.warn(note, AuditWarning, stacklevel=2)
    notes += _notes.ranked_otherwise(setting)
    expected = setting.predicted_advantage if finite is None else finite.advantage()
    if mechanism is not None and (sign := _notes.departure(measured, expected)):
        notes.append(_notes.unlike_a_mean(name_of(mechanism), sign))
    m, mixture = setting.m, setting.mixture
    fpr, fine = _FPR_GRID[_FPR_GRID * rounds >= 10], np.geomspace(max(1 / rounds, 1e-6), 1, 200)
    empirical, low, high = power_band(sides_of(scores), fpr, alpha)
    return LeakageCurves(
        empirical_advantage=measured,
        predicted_advantage=setting.predicted_advantage,
        finite_advantage=setting.finite_advantage,
        epsilon_lower=scores.epsilon_lower(delta, confidence=confidence),
        predicted_epsilon=theory.epsilon(m, delta, subsample=mixture),
        finite_epsilon=None if finite is None else finite.epsilon(delta),
        leakage_score=m,
        scores=scores,
        n=setting.n,
        noise=setting.noise_level,
        subsample=setting.rate,
        sampling=sampling,
        mechanism=None if mechanism is None else name_of(mechanism),
        delta=delta,
        confidence=float(confidence),
        rounds=rounds,
        seed=scores.seed,
        notes=tuple(notes),
        _table=np.column_stack(
            [fpr, empirical, low, high, theory.power(m, fpr, subsample=mixture)]
        ),
        _sweeps=_predicted_sweeps(setting),
        _finite_roc=None if finite is None else np.column_stack([fine, finite.power(fine)]),
    )


def _predicted_sweeps(setting: Setting) -> dict[str, np.ndarray]:
    # The noise spans the columns' own spread.
    level = setting.noise_level
    spread = root_mean_square(np.sqrt(moments_of(setting.population).variance))
    levels = np.unique(np.r_[np.linspace(0, 1, 9) ** 2 * max(4 * spread, 2 * level), level])
    rates = np.unique(np.r_[0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, setting.rate])
    sampled = {one.rate: one for one in (replace(setting, subsample=x) for x in rates)}
    return {
        "noise": np.array([(x, setting.at_noise(x).predicted_advantage) for x in levels]),
        "subsample": np.array([(x, one.predicted_advantage) for x, one in sampled.items()]),
    }
