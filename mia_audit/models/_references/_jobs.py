"""Attack models that are fitted on halves of a table, or one that is already fitted."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from mia_audit._core import _checks
from mia_audit._run._runner import Folder
from mia_audit.errors import AuditWarning, InputError, MechanismError
from mia_audit.models._data import Dataset, dataset, joined
from mia_audit.models._estimators import FitFailed, is_estimator, model_name, unfitted
from mia_audit.models._references._attacks import References
from mia_audit.models._references._curve import Curve, pair_folds, record_folds
from mia_audit.models._references._fits import Design, Fits, fit_pairs
from mia_audit.models._references._outputs import check_predicts, read_outputs
from mia_audit.models._references._premises import (
    FEWEST_UNITS,
    coin_units,
    shift_notes,
    usable_by,
)
from mia_audit.models._references._result import ModelExposure
from mia_audit.models._references._stack import stack_scores
from mia_audit.models._references._tables import attack_table, record_table

_TOP = 20


def exposure(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    references: int = 16,
    targets: int = 16,
    groups: Any = None,
    confidence: float = 0.95,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> ModelExposure:
    """Measure which records of a table a model gives away, when it is fitted on half of them.

    Parameters
    ----------
    estimator : scikit-learn classifier, regressor or pipeline, or function
        An estimator is cloned, and every `random_state` in it is drawn anew for each fit. A
        function `fit(X, y)` returns a fitted estimator, or a function from X to probabilities,
        logits (one column per class, in sorted order) or predicted numbers.
    X : DataFrame, array, sparse matrix or tensor
        A DataFrame that the estimator cannot take is encoded as docs/tables.md says.
    y : array of shape (rows,)
    references, targets : int
        The models that the adversary learns from, and those that are attacked. Both are even
        and at least 4. More references make a stronger attack, and more targets a finer measure;
        under 8 targets give very wide intervals.
    groups : array of shape (rows,), optional
        Whose each row is. A group's rows go into a model together. By default identical rows do.
    confidence, seed, n_jobs, checkpoint, progress
        As in `audit`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier(min_samples_leaf=2)
    >>> exposure(tree, *load_wine(return_X_y=True), seed=0).auc.low > 0.5
    True
    """
    known_pairs, target_pairs = _pairs("references", references), _pairs("targets", targets)
    _checks.error_level(confidence)
    estimator = _refittable(estimator)
    data, notes = usable_by(estimator, dataset(X, y))
    units, about_units = coin_units(data, groups)
    pairs = known_pairs + target_pairs
    running = {"seed": seed, "n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress}
    fits = fit_pairs(estimator, data, units, Design(pairs, pairs), **running)
    known = References.of(fits.outputs[:known_pairs], fits.member[:known_pairs])
    # Copies that were merged would bound the epsilon of several records, not of one.
    canary = np.ones(len(data), bool) if groups is not None else np.bincount(units)[units] == 1
    return _conclude(
        known,
        fits,
        data,
        units,
        signal=known.scale.signal(fits.outputs[known_pairs:]).reshape(-1, len(data)),
        member=fits.member[known_pairs:].reshape(-1, len(data)),
        canary=canary & fits.fair,
        model=model_name(estimator),
        references=2 * known_pairs,
        confidence=confidence,
        notes=[*notes, *about_units],
    )


def attack(
    fitted: Any,
    members: tuple[Any, Any],
    others: tuple[Any, Any],
    *,
    references: int = 16,
    fit: Any = None,
    groups: Any = None,
    confidence: float = 0.95,
    seed: int | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> ModelExposure:
    """Attack a model that is already fitted. The model itself is left as it is.

    Parameters
    ----------
    fitted : scikit-learn estimator, or a predictor as in `exposure`
    members, others : (X, y)
        Its training records, and records from the same source that it never saw.
    references : int
        Models fitted on parts of both sets, as large as `members` where possible.
    fit : function or estimator, optional
        What fits the references; by default a clone of `fitted`.
    groups : array, optional
        Whose each row is: the members' rows, then the others'.
    confidence, seed, n_jobs, checkpoint, progress
        As in `audit`.
    """
    pairs = _pairs("references", references)
    _checks.error_level(confidence)
    if fit is None and not is_estimator(fitted):
        raise InputError(
            f"A {type(fitted).__name__} cannot be cloned to make reference models. Pass fit=, a "
            "function fit(X, y) that trains a model in the same way."
        )
    estimator = _refittable(fitted if fit is None else fit)
    data, member = joined(members, others)
    if min(member.sum(), (~member).sum()) < FEWEST_UNITS // 2:
        raise InputError(f"members and others need at least {FEWEST_UNITS // 2} rows each.")
    units, notes = coin_units(data, groups)
    outputs = _outputs_of_fitted(fitted, data, member)
    design = Design.nearest(pairs, member.mean())
    running = {"seed": seed, "n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress}
    fits = fit_pairs(estimator, data, units, design, **running)
    if len(outputs) != fits.outputs.shape[2]:
        raise InputError("Of `fitted` and `fit`, one is a classifier and the other a regressor.")
    known = References.of(fits.outputs, fits.member)
    if abs(design.share / member.mean() - 1) > 0.15:
        notes.append(
            f"The references were fitted on about {design.share * len(data):,.0f} rows and the "
            f"model on {member.sum():,}, which weakens the attack. More references can come closer."
        )
    return _conclude(
        known,
        fits,
        data,
        units,
        signal=known.scale.signal(outputs)[None],
        member=member[None],
        canary=np.zeros(len(data), bool),
        model=model_name(fitted),
        references=2 * pairs,
        confidence=confidence,
        notes=notes + shift_notes(data, member, units, known.outside.mean),
    )


def _pairs(name: str, models: Any) -> int:
    if _checks.count(name, models, at_least=4) % 2:
        raise InputError(f"{name} must be even, since models are fitted in pairs; got {models}.")
    return int(models) // 2


def _refittable(estimator: Any) -> Any:
    estimator = unfitted(estimator)
    if is_estimator(estimator):
        check_predicts(estimator)
    return estimator


def _outputs_of_fitted(fitted: Any, data: Dataset, member: np.ndarray) -> np.ndarray:
    try:
        if isinstance(fitted, BaseEstimator):
            check_is_fitted(fitted)
        return read_outputs(fitted, data, np.flatnonzero(member))
    except NotFittedError:
        raise InputError(
            "The model is not fitted. Fit it on the members first, or use models.exposure."
        ) from None
    except MechanismError:
        raise
    except Exception as error:
        raise FitFailed.because(
            error, "The fitted model failed to predict", "Pass X in the form that it was fitted on."
        ) from error


def _conclude(
    known: References,
    fits: Fits,
    data: Dataset,
    units: np.ndarray,
    *,
    signal: np.ndarray,
    member: np.ndarray,
    canary: np.ndarray,
    model: str,
    references: int,
    confidence: float,
    notes: list[str],
) -> ModelExposure:
    """Attack the targets, whose `signal` and `member` have shape (models, rows)."""
    scores, alpha = stack_scores(known, signal), 1 - confidence
    records, order = record_table(known, scores, member, data.index)
    folds = [pair_folds(len(scores), references) if len(scores) > 1 else record_folds(units)]
    curve, top = Curve(scores, member), order[:_TOP]
    top_auc = population_auc = None
    if len(scores) > 1:
        top_auc = Curve(scores[:, top], member[:, top]).auc(folds, alpha)
        population_auc = curve.auc([*folds, record_folds(units)], alpha)
    notes = [*notes, *fits.notes]
    for note in notes:
        warnings.warn(note, AuditWarning, stacklevel=3)
    return ModelExposure(
        auc=curve.auc(folds, alpha),
        population_auc=population_auc,
        top_auc=top_auc,
        attacks=attack_table(known, signal, member, scores),
        records=records,
        model=model,
        references=references,
        targets=len(scores),
        confidence=float(confidence),
        seed=fits.seed,
        notes=tuple(notes),
        _scores=scores,
        _member=member,
        _units=units,
        _canary=canary,
        _loss_curve=_thinned(Curve(known.scale.log_likelihood(signal), member)),
    )


def _thinned(curve: Curve) -> np.ndarray:
    fpr, tpr = curve.rates()
    grid = np.geomspace(1e-6, 1, 200)
    return np.array([grid, np.interp(grid, fpr, tpr)])
