"""Call the mechanism on the two sides of a pair, within a budget of calls."""

import math
import traceback
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from mia_audit._core._claims import Claim
from mia_audit._core._progress import Progress
from mia_audit._core._protocols import Mechanism, Raised, with_rng
from mia_audit._game._crafters import crafter_of
from mia_audit._trace._align import GUESSES
from mia_audit._trace._budget import TOLERANCE, delta_of
from mia_audit._trace._compare import THRESHOLD, Comparison, compare
from mia_audit._trace._follow._call import Alignment, Call, LoneNoise, Memory
from mia_audit._trace._follow._generators import TracedGenerator
from mia_audit._trace._follow._steps import GAUSSIAN, NotFollowedError, Step
from mia_audit._trace._outputs import changes, contents, parts_of
from mia_audit.neighbours._pair import Pair

UNMATCHED = (
    "The steps could not be matched between the sides. Add the noise to a pandas Series, whose "
    "index says which value is which."
)
_REFINEMENTS = 3
_NEVER = 1e-30  # The chance that stands for a delta of zero.
_MOST_THRESHOLDS = 4  # Kinds of lone key that are probed on one pair.


class OutOfCallsError(Exception):
    """The budget is spent."""


class CallFailedError(Exception):
    """The mechanism raised. `traced_only` if it does so only while it is followed."""

    def __init__(self, error: BaseException, side: int, traced_only: bool) -> None:
        self.name, self.side, self.traced_only = type(error).__name__, side, traced_only
        self.details = "".join(traceback.format_exception(error))


@dataclass
class Trial:
    """One side of a pair was recorded, and the other replayed."""

    number: int  # Of the pair.
    recorded_side: int
    found: Comparison
    alignment: Alignment | None = None

    @property
    def is_unsettled(self) -> bool:
        """Whether another matching of the steps could show less."""
        return bool(self.found.suspicions or (self.found.doubts and self.found.lone.any()))

    @property
    def size_change(self) -> int:
        """How many more values one output has than the other."""
        outputs = self.found.recording.output, self.found.replay.output
        first, second = (sum(map(np.size, output.values())) for output in outputs)
        return abs(first - second)


