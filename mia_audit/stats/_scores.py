"""Attack scores of independent rounds, and what can be estimated from them."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mia_audit._core import _checks
from mia_audit._core._arrays import is_pandas
from mia_audit._core._claims import DP, GDP, ZCDP, Claim
from mia_audit._core._record import Record
from mia_audit._results import _archive
from mia_audit._results._estimate import Estimate
from mia_audit.errors import AuditWarning, InputError
from mia_audit.stats import _roc
from mia_audit.stats._bounds import coins, lower_bound
from mia_audit.stats._cuts import Sides
from mia_audit.stats._roc import ROC


def _check_aligned(scores: Any, member: Any) -> None:
    """Refuse two Series whose labels say that pairing them by position would mix up rows.

    Labels that differ altogether, as after `reset_index` on one of them, say nothing.
    """
    if not (is_pandas(scores) and is_pandas(member)) or scores.index.equals(member.index):
        return
    if len(scores) == len(member) and set(scores.index) == set(member.index):
        raise InputError(
            "scores and member have the same index in different orders, so their rows would be "
            "mixed up. Pass member.loc[scores.index] to align them by label, or member.to_numpy() "
            "to pair them by position."
        )


def labelled_scores(scores: ArrayLike, member: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Validate one score and one membership bit per round, and return read-only copies."""
    _check_aligned(scores, member)
    values = _checks.floats("scores", scores, ndim=1, finite=False)
    bits = np.asarray(member)
    if bits.shape != values.shape:
        raise InputError(
            f"member must hold one bit per score: its shape is {bits.shape}, "
            f"and there are {len(values):,} scores."
        )
    if bits.dtype != bool:
        bits = _checks.floats("member", member)
        if (bad := (bits != 0) & (bits != 1)).any():
            raise InputError(
                f"member must be True/False or 1/0, got {bits[bad][0]:g} at position "
                f"{bad.argmax()}. The order of the arguments is (scores, member)."
            )
    values, bits = values.copy(), bits.astype(bool)
    values.flags.writeable = bits.flags.writeable = False
    return values, bits


def _check_classes(member: np.ndarray) -> None:
    if member.all() or not member.any():
        raise InputError(
            f"All {len(member):,} rounds are {'members' if member.any() else 'non-members'}, "
            "so there is one class only. Include rounds with and without the target."
        )


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Scores(Record):
    """One attack score per independent round; a higher score means "member".

    Parameters
    ----------
    scores : array of shape (rounds,)
        Infinite values are ordinary extreme scores. NaN is an error.
    member : array of shape (rounds,)
        Whether the target was in. The classes may have any sizes.

    Attributes
    ----------
    seed : int or None
        The seed of the game, when the scores came from one.

    Notes
    -----
    Scores of many canaries in one training run are dependent: use `stats.OneRun` for those.

    Examples
    --------
    >>> import numpy as np
    >>> member = np.arange(20_000) % 2
    >>> scores = Scores(member + np.random.default_rng(0).laplace(size=20_000), member)
    >>> 0.9 < scores.epsilon_lower() < 1.0
    True
    """

    scores: np.ndarray
    member: np.ndarray
    seed: int | None = None
    _fair: bool = False

    def __init__(self, scores: ArrayLike, member: ArrayLike) -> None:
        values, bits = labelled_scores(scores, member)
        _check_classes(bits)
        self.__dict__.update(scores=values, member=bits, seed=None, _fair=False)

    def __len__(self) -> int:
        return len(self.scores)

    def __eq__(self, other: Any) -> bool:
        return (
            isinstance(other, Scores)
            and np.array_equal(self.scores, other.scores)
            and np.array_equal(self.member, other.member)
        )

    def __repr__(self) -> str:
        members = int(self.member.sum())
        return f"<Scores of {members:,} members and {len(self) - members:,} non-members>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the scores to one file, which `mia_audit.load` reads."""
        _archive.save(self, path)

    def advantage(self, *, threshold: float | None = None, confidence: float = 0.95) -> Estimate:
        """TPR - FPR of guessing "member" above a threshold.

        The best threshold on one sample is biased upward, so by default it is cross-fitted.
        """
        if threshold is not None:
            threshold = _checks.number("threshold", threshold)
        sides = sides_of(self)
        return _roc.advantage(sides, threshold, _checks.error_level(confidence), coins(sides, None))

    def power(self, alpha: float = 0.05, *, confidence: float = 0.95) -> Estimate:
        """The true-positive rate at false-positive rate `alpha`. Coins split tied scores."""
        fpr = np.array([_checks.number("alpha", alpha, at_least=0, at_most=1)])
        band = _roc.power_band(sides_of(self), fpr, _checks.error_level(confidence))
        return Estimate(*(float(part[0]) for part in band))

    def roc(self, *, confidence: float = 0.95) -> ROC:
        """The ROC curve, with a pointwise confidence band."""
        return _roc.roc(sides_of(self), _checks.error_level(confidence))

    def auc(self, *, confidence: float = 0.95) -> Estimate:
        """The area under the ROC curve; ties count one half."""
        return _roc.auc(sides_of(self), _checks.error_level(confidence))

    def epsilon_lower(
        self, delta: float = 0.0, *, confidence: float = 0.95, seed: int | None = None
    ) -> float:
        """A lower bound on epsilon that exceeds the truth at most 1 - confidence of the time.

        Scores that did not come from `play` are first thinned or split at random. `seed` sets
        those coins; by default they are derived from the scores, so the answer repeats.
        """
        return self._lower(DP(0, delta), confidence, seed)

    def mu_lower(self, *, confidence: float = 0.95, seed: int | None = None) -> float:
        """A lower bound on the mu of Gaussian DP."""
        return self._lower(GDP(0), confidence, seed)

    def rho_lower(self, *, confidence: float = 0.95, seed: int | None = None) -> float:
        """A lower bound on the rho of zCDP."""
        return self._lower(ZCDP(0), confidence, seed)

    def _lower(self, claim: Claim, confidence: float, seed: int | None) -> float:
        alpha = _checks.error_level(confidence)
        seed = None if seed is None else _checks.count("seed", seed, at_least=0)
        sides = sides_of(self)
        if looks_reversed(sides):
            warnings.warn(REVERSED_WARNING, AuditWarning, stacklevel=3)
        return lower_bound(claim, sides, alpha, fair=self._fair, seed=seed).value


def game_scores(scores: np.ndarray, member: np.ndarray, *, seed: int | None) -> Scores:
    """Adopt arrays whose bits were fair coins. A tiny game may have drawn one class only."""
    adopted = object.__new__(Scores)
    scores.flags.writeable = member.flags.writeable = False
    adopted.__dict__.update(scores=scores, member=member, seed=seed, _fair=True)
    return adopted


def sides_of(scores: Scores) -> Sides:
    _check_classes(scores.member)
    return Sides.of(scores.scores, scores.member)


REVERSED_WARNING = (
    "The scores look reversed: members score lower than non-members. Higher must mean "
    "'member', so negate them (a loss, for instance); as they are, the bound misses the leak."
)


def looks_reversed(sides: Sides) -> bool:
    """Whether the AUC is below one half by far more than chance."""
    a, b = (side[:: 1 + len(side) // 20_000] for side in (sides.inside, sides.outside))
    return _roc.auc(Sides(a, b), 1e-4).high < 0.5
