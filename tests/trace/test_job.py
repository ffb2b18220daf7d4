"""Games, bad input, and what the result holds."""

import zipfile

import numpy as np
import pytest

import mia_audit as mia
from mia_audit.errors import InputError, MechanismError
from mia_audit.testing import assert_not_flagged

CLAIM, PAIR = mia.DP(1.0), mia.Pair([0.0, 0.0], [0.0, 0.0, 1.0])
COINS = mia.populations.Bernoulli([0.5])


def total(scale):
    return lambda data, rng: np.clip(data, 0, 1).sum() + rng.laplace(scale=scale)


@pytest.mark.parametrize(
    "game",
    [
        PAIR,
        [mia.Pair([0.0], [0.0, 0.5]), PAIR],
        mia.RandomDataset(COINS, [1], n=20),
        mia.RandomDataset(COINS, [1], n=20, relation="add-remove"),
        lambda bit, rng: np.r_[rng.random(5), [1.0] * bit],
        lambda bit: np.r_[np.random.random(5), bit],
        mia.neighbours.search([0.2, 0.7], relation="replace", bounds=(0, 1), outside=False),
    ],
)
def test_it_takes_the_games_of_an_audit(game):
    assert mia.trace(total(1), game, CLAIM, rounds=60, seed=0).verdict == "nothing flagged"
    assert mia.trace(total(0.9), game, CLAIM, rounds=60, seed=0).flagged


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rounds": 5}, "at least 30"),
        ({"game": [PAIR] * 300}, "rounds=939"),
        ({"claim": 1.0}, "claim must be"),
        ({"claim": mia.DP(1, relation="replace")}, "stated for the 'replace' relation"),
        ({"errors": "ignore"}, "errors must be"),
        ({"game": lambda bit, rng: rng.random(5) + bit}, "are not neighbours"),
    ],
)
def test_bad_input_is_refused(changes, words):
    with pytest.raises(InputError, match=words):
        mia.trace(**{"mechanism": total(1), "game": PAIR, "claim": CLAIM} | changes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"input": "y"}, "an argument of"),
        ({"norm": "l3"}, "norm must be"),
        ({"cost": 1.0}, "claim must be"),
        ({"sensitivity": lambda top: top}, "asks for the argument 'top'"),
    ],
)
def test_a_bad_mark_is_refused(changes, words):
    with pytest.raises(InputError, match=words):
        mia.noisy_step(**{"input": "x", "sensitivity": 1, "cost": CLAIM} | changes)(lambda x: x)


def picky(data, rng):
    if len(data) < 3:
        raise ValueError("too few")
    return total(1)(data, rng)


def test_an_exception_is_an_error_a_skipped_pair_or_an_outcome():
    with pytest.raises(MechanismError, match="raised ValueError on the input without the target"):
        mia.trace(picky, PAIR, CLAIM, seed=0)
    assert mia.trace(picky, PAIR, CLAIM, seed=0, errors="outcome").flagged
    game = mia.neighbours.search([0.5] * 9, relation="add-remove", bounds=(0, 1), outside=False)
    assert "skipped" in mia.trace(picky, game, CLAIM, seed=0).notes[0]


def test_nothing_private_is_printed_or_saved(tmp_path):
    def release(rows, rng):
        top = max(value for _, value in rows)
        return {"noisy": len(rows) + rng.laplace(scale=top), rows[0][0]: top}

    rows = [("zebulon", 7345.0), ("quill", 8642.0)]
    result = mia.trace(release, mia.Pair(rows[:1], rows), CLAIM, seed=0)
    assert {finding.kind for finding in result.findings} == {"scale", "output"}
    result.save(tmp_path / "saved")
    with zipfile.ZipFile(tmp_path / "saved") as saved:
        stored = "".join(saved.read(name).decode("latin-1") for name in saved.namelist())
    stored = stored.replace(str(tmp_path), "")
    page = result.to_html().partition("base64")[0]
    for secret in ("zebulon", "quill", "7345", "8642"):
        assert secret not in stored + page + str(result)
    loaded = mia.load(tmp_path / "saved")
    assert str(loaded) == str(result)
    assert (loaded.findings[0].pair, result.findings[0].pair.with_target) == (None, rows)


def test_a_seed_repeats_a_trace():
    def adaptive(data, rng):
        return np.minimum(data, abs(total(2)(data, rng)) / 9).sum() + rng.laplace()

    first, second = (mia.trace(adaptive, PAIR, CLAIM, rounds=40, seed=3) for _ in range(2))
    assert first.spent == second.spent


def test_the_assertion_passes_only_what_was_followed():
    assert assert_not_flagged(total(1), PAIR, CLAIM).spent == 1
    with pytest.raises(AssertionError, match="Flagged"):
        assert_not_flagged(total(0.5), PAIR, CLAIM)
    with pytest.raises(AssertionError, match="Inconclusive"):
        assert_not_flagged(lambda data, rng: sum(data) + float(rng.laplace()), PAIR, CLAIM)


def test_a_result_without_steps_still_reports_and_is_no_truth_value():
    result = mia.trace(lambda data: 0, PAIR, CLAIM, seed=0)
    assert "<img" in result.to_html()
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(result)
