"""Find tables on which one row can sway a policy, from runs that the bound never sees.

A leak shows only where the policy is nearly undecided. Index policies are so when all arms pay
the same. Policies that drop arms, commit or stop are so at one particular gap, which bisection
finds. Candidates are then screened by playing both sides with the same random numbers: if the
actions never differ, the row does not matter there. If instead the row decides an action
outright, as with no noise, there is nothing to search, and the tables can end at that action.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mia_audit._core._claims import ZCDP, Claim
from mia_audit._core._payload import Payload
from mia_audit._run._blocks import Block, Role
from mia_audit._run._inspect import held_generators
from mia_audit._run._randomness import block_streams
from mia_audit._run._timeout import alarm
from mia_audit.bandits._audit._mechanism import PolicyInput, PolicyRuns, Run
from mia_audit.bandits._audit._tables import GIVEN, Context, Plan, Puller, Tables
from mia_audit.bandits._driver import PolicyError, blaming

_MOST_EDGES, _MOST_TRIALS = 15, 12
_RAISED = Run(np.zeros(1, dtype=np.int64), np.zeros(1, dtype=np.int64), -2)


@dataclass(frozen=True)
class _Edge:
    """A gap at which the actions jump, and two rows that feed that decision."""

    gap: float
    rows: tuple[int, ...]
    schedule: np.ndarray


@dataclass(frozen=True, eq=False)
class Design:
    """The task whose one block returns the plans to search. It makes at most `budget` runs."""

    mechanism: PolicyRuns
    tables: Tables
    claim: Claim
    rows: tuple[int, ...] | None
    budget: int
    most_pairs: int
    errors: str

    def __call__(self, block: Block) -> Payload:
        return _Designer(self, block).design()


def _alike(a: Run, b: Run) -> bool:
    return a.answer == b.answer and np.array_equal(a.actions(), b.actions())


def _ending(run: Run) -> tuple[Any, ...]:
    return run.arms[-1:].tolist(), run.lengths.sum(), run.answer


def _fork(a: np.ndarray, b: np.ndarray) -> int:
    """The first step at which two action sequences differ, or one has ended."""
    shared = min(len(a), len(b))
    return int(np.r_[a[:shared] != b[:shared], True].argmax())


def _convincing_runs(claim: Claim) -> float:
    """Runs per side that a pair within the claim separates perfectly once in 10,000 times."""
    fpr = np.geomspace(1e-9, 1, 400)
    if isinstance(claim, ZCDP):  # Pinsker's inequality, as the KL divergence is at most ρ.
        advantage = min(math.sqrt(claim.rho / 2), math.sqrt(-math.expm1(-claim.rho)))
    else:
        advantage = float(np.max(claim.tradeoff(fpr) - fpr))
    right = (1 + advantage) / 2
    return math.ceil(math.log(1e-4) / math.log(right) / 2) if right < 1 else math.inf


class _Designer:
    def __init__(self, task: Design, block: Block) -> None:
        self.task, self.tables, self.block = task, task.tables, block
        self.held = held_generators(task.mechanism)
        self.spent, self.responsive, self.binary = 0, False, False
        self.schedules: dict[float, np.ndarray] = {}
        self.raising: set[Plan] = set()
        self.convincing = _convincing_runs(task.claim)

    def run(self, data: PolicyInput, draw: int, *, strict: bool = False) -> Run:
        """One run. Those with the same `draw` get the same random numbers."""
        task, self.spent = self.task, self.spent + 1
        block = Block(self.block.seed, self.block.phase, draw + 1, 0, 1)
        traits, hint = task.mechanism.maker.traits, ""
        if traits.takes_features:
            assert self.tables.features is not None
            hint = f" It was shown features of shape {self.tables.features.shape[-2:]}; "
            hint += "features= sets them."
        try:
            with block_streams(block, self.held), blaming(traits.name, hint):
                return task.mechanism.player(data)(block.rng(Role.MECHANISM))
        except Exception as error:
            alarm.pause()
            # An exception on some inputs only is left for the audit to report.
            if strict or isinstance(error, PolicyError):
                raise
            return _RAISED

    def try_rewards(self) -> None:
        """Keep to the two extremes if the policy refuses the rewards between them."""
        if self.run({"rewards": self.tables.background(Plan(0))}, 0) is _RAISED:
            flips = {"rewards": self.tables.background(Plan(0, coins=True))}
            self.binary = self.run(flips, 0, strict=self.task.errors == "raise") is not _RAISED

    def at_gap(self, gap: float, draw: int) -> tuple[int, Run]:
        """The pulls of the arms other than 0, and the run."""
        played = self.run(
            {"rewards": self.tables.background(Plan(0, gap=gap, coins=self.binary))}, draw
        )
        return int(played.lengths[played.arms != 0].sum()), played

    def edge(self, widest: float, draw: int, halvings: int) -> _Edge | None:
        """Close in on a gap where those pulls jump, always keeping the larger step."""
        low, high = 0.0, widest
        below, above = self.at_gap(low, draw), self.at_gap(high, draw)
        if _alike(below[1], above[1]):
            return None
        self.responsive = True
        for _ in range(halvings):
            found = self.at_gap(middle := (low + high) / 2, draw)
            if abs(below[0] - found[0]) > abs(found[0] - above[0]) or _alike(found[1], above[1]):
                high, above = middle, found
            else:
                low, below = middle, found
        before, after = below[1].actions(), above[1].actions()
        fork = _fork(before, after)
        # The decision weighed the latest pulls of the arm that lost out, and arm 0's before them.
        losers = [a[fork] for a in (before, after) if fork < len(a) and a[fork]]
        past = before[:fork]
        of_loser = np.flatnonzero(past == losers[0] if losers else past != 0)[-1:]
        of_winner = np.flatnonzero(past[: of_loser[0] if len(of_loser) else fork] == 0)[-1:]
        schedule = np.zeros(self.tables.horizon, dtype=np.int64)
        schedule[: len(before)] = before
        return _Edge((low + high) / 2, (*of_winner.tolist(), *of_loser.tolist(), 0), schedule)

    def edges(self) -> list[_Edge]:
        """Each sign's middle edge, then the outer ones, which lie in the noise's tails."""
        halvings = self.tables.horizon.bit_length() + 3
        left = self.task.budget - self.spent
        tries = min(left // (halvings + 2), 1 + left // (4 * halvings))
        found: dict[float, list[_Edge]] = {1.0: [], -1.0: []}
        for draw in range(min(tries, _MOST_EDGES)):
            # A policy that keeps to arm 0 until another beats it has its edge at a negative gap.
            for widest in (-1.0, 1.0) if draw % 3 == 2 else (1.0, -1.0):
                if self.spent + halvings + 2 > self.task.budget:
                    break
                if edge := self.edge(widest, draw, halvings):
                    # A jump at a gap of nearly nothing is one that equal arms already show.
                    if abs(edge.gap) > 2.0 ** (1 - halvings):
                        found[widest].append(edge)
                    break
        sides = [sorted(side, key=lambda edge: edge.gap) for side in found.values() if side]
        return [side[len(side) // 2] for side in sides] + [s[i] for s in sides for i in (-1, 0)]

    def plans(self, edges: list[_Edge]) -> Iterator[Plan]:
        """Candidates, the most often useful first."""
        tables, k, horizon = self.tables, self.tables.n_arms, self.tables.horizon
        late = [4 * k, horizon // 8, 16 * k, horizon // 2, horizon // 32, 2 * k, 1]
        late += [horizon // 4, 3 * horizon // 4, horizon - 2]
        rows = self.task.rows or (0, k, k - 1, *late)
        first, second = rows[0], rows[min(1, len(rows) - 1)]
        streams = [[Plan(row) for row in rows[2:]]]
        if tables.given is not None:
            streams.insert(0, [Plan(row, GIVEN) for row in rows])
        if tables.privacy == "interactive":
            others = list(Puller)[1:]
            streams.insert(0, [Plan(r, adversary=a) for r in rows[:4] for a in others])
        if tables.privacy == "joint" and tables.features is not None:
            changes = Context.COPIED, Context.REVERSED
            streams.insert(0, [Plan(r, context=c) for r in rows[:4] for c in changes])
        at_edges = [[Plan(r, gap=e.gap) for r in self.task.rows or e.rows] for e in edges]
        streams.insert(len(streams) - 1, _in_turn(at_edges))
        levels = Plan(0, 1.0), Plan(0, coins=True), Plan(0, 0.0), Plan(0, 0.75), Plan(0, 0.25)
        streams.append([plan._replace(row=row) for row in (first, second) for plan in levels])
        plans = [Plan(first), Plan(second), *_in_turn(streams)]
        for plan in dict.fromkeys(p._replace(coins=p.coins or self.binary) for p in plans):
            if plan.row < horizon - 1 or self.task.rows:
                yield plan

    def both(self, plan: Plan, draw: int) -> list[Run]:
        """What the attacker sees of one run on each side."""
        runs = [
            self.run(side, draw) for side in self.tables.sides(plan, self.schedules.get(plan.gap))
        ]
        return [r if r is _RAISED else self.task.mechanism.seen(r, plan.row) for r in runs]

    def screen(self, plans: list[Plan]) -> dict[Plan, int]:
        """0 if the canary always changed the actions, 1 if at times, 2 if it was never seen to."""
        changed: dict[Plan, set[bool]] = {plan: set() for plan in plans}
        kept = 2 * self.convincing + 12  # For `decisive`.
        limit = self.task.budget - (kept if 2 * kept <= self.task.budget - self.spent else 0)
        for trial, plan in itertools.product(range(_MOST_TRIALS), plans):
            if len(changed[plan]) < 2 and plan not in self.raising and self.spent + 2 <= limit:
                runs = self.both(plan, _MOST_EDGES + trial)
                changed[plan].add(not _alike(*runs))
                if self.task.errors == "raise" and any(run is _RAISED for run in runs):
                    self.raising.add(plan)
        self.responsive |= any(True in seen for seen in changed.values())
        return {p: (False in seen) if True in seen else 2 for p, seen in changed.items()}

    def decisive(self, plans: list[Plan]) -> list[Plan]:
        """The first plan whose two sides never varied and always differed, cut where they part."""
        draws = itertools.count(_MOST_EDGES + _MOST_TRIALS)
        for plan in plans:
            if self.spent + 2 * self.convincing + 4 > self.task.budget:
                break
            runs = self.both(plan, next(draws))
            if any(run is _RAISED for run in runs) or _alike(*runs):
                continue
            self.responsive = True
            steps = _fork(*(run.actions() for run in runs)) + 1 + self.task.mechanism.joint
            if steps <= plan.row:
                continue
            plan = plan._replace(steps=min(steps, self.tables.horizon))
            first = self.both(plan, next(draws))
            repeats = (self.both(plan, next(draws)) for _ in range(int(self.convincing)))
            if _ending(first[0]) != _ending(first[1]) and all(
                all(map(_alike, first, again)) for again in repeats
            ):
                return [plan]
        return []

    def search(self) -> list[Plan]:
        self.try_rewards()
        if found := self.decisive(list(self.plans([]))[:2]):
            return found
        edges = self.edges()
        if self.tables.privacy == "view":
            self.schedules = {edge.gap: edge.schedule for edge in edges}
        plans = list(self.plans(edges))
        grades = self.screen(plans)
        others = sorted((p for p in plans[2:] if p not in self.raising), key=grades.__getitem__)
        # A plan that raises cannot be measured. One goes along, so that the audit reports it.
        reported = [plan for plan in plans[2:] if plan in self.raising][:1]
        found = self.decisive([plan for plan in others[:8] if not grades[plan]])
        # Screening is noisy, so it never displaces the first two; nor, if equal arms showed
        # nothing, the first at an edge.
        sure = plans[:2]
        if all(grades[plan] == 2 for plan in sure):
            sure += [plan for plan in plans if plan.gap][:1]
        return found or list(dict.fromkeys(sure + others))[: self.task.most_pairs] + reported

    def design(self) -> Payload:
        return {
            "plans": np.array(self.search(), dtype=float),
            "gaps": np.array(list(self.schedules), dtype=float),
            "schedules": np.array(list(self.schedules.values()), dtype=np.int64),
            "spent": np.array([self.spent]),
            "binary": np.array([self.binary]),
            "responsive": np.array([self.responsive]),
        }


def _in_turn(streams: list[list[Plan]]) -> list[Plan]:
    return [plan for group in itertools.zip_longest(*streams) for plan in group if plan is not None]
