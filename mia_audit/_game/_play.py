"""Play a game with a given score."""

from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._core._protocols import (
    MEMBER,
    SCORE,
    Mechanism,
    Score,
    check_callable,
    check_mechanism,
)
from mia_audit._game._crafters import Game, RandomDataset, check_game
from mia_audit._game._guard import check_independent
from mia_audit._game._rounds import Rounds
from mia_audit._game._samplers import shortcut_rounds
from mia_audit._game._scorer import Scorer
from mia_audit._run._blocks import Phase, block_size
from mia_audit._run._runner import Folder, Runner
from mia_audit.neighbours._pair import Pair, as_played
from mia_audit.stats._scores import Scores, game_scores


def check_rounds(rounds: Any) -> int:
    rounds = _checks.count("rounds", rounds)
    _checks.fits_in_memory(32.0 * rounds, f"Keeping {rounds:,} scores", "Play fewer rounds.")
    return rounds


def identity(mechanism: Mechanism, games: list[Game], score: Score | None) -> dict[str, Any]:
    """The `code` and `data` arguments of a Runner."""
    code: dict[str, Any] = {"mechanism": mechanism, "score": score}
    if all(isinstance(game, Pair | RandomDataset) for game in games):
        played = [as_played(game) if isinstance(game, Pair) else game for game in games]
        return {"code": code, "data": {"game": played}}
    return {"code": {**code, "game": tuple(games)}}


def collect(runner: Runner, phase: Phase) -> tuple[np.ndarray, np.ndarray]:
    """Play a phase whose adversary gives scores, and return the scores and the bits."""
    scores, member, done = np.empty(phase.rounds), np.empty(phase.rounds, dtype=bool), 0
    for payload in runner.payloads(phase):
        part = slice(done, done + len(payload[MEMBER]))
        scores[part], member[part], done = payload[SCORE], payload[MEMBER], part.stop
    return scores, member


def play(
    mechanism: Mechanism,
    game: Game,
    score: Score,
    *,
    rounds: int,
    seed: int | None = None,
    shortcut: bool = False,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
    progress: bool | None = None,
) -> Scores:
    """Play the membership game and return the score and the hidden bit of every round.

    Parameters
    ----------
    mechanism, game, rounds, seed, n_jobs, checkpoint, progress
        As in `audit`, for a single game.
    score : callable
        Maps an output to a number that is higher when the target is in.
    shortcut : bool
        Draw a built-in mean of a `RandomDataset` from its exact law, in O(d) per round, without
        building the dataset. Any other mechanism or game is refused.

    Examples
    --------
    >>> import mia_audit as mia
    >>> noisy = mia.mechanisms.GaussianMean(1.0, bounds=(0, 1))
    >>> scores = mia.play(noisy, mia.Pair([0], [1]), float, rounds=20_000, seed=0)
    >>> round(scores.auc(), 2)
    0.76
    """
    check_mechanism(mechanism)
    check_game(game)
    check_callable("score", score)
    rounds = check_rounds(rounds)
    task = (
        shortcut_rounds(mechanism, game, score)
        if shortcut
        else Rounds(mechanism, game, Scorer(score))
    )
    size = block_size(rounds, vectorised=task.vectorised)
    with Runner(
        "play",
        rounds,
        seed=seed,
        n_jobs=n_jobs,
        checkpoint=checkpoint,
        progress=progress,
        plan={"shortcut": bool(shortcut)},
        **identity(mechanism, [game], score),
    ) as runner:
        scores, member = collect(runner, Phase(0, task, rounds, size))
    check_independent(scores, member, size)
    return game_scores(scores, member, seed=runner.seed)
