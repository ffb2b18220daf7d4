"""Choose among candidate attacks by the bound that each promises on held-out pilot rounds."""

import copy
import functools
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core._payload import TEXTS, Payload, length
from mia_audit._core._protocols import SCORE, EventWords, Score
from mia_audit.scores._learned._encoder import Encoder
from mia_audit.scores._learned._features import Features, is_ordinary
from mia_audit.scores._learned._models import Logistic, Scaler, ShiftSum, Trees, evidence
from mia_audit.scores._learned._one_sided import OneSided, one_sided_event
from mia_audit.scores._learned._patterns import PatternTable, has_patterns
from mia_audit.scores._learned._simple import (
    Along,
    Attack,
    Binned,
    Known,
    OutcomeTable,
    Single,
    Spread,
    row_hashes,
)
from mia_audit.stats._promise import Promise

_MOST_SINGLES, _MOST_SPREADS, _MOST_TREE_COLUMNS, _MOST_LOGISTIC_COLUMNS = 24, 3, 48, 300
_MOST_BINNED, _MOST_PATTERN_COLUMNS = 6, 64
_FEWEST_FOR_DIRECTION = 8
# A more complex attack must beat a simpler one by this many standard errors.
_MARGIN = 0.4


class Learned:
    """The adversary who applies a learned attack. Outputs of a new kind score NaN."""

    def __init__(self, encoder: Encoder, features: Features, attack: Attack | None) -> None:
        self.encoder, self.features, self.attack = encoder, features, attack

    def take(self, output: Any) -> Any:
        return self.encoder.take(output)

    def cells(self, taken: Any) -> int:
        return self.encoder.cells(taken)

    def _scores(self, payload: Payload) -> Payload:
        scores = np.zeros(length(payload))
        if self.attack is not None:
            derived = self.attack.reach >= self.features.raw
            scores = self.attack(self.features.matrix(payload, derived=derived))
        novel, words = self.features.novelty(payload)
        if isinstance(self.attack, OneSided):  # Its event counts, whatever else the output holds.
            novel &= scores == 0
        return {SCORE: np.where(novel, np.nan, scores), TEXTS: np.array(words, dtype=str)}

    def finish(self, taken: list[Any]) -> Payload:
        return self._scores(self.encoder.finish(taken))

    def batch(self, outputs: Any) -> Payload:
        return self._scores(self.encoder.batch(outputs))

    def describe(self, threshold: float, above: bool) -> EventWords:
        assert self.attack is not None  # Without an attack all scores tie, and there is no event.
        return self.attack.describe(self.features, threshold, above)