class Tracer:
    def __init__(
        self,
        mechanism: Mechanism,
        pairs: list[Pair],
        claim: Claim,
        *,
        rounds: int,
        errors: str,
        seed: int,
        progress: Progress,
    ) -> None:
        self.mechanism, self.pairs, self.claim = mechanism, pairs, claim
        self.rounds, self.calls = rounds, 0
        self._errors, self._progress = errors, progress
        self._seeds, noise, passed = np.random.default_rng(seed).spawn(3)
        self.memory = Memory(noise)
        self._call = with_rng(mechanism, TracedGenerator(passed.bit_generator))
        self._crafters = [crafter_of(pair, self._seeds) for pair in pairs]

    def _count(self) -> None:
        if self.calls >= self.rounds:
            raise OutOfCallsError
        self.calls += 1
        self._progress.advance(1)

    def fails_untraced(self, number: int, side: int) -> bool:
        self._count()
        try:
            parts_of(self._call(self._crafters[number](side)))
        except NotFollowedError:
            return False
        except (Exception, SystemExit):
            return True
        return False

    def play(
        self,
        number: int,
        side: int,
        recording: Call | None = None,
        alignment: Alignment | None = None,
        lone_noise: LoneNoise | None = None,
        reshuffle: bool = False,
    ) -> Call:
        """Record a call, or replay one. With `reshuffle`, its other randomness is not shared."""
        self._count()
        shares = recording is not None and not reshuffle
        seed = recording.seed if recording and shares else self._seeds.bit_generator.random_raw()
        call = Call(self.memory, seed, recording, alignment, lone_noise)
        try:
            call.run(self._call, self._crafters[number](side), parts_of)
        except NotFollowedError as error:
            call.gaps.append(f"The output {error}. Return numbers, arrays, tables or models.")
            call.output = {}
        except (Exception, SystemExit) as error:
            traced_only = not self.fails_untraced(number, side)
            if traced_only or self._errors == "raise":
                raise CallFailedError(error, side, traced_only) from error
            call.output = parts_of(Raised(type(error).__name__))
        return call

    def repeats(self, number: int, side: int, recording: Call, reshuffle: bool = False) -> bool:
        """Whether a replay on the recording's own data does exactly the same."""
        again = compare(
            recording, self.play(number, side, recording, reshuffle=reshuffle), self.claim
        )
        moved = again.shifts.any() or again.lone.any()
        return not (again.changes or again.suspicions or again.dropped or moved)

    def trial(self, number: int, recorded_side: int) -> Trial:
        while True:
            recording = self.play(number, recorded_side)
            replay = self.play(number, 1 - recorded_side, recording)
            # A centre of zero may just have turned out to be data. Then the pair is played again.
            if not (recording.uncentred | replay.uncentred) & self.memory.centred:
                break
        trial = Trial(number, recorded_side, compare(recording, replay, self.claim))
        self._check_thresholds(trial)
        return self._realigned(trial) if trial.is_unsettled and not trial.found.gaps else trial

    def replay(self, trial: Trial, lone_noise: LoneNoise | None = None) -> Call:
        side, recording = 1 - trial.recorded_side, trial.found.recording
        return self.play(trial.number, side, recording, trial.alignment, lone_noise)

    def _realigned(self, first: Trial) -> Trial:
        """The best matching of the steps. A finding must not come from a wrong one."""
        recording, trials = first.found.recording, [first]
        for guess in GUESSES:
            trial = first
            # A better match of early steps changes which later ones run, such as a key's sum.
            for _ in range(_REFINEMENTS):
                alignment = {**(trial.alignment or {}), **guess(recording, trial.found.replay)}
                if any(alignment == (other.alignment or {}) for other in trials):
                    break
                trial = Trial(first.number, first.recorded_side, first.found, alignment)
                trial.found = compare(recording, self.replay(trial), self.claim)
                self._check_thresholds(trial)
                if not (trial.is_unsettled or trial.found.gaps):
                    return trial
                trials.append(trial)
        if agreeing := [trial for trial in trials if not trial.found.changes]:
            return min(agreeing, key=lambda trial: np.nan_to_num(trial.found.spent, nan=math.inf))
        best = min(trials, key=lambda trial: (trial.size_change, len(trial.found.changes)))
        found = best.found

        def same_values(trial: Trial, keys: bool) -> bool:
            ours, theirs = trial.found.replay.output, recording.output
            return contents(ours, keys=keys) == contents(theirs, keys=keys)

        if any(same_values(trial, keys=True) for trial in trials):
            found.gaps.append(
                "The outputs hold the same values in another order or under other keys. Either "
                "the order depends on the data, or the steps could not be matched. Sort the keys "
                "before the noise is added, and the output by key."
            )
        elif len(trials) > 1 and any(same_values(trial, keys=False) for trial in trials):
            found.gaps.append(UNMATCHED)
        return best

    def _check_thresholds(self, trial: Trial) -> None:
        """Values that one side lacks stayed hidden without noise. Do they with chance 1 - delta?"""
        found, replay = trial.found, trial.found.replay
        if found.suspicions or found.gaps or not found.lone.any():
            return
        kinds: dict[tuple[Any, float], int] = {}
        for at in np.flatnonzero(found.lone).tolist():
            step = replay.step_at(at)
            if step.declared is None:
                kind = step.site, replay.inputs[at]
                kinds[kind] = kinds.get(kind, 0) + 1
            elif step.declared.chance_kept is None:
                found.doubts.append(
                    f"The step at {step.site} runs on one side only, and the chance that this "
                    "shows is not known. Mark the whole selection of keys as one step."
                )
        delta = max(delta_of(self.claim), _NEVER) * (1 + 10 * TOLERANCE)

        def shows(chosen: dict[tuple[Any, float], int]) -> bool:
            def noise(step: Step, values: np.ndarray, scales: np.ndarray) -> np.ndarray:
                keys = sum(count for (site, _), count in chosen.items() if site is step.site)
                raised = [(step.site, value) in chosen for value in values.tolist()]
                return _exceeded_with(delta / max(keys, 1), step, np.abs(scales)) * raised

            return bool(changes(found.recording.output, self.replay(trial, noise).output))

        if not kinds or not shows(kinds):
            return
        # Together they shared delta evenly. One kind alone may need more than its share.
        for kind in sorted(kinds, key=lambda kind: -kind[1])[:_MOST_THRESHOLDS]:
            if len(kinds) == 1 or shows({kind: kinds[kind]}):
                found.suspect(THRESHOLD, kind[0], kinds[kind], delta_of(self.claim))
                return
        found.doubts.append(
            f"Keys that only one side has get noise at {next(iter(kinds))[0]}, and the chance "
            "that one is released is too close to delta to tell."
        )


def _exceeded_with(chance: float, step: Step, scales: np.ndarray) -> np.ndarray:
    """The largest value that the step's noise reaches with at least this chance."""
    if step.law == GAUSSIAN:
        values = -special.ndtri(chance) * scales
    elif step.grid:
        with np.errstate(divide="ignore"):
            values = -np.log(chance * (1 + np.exp(-step.grid / scales))) * scales
    else:
        values = -math.log(2 * chance) * scales
    return np.floor(values / step.grid) * step.grid if step.grid else values
