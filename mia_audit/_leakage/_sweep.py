"""Measure leakage over a range of settings, beside both predictions."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._core._protocols import MEMBER, SCORE, Mechanism, check_mechanism, name_of
from mia_audit._game._guard import check_independent
from mia_audit._game._rounds import Rounds
from mia_audit._game._samplers import shortcut_rounds
from mia_audit._game._scorer import Scorer
from mia_audit._leakage import _notes
from mia_audit._leakage._ranges import Axis, axes_of, position
from mia_audit._leakage._setting import FEWEST_ROUNDS, Setting
from mia_audit._leakage._sweep_result import LeakageSweep
from mia_audit._results._estimate import Estimate
from mia_audit._run._blocks import block_size
from mia_audit._run._runner import Folder
from mia_audit._run._sweep import sweep
from mia_audit.errors import AuditWarning
from mia_audit.populations import Population
from mia_audit.stats._scores import game_scores

_SAMPLED_BLOCK = 500  # Exact samplers pay for each call, and the sweep has blocks enough.


def leakage_sweep(
    population: Population | ArrayLike,
    target: ArrayLike,
    *,
    n: int,
    over: Any = None,
    noise: ArrayLike = 0.0,
    subsample: float = 1.0,
    sampling: str = "rows",
    mechanism: Mechanism | None = None,
    rounds: int = 4000,
    confidence: float = 0.95,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> LeakageSweep:
    """Measure the advantage as one setting at a time varies, beside its two predictions.

    Parameters
    ----------
    over : dict, optional
        Values for any of "n", "noise", "subsample" and "target". For None in place of values, or
        a list of keys, ranges are chosen over which the advantage moves; the default is all four.
        Targets are a list, dict or DataFrame of records, or multiples of `target`'s offset from
        the mean. Noise that differs by column keeps its pattern, and a number is its root mean
        square.
    mechanism : callable, optional
        As in `leakage_curves`. To be swept over "noise" or "subsample", it must have a parameter
        of that name, which is then passed in every setting.
    rounds : int
        Rounds for each setting.
    population, target, n, noise, subsample, sampling
        The setting to start from, as in `leakage_curves`.
    confidence, seed, n_jobs, checkpoint, progress
        As in `audit`.

    Examples
    --------
    >>> from mia_audit.populations import Bernoulli
    >>> found = leakage_sweep(Bernoulli([0.5] * 400), [1] * 400, n=100, over={"noise": [0, 1]})
    >>> found.table["finite_advantage"].round(2).tolist()
    [0.68, 0.35]
    """
    base = Setting.checked(population, target, n, noise, subsample, sampling)
    rounds = _checks.count("rounds", rounds, at_least=FEWEST_ROUNDS)
    _checks.error_level(confidence)
    axes = axes_of(base, over, mechanism)
    settings = [setting for axis in axes for setting in axis.settings]
    size = len(settings) * rounds
    _checks.fits_in_memory(32.0 * size, f"Keeping {size:,} scores", "Play fewer rounds.")
    tasks = [_task(setting, mechanism, [axis.key for axis in axes]) for setting in settings]
    least = _SAMPLED_BLOCK if all(task.vectorised for task in tasks) else 1
    payloads, seed = sweep(
        "leakage sweep",
        tasks,
        rounds,
        least_block=least,
        seed=seed,
        n_jobs=n_jobs,
        checkpoint=checkpoint,
        progress=progress,
        plan={"over": [axis.key for axis in axes], "sampling": sampling},
        code={"mechanism": mechanism},
        data={
            "population": base.population,
            "settings": [(one.target, one.n, one.noise, one.subsample) for one in settings],
        },
    )
    measured = []
    for task, payload in zip(tasks, payloads, strict=True):
        scores, member = payload[SCORE], payload[MEMBER]
        check_independent(
            scores, member, max(block_size(rounds, vectorised=task.vectorised), least)
        )
        measured.append(game_scores(scores, member, seed=seed).advantage(confidence=confidence))

    notes = list(_notes.too_few_rows(base))
    for note in notes:
        warnings.warn(note, AuditWarning, stacklevel=2)
    notes += _notes.ranked_otherwise(base)
    if mechanism is not None:
        notes += _departures(name_of(mechanism), settings, measured)
    points = [
        (position(axis.key, one), one.m, *_predictions(one))
        for axis in axes
        for one in axis.settings
    ]
    return LeakageSweep(
        n=base.n,
        noise=base.noise_level,
        subsample=base.rate,
        sampling=sampling,
        leakage_score=base.m,
        mechanism=None if mechanism is None else name_of(mechanism),
        confidence=float(confidence),
        rounds=rounds,
        seed=seed,
        notes=tuple(notes),
        _over=tuple(axis.key for axis in axes for _ in axis.values),
        _values=tuple(value for axis in axes for value in axis.values),
        _measured=np.array([(one, one.low, one.high) for one in measured]),
        _predicted=np.array(points),
        _curves={axis.key: _curve(axis) for axis in axes if axis.between},
    )


def _task(setting: Setting, mechanism: Mechanism | None, swept: list[str]) -> Rounds:
    release, score, shortcut = setting.players(mechanism, swept)
    if shortcut:
        return shortcut_rounds(release, setting.game, score)
    check_mechanism(release)
    return Rounds(release, setting.game, Scorer(score))


def _predictions(setting: Setting) -> tuple[float, float]:
    finite = setting.finite_advantage
    return setting.predicted_advantage, np.nan if finite is None else finite


def _curve(axis: Axis) -> np.ndarray:
    settings = axis.settings + axis.between
    return np.array(sorted((position(axis.key, one), *_predictions(one)) for one in settings))


def _departures(name: str, settings: list[Setting], measured: list[Estimate]) -> list[str]:
    signs = []
    for setting, found in zip(settings, measured, strict=True):
        limit, finite = _predictions(setting)
        signs.append(_notes.departure(found, limit if np.isnan(finite) else finite))
    return [
        _notes.unlike_a_mean(name, sign, f", in {signs.count(sign)} of {len(signs)} settings")
        for sign in (1, -1)
        if sign in signs
    ]