class _Training:
    """Some of the pilot's rounds, with the statistics that several candidates share."""

    def __init__(self, x: np.ndarray, member: np.ndarray, features: Features, twins: bool) -> None:
        self.x, self.member, self.features, self.twins = x, member, features, twins

    @functools.cached_property
    def scaler(self) -> Scaler:
        return Scaler(self.x)

    @functools.cached_property
    def evidence(self) -> tuple[np.ndarray, np.ndarray]:
        return evidence(self.x[:400_000], self.member[:400_000], self.scaler)

    def columns(self, most: int, among: int | None = None) -> np.ndarray:
        """The most telling features, of the first `among`."""
        return np.argsort(-self.evidence[1][:among], kind="stable")[:most]

    def binned(self, column: int) -> Attack:
        return Binned(self.x, self.member, column, self.features.is_label[column], self.twins)

    def table(self) -> Attack:
        return OutcomeTable(self.x, self.member, self.features.raw, self.twins)

    def patterns(self) -> Attack:
        return PatternTable(self.x, self.member, self.features.raw, self.twins)

    def shift_sum(self, cutoff: float, clipped: bool) -> Attack:
        shift = np.where(self.features.is_label, 0, self.evidence[0])[: self.features.raw]
        return ShiftSum(self.x, self.member, self.scaler, shift, cutoff, clipped)

    def logistic(self, among: int | None) -> Attack:
        columns = self.columns(min(_MOST_LOGISTIC_COLUMNS, len(self.x) // 8), among)
        return Logistic(self.x, self.member, self.scaler, columns, self.features.is_label)

    def trees(self) -> Attack:
        return Trees(self.x, self.member, self.columns(_MOST_TREE_COLUMNS))


Fit = Callable[[_Training], Attack]


@dataclass(frozen=True)
class _Best:
    promise: Promise
    build: Callable[[], Attack | None]


def _is_discrete(x: np.ndarray) -> bool:
    sample = x[: min(50_000, 2**23 // x.shape[1] + 2)]
    return len(np.unique(row_hashes(sample))) <= 0.7 * len(sample)


def _fits(whole: _Training, thorough: bool) -> Iterator[Fit]:
    """Candidates that combine features, simplest first."""
    features, (rows, width) = whole.features, whole.x.shape
    if features.raw > 1 and _is_discrete(whole.x[:, : features.raw]):
        yield _Training.table
    elif 1 < features.raw <= _MOST_PATTERN_COLUMNS and has_patterns(whole.x[:, : features.raw]):
        yield _Training.patterns
    if features.raw < 2 or rows < 40 or min(whole.member.sum(), (~whole.member).sum()) < 12:
        return
    sure = np.sqrt(2 * np.log(features.raw)) + 1
    for cutoff, clipped in ((sure, True), (sure, False), (2.0, False), (0.0, False)):
        if cutoff == sure or features.raw > 16:
            yield functools.partial(_Training.shift_sum, cutoff=cutoff, clipped=clipped)
    yield functools.partial(_Training.logistic, among=features.raw)
    if thorough and width > features.raw:
        yield functools.partial(_Training.logistic, among=None)
    if thorough and rows >= 600:
        yield _Training.trees


class Learner:
    """The best attack on one pair's pilot.

    `judge(scores, rivals=...)` rates a candidate. Without `thorough`, the slowest are left out.
    `twins` says that rounds 2i and 2i + 1 played the two sides with the same noise.
    """

    def __init__(
        self,
        pilot: Payload,
        member: np.ndarray,
        judge: Callable[..., Promise],
        *,
        encoder: Encoder,
        features: Features,
        known: dict[str, Score],
        thorough: bool,
        twins: bool,
    ) -> None:
        self._features, self._judge, self._member = features, judge, member
        self._encoder, self._takes_one_sided = encoder, False
        self._x = x = features.matrix(pilot)
        self._best = self._best_simple = _Best(Promise(-np.inf), lambda: None)
        self._floor = -np.inf
        if not features.raw:
            return
        whole, width = _Training(x, member, features, twins), x.shape[1]
        columns = (
            np.arange(width) if width <= _MOST_SINGLES else np.sort(whole.columns(_MOST_SINGLES))
        )
        for name, score in known.items():
            self._try_known(name, score)
        self._try_direction(encoder.target.direction)
        # These need no fitting, so all rounds judge them, under a union bound.
        for kind, most in ((Single, _MOST_SINGLES), (Spread, _MOST_SPREADS)):
            few = columns if len(columns) <= most else whole.columns(most)
            for j in few[~features.is_label[few]]:
                if kind is Spread and not is_ordinary(x[:, j]).all():
                    continue  # Binning says more clearly what gaps mean.
                scores = kind(x, j, 1)(x)
                for sign in (1, -1):
                    self._consider(sign * scores, functools.partial(kind, x, j, sign), width)
            self._close_tier()
        half = len(x) // 4 * 2  # Even, so that twins stay in one fold.
        if can_fold := half and member[:half].std() and member[half:].std():
            folds = [
                _Training(x[p], member[p], features, twins)
                for p in (slice(half), slice(half, None))
            ]
            # Binning is the dearest step on a long pilot, where the screening is reliable.
            for j in columns if len(x) < 50_000 else whole.columns(_MOST_BINNED):
                self._cross_fit(
                    functools.partial(_Training.binned, column=int(j)), whole, folds, width
                )
        self._best_simple = self._best
        if can_fold:
            for fit in _fits(whole, thorough):
                self._close_tier()
                self._cross_fit(fit, whole, folds, 1)

    def _try_known(self, name: str, score: Score) -> None:
        try:
            attack = Known(name, score, self._features)
            scores = attack(self._x)
        except ValueError:  # The output is not what this score expects.
            return
        self._consider(scores, lambda: attack, 1)
        self._close_tier()

    def _try_direction(self, direction: np.ndarray | None) -> None:
        """A wide output shows too little in each entry for the direction to be learned."""
        if direction is None or len(direction) < _FEWEST_FOR_DIRECTION:
            return
        for path, entries, columns in self._features.vectors(len(direction)):
            for sign in (1, -1):  # A gradient step moves against the data.
                attack = Along(path, columns, sign * direction[entries])
                self._consider(attack(self._x), functools.partial(copy.copy, attack), 2)
        self._close_tier()

    def _cross_fit(self, fit: Fit, whole: _Training, folds: list[_Training], rivals: int) -> None:
        scores = np.concatenate([fit(folds[1])(folds[0].x), fit(folds[0])(folds[1].x)])
        self._consider(scores, lambda: fit(whole), rivals)

    def _consider(self, scores: np.ndarray, build: Callable[[], Attack], rivals: int) -> None:
        found = self._judge(scores, rivals=rivals)
        if self._best.promise.value < found.value and found.uncorrected > self._floor:
            self._best = _Best(found, build)

    def _close_tier(self) -> None:
        """Later candidates are more complex, and must do clearly better than the best so far."""
        self._floor = self._best.promise.uncorrected + _MARGIN * self._best.promise.error

    @property
    def promise(self) -> Promise:
        return self._best.promise

    @functools.cached_property
    def one_sided(self) -> OneSided | None:
        """The commonest key, label or special value that only one side gave."""
        return one_sided_event(self._x, self._member, self._features)

    def take_one_sided(self) -> None:
        """Attack with that event, however little its few occurrences promise."""
        if (event := self.one_sided) is not None:
            self._best = _Best(self._judge(event(self._x)), lambda: event)
            self._takes_one_sided = True

    def simplify(self, enough: Callable[[Promise], bool]) -> None:
        """Take the attack that is easiest to say in words, among those that promise `enough`."""
        if self.one_sided is not None and enough(self._judge(self.one_sided(self._x))):
            self.take_one_sided()
        elif enough(self._best_simple.promise):
            self._best = self._best_simple

    @property
    def combines_features(self) -> bool:
        return self._best is not self._best_simple and not self._takes_one_sided

    @property
    def symptom(self) -> str:
        """The one-sided event that the attack uses, in words; empty for any other attack."""
        if (event := self.one_sided) is None or not self._takes_one_sided:
            return ""
        return event.describe(self._features, 0.0, event.with_target).text

    @property
    def separates(self) -> bool:
        """Whether the best attack on one feature tells the two sides apart in every round."""
        if (attack := self._best_simple.build()) is None:
            return False
        scores, member = attack(self._x), self._member
        return bool(scores[member].min(initial=np.inf) > scores[~member].max(initial=-np.inf))

    @property
    def deterministic(self) -> bool:
        hashes = row_hashes(self._x[:, : self._features.raw][:, :1000])
        return all(len(np.unique(hashes[self._member == bit])) <= 1 for bit in (False, True))

    def adversary(self) -> tuple[Learned, np.ndarray, str]:
        """Refit the winner on the whole pilot. Return it, some of its scores and a tag for it."""
        attack = self._best.build()
        sample = self._x[:20_000]
        scores = np.zeros(len(sample)) if attack is None else attack(sample)
        tag = hashlib.sha256(scores.tobytes()).hexdigest()[:12]
        return Learned(self._encoder, self._features, attack), scores, tag
