import collections
import dataclasses
import datetime
import decimal
import enum
import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import mia_audit as mia
from mia_audit.errors import MechanismError

PAIR, CLAIM = mia.Pair(0, 1), mia.DP(1)
Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED BLUE")
BUFFER = np.zeros(2)


@dataclasses.dataclass
class Report:
    noise: float
    flag: int


def _in_one_buffer(bit, noise):
    BUFFER[:] = noise, bit
    return BUFFER


# Each turns a bit, and noise that says nothing, into an output.
FORMS = {
    "bool": lambda bit, noise: bool(bit),
    "huge int": lambda bit, noise: 10**400 * bit,
    "string": lambda bit, noise: ["no", "yes"][bit],
    "unique strings": lambda bit, noise: f"{'ab'[bit]}-{noise}",
    "number as text": lambda bit, noise: str(10 * bit + noise),
    "bytes": lambda bit, noise: bytes([bit]),
    "None": lambda bit, noise: None if bit else noise,
    "type": lambda bit, noise: 1 if bit else 1.0,
    "NaN": lambda bit, noise: np.nan if bit else noise,
    "infinity": lambda bit, noise: np.inf if bit else noise,
    "enum": lambda bit, noise: Colour(bit + 1),
    "decimal": lambda bit, noise: decimal.Decimal(bit),
    "complex": lambda bit, noise: complex(noise, bit),
    "date": lambda bit, noise: datetime.date(2020, 1, 1 + bit),
    "matrix": lambda bit, noise: np.array([[noise, 0], [0, bit]]),
    "shape": lambda bit, noise: np.full((2, 3) if bit else (2, 1, 3), noise),
    "tensor": lambda bit, noise: torch.tensor([noise, bit], requires_grad=True),
    "length": lambda bit, noise: [noise] * (2 + bit),
    "empty": lambda bit, noise: [noise] * bit,
    "mixed list": lambda bit, noise: [False, "a", noise, [None, 2][bit]],
    "nested": lambda bit, noise: (noise, {"deep": [[0], [bit]]}),
    "missing key": lambda bit, noise: {"a": noise, **({"b": noise} if bit else {})},
    "set": lambda bit, noise: {"a", "bc"[bit]},
    "named tuple": lambda bit, noise: Point(noise, bit),
    "dataclass": lambda bit, noise: Report(noise, bit),
    "series index": lambda bit, noise: pd.Series([noise], index=["ab"[bit]]),
    "frame": lambda bit, noise: pd.DataFrame({"x": [noise], "y": ["ab"[bit]]}),
    "random keys": lambda bit, noise: {str(noise): bit},
    "numeric keys": lambda bit, noise: {10 * bit + noise},
    "series order": lambda bit, noise: pd.Series(noise, index=["ab"[bit], "ba"[bit]]),
    "index start": lambda bit, noise: pd.Series([noise], index=range(bit, bit + 1)),
    "categorical": lambda bit, noise: pd.Categorical(["ab"[bit]]),
    "end of long text": lambda bit, noise: str([noise] * 9 + [bit]),
    "parity of a huge int": lambda bit, noise: 2 * int(2**70 + noise * 2**60) + bit,
    "remainder": lambda bit, noise: bit / 2 + round(1000 * noise),
    "reused buffer": _in_one_buffer,
    "spread": lambda bit, noise: noise * (1 + 300 * bit),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_output_is_read_and_only_a_leak_is_accused(form):
    def audit(truthful):
        def mechanism(x, rng):
            return FORMS[form](x if rng.random() < truthful else 1 - x, rng.normal())

        return mia.audit(mechanism, PAIR, CLAIM, rounds=1200, confidence=0.999, seed=0)

    correct = audit(0.73)
    assert correct.verdict == "not refuted"
    assert correct.epsilon_lower > 0.3
    assert audit(0.95).violated


atoms = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
outputs = st.recursive(
    atoms,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(atoms, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=40)
@given(st.lists(outputs, min_size=1, max_size=5))
def test_arbitrary_outputs_never_crash_the_attack(choices):
    result = mia.audit(
        lambda x, rng: choices[rng.integers(len(choices))],
        PAIR,
        CLAIM,
        rounds=300,
        seed=0,
        float_bits=True,
    )
    assert result.verdict == (
        "not refuted" if len(set(result.scores.scores)) > 1 else "inconclusive"
    )


@pytest.mark.parametrize(
    "stack",
    [
        lambda x: x,
        lambda x: np.where(x, "yes", "no"),
        lambda x: [[1.0] * (1 + v) for v in x],
        lambda x: {"count": x, "zeros": np.zeros((len(x), 2))},
        lambda x: pd.DataFrame({"word": np.where(x, "yes", "no")}),
    ],
)
@pytest.mark.parametrize("errors", ["raise", "outcome"])
def test_batched_outputs(stack, errors):
    mechanism = mia.batched(lambda x, rng, size: stack(x ^ (rng.random(size) < 0.1)))
    assert (
        1.6
        < mia.audit(mechanism, PAIR, CLAIM, rounds=1500, seed=0, errors=errors).epsilon_lower
        < 2.3
    )


@pytest.mark.parametrize(
    ("leak", "event"),
    [
        (lambda x, rng: np.nan if x and rng.random() < 0.3 else rng.normal(), "output is NaN"),
        (lambda x, rng: [0] * (2 + (x and rng.random() < 0.3)), "length > 2"),
        (lambda x, rng: "rare" if x and rng.random() < 0.3 else "usual", "output is 'rare'"),
        (lambda x, rng: rng.random(6) + [0, 0, 0, 0.3 * x, 0, 0] * rng.random(6), "output[3] > "),
    ],
)
def test_the_event_is_said_in_words(leak, event):
    witness = mia.audit(leak, PAIR, CLAIM, rounds=5000, seed=0).witness
    assert witness.event.startswith(event)
    assert witness.rate_with > 10 * witness.rate_without


@pytest.mark.parametrize(
    ("late", "event"),
    [
        (np.nan, "output is NaN"),
        (None, "output is None"),
        ("oops", "'oops'"),
        ([1, 2], "a list"),
        (np.inf, "inf"),
    ],
)
@pytest.mark.parametrize("side", [0, 1])
def test_outcomes_that_first_appear_after_the_pilot_count(late, event, side):
    calls = itertools.count()

    def mechanism(x, rng):
        return late if next(calls) > 1000 and x == side and rng.random() < 0.1 else rng.normal()

    result = mia.audit(mechanism, PAIR, CLAIM, rounds=3000, seed=0)
    assert result.violated
    assert event in result.witness.event
    assert max(result.witness.rate_with, result.witness.rate_without) == pytest.approx(
        0.08, abs=0.03
    )


def test_a_leak_in_the_interaction_of_two_outputs():
    @mia.batched
    def mechanism(x, rng, size):
        a, b, c = rng.normal(size=(3, size))
        return np.c_[a, np.abs(b) * np.sign(a) * np.where(x ^ (rng.random(size) < 0.1), 1, -1), c]

    assert mia.audit(mechanism, PAIR, CLAIM, rounds=10_000, seed=0).epsilon_lower > 1.8


def test_a_hundred_thousand_outputs():
    def mechanism(x, rng):
        output = rng.random(100_000, dtype=np.float32)
        output[77_777] += x
        return output

    result = mia.audit(mechanism, PAIR, CLAIM, rounds=400, seed=0)
    assert result.violated
    assert "output[77777]" in result.witness.event


def test_float_bits_are_tested_only_when_asked_and_the_result_says_so():
    def mechanism(x, rng):
        return x + rng.laplace()

    plain, bits = (
        mia.audit(mechanism, PAIR, CLAIM, rounds=4000, seed=0, float_bits=on)
        for on in (False, True)
    )
    assert not plain.violated
    assert "bits were not tested" in " ".join(plain.assumptions)
    assert bits.epsilon_lower > 3
    assert "bit" in bits.witness.event


def test_integer_noise_that_keeps_parity():
    result = mia.audit(
        lambda x, rng: x + 2 * int(rng.laplace(scale=5000)), PAIR, CLAIM, rounds=1000, seed=0
    )
    assert result.violated
    assert "mod 2" in result.witness.event


@pytest.mark.parametrize("score", [None, float])
def test_exceptions_can_be_outcomes(score):
    def audit(rates):
        def mechanism(x, rng):
            if rng.random() < rates[x]:
                raise KeyError
            return rng.normal()

        return mia.audit(mechanism, PAIR, CLAIM, score=score, errors="outcome", rounds=2000, seed=0)

    assert audit((0.3, 0.3)).verdict == "not refuted"
    for rates in ((0, 0.3), (0.3, 0)):
        result = audit(rates)
        assert result.violated
        assert ("raises" if score else "KeyError") in result.witness.event


def _cyclic():
    output = []
    output.append(output)
    return output


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (object(), "output is of type object"),
        ({"a": iter([])}, r"output\['a'\] is of type"),
        (_cyclic(), "itself"),
    ],
)
@pytest.mark.parametrize("errors", ["raise", "outcome"])
def test_unreadable_outputs_are_named(output, message, errors):
    with pytest.raises(MechanismError, match=f"{message}.*score="):
        mia.audit(lambda x: output, PAIR, CLAIM, errors=errors)


def test_a_mechanism_that_only_raises_is_inconclusive():
    result = mia.audit(lambda x: x.sum(), PAIR, CLAIM, errors="outcome", rounds=500, seed=0)
    assert result.verdict == "inconclusive"
    assert "raised AttributeError in 400 of the 400" in " ".join(result.notes)
