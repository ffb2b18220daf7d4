import sys

import numpy as np
import pandas as pd
import pytest

import mia_audit as mia
from mia_audit.errors import InputError, MechanismError
from mia_audit.populations import Bernoulli, Gaussian

PAIR = mia.Pair([0.0], [1.0])


@pytest.mark.parametrize(
    "mechanism",
    [
        lambda data: data[0],
        lambda data, *, rng: data[0] + 0 * rng.random(),
        mia.batched(lambda data, rng, size: np.full(size, data[0])),
        mia.batched(lambda data, *, size, rng: [data[0]] * size),
        mia.batched(lambda data, generator, n: pytest.importorskip("torch").full((n,), data[0])),
    ],
)
@pytest.mark.parametrize(
    "game", [PAIR, lambda bit: [float(bit)], lambda bit, rng: [bit + 0 * rng.random()]]
)
def test_each_score_belongs_to_its_own_fair_bit(mechanism, game):
    played = mia.play(mechanism, game, float, rounds=3001, seed=0)
    np.testing.assert_array_equal(played.scores, played.member)
    assert len(played) == 3001
    assert played.member.mean() == pytest.approx(0.5, abs=0.04)


def test_bits_do_not_depend_on_the_mechanisms_draws():
    def bits(draws, seed):
        return mia.play(
            lambda d, rng: rng.random(draws).sum(), PAIR, float, rounds=500, seed=seed
        ).member

    assert (bits(1, 0) == bits(7, 0)).all()
    assert (bits(1, 0) != bits(1, 1)).any()


def _bump(cells):
    cells[0] += 1
    return float(cells[0])


def _bump_frame(frame):
    frame.loc[0, "a"] += 1
    return frame.loc[0, "a"]


@pytest.mark.parametrize(
    ("make", "mechanism"),
    [
        (lambda x: [x], _bump),
        (lambda x: np.array([x]), _bump),
        (lambda x: pytest.importorskip("torch").tensor([x]), _bump),
        (lambda x: [[x]], lambda data: _bump(data[0])),
        (lambda x: [{0: x}], lambda data: _bump(data[0])),
        (lambda x: (np.array([x]), np.zeros(1)), lambda data: _bump(data[0])),
        (lambda x: pd.DataFrame({"a": [x]}), _bump_frame),
        (lambda x: pd.DataFrame({"a": [[x]]}), lambda data: _bump(data.loc[0, "a"])),
    ],
)
def test_a_mechanism_cannot_corrupt_later_rounds(make, mechanism):
    sides = make(0.0), make(1.0)
    for game in mia.Pair(*sides), lambda bit: sides[bit]:
        played = mia.play(mechanism, game, float, rounds=200, seed=0)
        np.testing.assert_array_equal(played.scores, played.member + 1)


@pytest.mark.parametrize(("relation", "sizes"), [("replace", {20}), ("add-remove", {20, 21})])
def test_random_dataset_plants_the_target_anywhere(relation, sizes):
    game = mia.RandomDataset(Gaussian([0], 1), [99], n=20, relation=relation)
    place = mia.play(
        lambda d: d.argmax() if d.max() == 99 else -1, game, float, rounds=1000, seed=0
    )
    assert set(place.scores[place.member]) == set(range(max(sizes)))
    assert set(place.scores[~place.member]) == {-1}
    assert set(mia.play(len, game, float, rounds=100, seed=0).scores) == sizes


def test_an_exception_names_the_round_the_input_and_the_line():
    def fragile(data):
        return 1 / (1 - data[0])

    with pytest.raises(
        MechanismError, match=r"(?s)round \d+, on the input with the.*record 0.*1 / \(1"
    ) as caught:
        mia.play(fragile, PAIR, float, rounds=100, seed=0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize(
    ("mechanism", "score", "error", "message"),
    [
        (lambda data: sys.exit(1), float, MechanismError, "SystemExit"),
        (
            mia.batched(lambda data, rng, size: rng.random()),
            float,
            MechanismError,
            "size=.*single value",
        ),
        (
            mia.batched(lambda data, rng, size: rng.random(16)),
            float,
            MechanismError,
            "size=.*16 output",
        ),
        (lambda data, epsilon: 0, float, InputError, "functools.partial"),
        (lambda data, rng, size: 0, float, InputError, "batched"),
        (mia.mechanisms.Mean, float, InputError, "instance"),
        (lambda data: np.nan, float, InputError, "NaN"),
        (lambda data: [1, 2], np.array, InputError, "one real number"),
        (lambda data: 1, lambda output: None, InputError, "one real number"),
        (lambda data: "x", float, MechanismError, "score float raised"),
        (sum, 3, InputError, "score must be callable"),
    ],
)
def test_unusable_code_is_named(mechanism, score, error, message):
    with pytest.raises(error, match=message):
        mia.play(mechanism, PAIR, score, rounds=10_000, seed=0)


def test_sizes_that_cannot_fit_are_refused():
    with pytest.raises(InputError, match="GB of memory"):
        mia.play(sum, PAIR, float, rounds=10**13)
    with pytest.raises(InputError, match="GB of memory"):
        mia.play(len, mia.RandomDataset(Bernoulli([0.5]), [1], n=10**13), float, rounds=10)


def test_a_progress_bar_goes_to_standard_error_only_when_wanted(capsys):
    mia.play(sum, PAIR, float, rounds=100)
    assert capsys.readouterr() == ("", "")
    mia.play(sum, PAIR, float, rounds=100, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "100%" in err


@pytest.mark.parametrize("pack", [lambda t: t, list, lambda t: {"value": t}])
def test_batches_of_bfloat16_are_read(pack):
    torch = pytest.importorskip("torch")
    count = mia.batched(lambda x, rng, size: pack((x + torch.randn(size) / 4).bfloat16()))
    assert mia.audit(count, mia.Pair(0, 1), mia.DP(1), rounds=600, seed=0).violated


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_annotations_may_name_what_only_a_type_checker_imports(n_jobs):
    def count(x: Records, rng: Generator) -> Count:  # noqa: F821
        return x + rng.laplace(scale=0.2)

    assert mia.audit(count, mia.Pair(0, 1), mia.DP(1), rounds=300, seed=0, n_jobs=n_jobs).violated
