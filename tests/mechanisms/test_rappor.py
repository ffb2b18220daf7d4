import hashlib
import itertools
import json
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from mia_audit.errors import InputError
from mia_audit.mechanisms import Rappor
from mia_audit.mechanisms._counting._bloom import fingerprints, positions

NAMES = [f"site{i}.example" for i in range(3000)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def holding(counts):
    return np.repeat(NAMES[: len(counts)], counts).tolist()


def documented_bit(string, cohort, j, hashes, bits):
    x = int.from_bytes(hashlib.blake2b(string.encode(), digest_size=8).digest(), "little")
    x = (x + (cohort * hashes + j + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return (x ^ x >> 31) % bits


def test_hashing_follows_its_definition():
    strings = ["", "a", "a\0", "naïve 漢字"]
    found = positions(fingerprints(strings)[:, None], np.arange(300, dtype=np.uint16), 3, 100)
    for (i, string), cohort, j in itertools.product(enumerate(strings), (0, 1, 299), range(3)):
        assert found[i, cohort, j] == documented_bit(string, cohort, j, 3, 100)


def test_another_process_gives_the_same_bits_and_loads_no_heavy_library():
    code = (
        "import sys, numpy as np; from mia_audit.mechanisms import Rappor;"
        "assert not {'pandas', 'sklearn', 'mpyc', 'matplotlib'} & set(sys.modules);"
        "print(Rappor(p=1e-9, q=1 - 1e-9).encode(list('abcé'), np.random.default_rng(0)).tolist())"
    )
    env = {**os.environ, "PYTHONHASHSEED": "123"}
    output = subprocess.check_output([sys.executable, "-c", code], env=env, timeout=120)
    for string, (cohort, *bits) in zip("abcé", json.loads(output), strict=True):
        assert np.flatnonzero(bits).tolist() == [documented_bit(string, cohort, 0, 1, 32)]


def test_epsilon_of_one_report_and_of_all():
    assert Rappor().claim.epsilon == pytest.approx(math.log(3))
    assert Rappor().epsilon(4) == pytest.approx(4 * math.log(3))
    assert Rappor().epsilon(math.inf) == math.inf
    rappor, q, p = Rappor(hashes=2, f=0.5), 0.6875, 0.5625
    assert rappor.claim.epsilon == pytest.approx(2 * math.log(q * (1 - p) / (p * (1 - q))))
    assert rappor.epsilon(math.inf) == pytest.approx(4 * math.log(3))
    assert rappor.epsilon(10**6) == pytest.approx(4 * math.log(3))


@pytest.mark.parametrize("reports", [1, 2, 5, 20])
def test_epsilon_is_the_worst_ratio_over_all_outcomes(reports):
    high, low = (stats.binom(reports, rate).pmf(np.arange(reports + 1)) for rate in (0.75, 0.5))
    ratio = np.log((0.75 * high + 0.25 * low) / (0.25 * high + 0.75 * low))
    assert Rappor(hashes=2, f=0.5).epsilon(reports) == pytest.approx(2 * np.ptp(ratio))


def test_bits_follow_both_steps(rng):
    reports = Rappor(bits=8, cohorts=1, p=0.2, q=0.9, f=0.4)(["a"], rng, 100_000)
    rates = np.full(8, 0.2 * 0.9 + 0.8 * 0.2)
    rates[documented_bit("a", 0, 0, 1, 8)] = 0.8 * 0.9 + 0.2 * 0.2
    assert reports[:, 1:].mean(axis=0) == pytest.approx(rates, abs=0.006)


def test_a_client_remembers_each_value_and_its_cohort(rng):
    rappor = Rappor(bits=128, cohorts=1000, p=0, q=1, f=0.5)
    client = rappor.client(rng)
    first, other = client.report("a"), client.report("b")
    assert (pickle.loads(pickle.dumps(client)).report("a") == first).all()
    assert first[0] == other[0]
    assert (first != other).sum() > 20
    assert (first != rappor.client(rng).report("a")).sum() > 20


@pytest.mark.parametrize("rappor", [Rappor(), Rappor(16, 3, 300, 0.2, 0.8, 0.3)], ids=repr)
def test_estimates_are_unbiased_with_the_stated_error(rappor, rng):
    counts = np.r_[6000, 3000, 1000, np.zeros(97, dtype=int)]
    tables = [
        rappor.decode(rappor.encode(holding(counts), rng), NAMES[:100], correction="none")
        for _ in range(40)
    ]
    z = np.array([(table["estimate"] - counts) / table["std_error"] for table in tables])
    assert abs(z.mean(axis=0)).max() < 4 / np.sqrt(40)
    assert z.std() == pytest.approx(1, abs=0.05)
    assert np.mean([table["detected"][3:] for table in tables]) == pytest.approx(0.05, abs=0.014)


def test_unlisted_strings_do_not_pass_for_candidates(rng):
    rappor, false = Rappor(p=0.05, q=0.95), 0
    for trial in range(20):
        values = holding([10_000]) + [f"common{trial}"] * 20_000 + [f"{i}" for i in range(10_000)]
        table = rappor.decode(rappor.encode(values, rng), NAMES[:100])
        assert table["estimate"].iloc[0] == pytest.approx(10_000, rel=0.2)
        assert table["detected"].iloc[0]
        false += table["detected"].iloc[1:].any()
    assert false <= 3


def test_lasso_finds_a_few_strings_among_more_candidates_than_equations(rng):
    rappor, counts = Rappor(32, 2, 16, 0.25, 0.75), [20_000, 10_000, 5000, 5000]
    # Users alternate in order, which a split into odd and even reports would get wrong.
    values = [
        name for pair in zip(*np.reshape(holding(counts), (2, -1)), strict=True) for name in pair
    ]
    table = rappor.decode(rappor.encode(values, rng), NAMES, alpha=0.01)
    assert list(table.index[table["detected"]]) == NAMES[:4]
    assert (abs(table["estimate"][:4] - counts) < 4 * table["std_error"][:4]).all()
    assert table["p_value"].isna().sum() > 2900


def test_p_values_stay_valid_after_selection(rng):
    rappor = Rappor(32, 2, 16, 0.25, 0.75)
    tables = [rappor.decode(rappor.encode(holding([2000]), rng), NAMES[:1000]) for _ in range(20)]
    p_values = np.concatenate([table["p_value"][1:].dropna() for table in tables])
    assert len(p_values) > 100
    assert stats.kstest(p_values, "uniform").pvalue > 1e-3


def test_candidates_that_fill_the_filter_are_decoded(rng):
    rappor = Rappor(bits=4, cohorts=1, p=0.1, q=0.9)
    names = list({documented_bit(name, 0, 0, 1, 4): name for name in NAMES[:50]}.values())
    table = rappor.decode(rappor.encode(names[:2] * 5000, rng), names)
    assert table["estimate"].to_numpy() == pytest.approx([5000, 5000, 0, 0], abs=250)


def test_reports_may_be_lists_or_floats_and_are_left_unchanged(rng):
    rappor = Rappor(bits=8, cohorts=2)
    reports = rappor.encode(holding([300_000]), rng)
    kept, table = reports.copy(), rappor.decode(reports, NAMES[:2])
    assert (reports == kept).all()
    assert table["estimate"].iloc[0] == pytest.approx(300_000, rel=0.02)
    assert rappor.decode(reports.astype(float), NAMES[:2]).equals(table)
    assert rappor.decode(reports[:99].tolist(), ["a"]).equals(rappor.decode(reports[:99], ["a"]))


def test_candidates_with_the_same_bits_are_refused(rng):
    rappor = Rappor(bits=8, cohorts=2)
    with pytest.raises(InputError, match=r"cannot tell these 100 candidates apart.*same bits"):
        rappor.decode(rappor.encode(holding([1000]), rng), NAMES[:100])


def test_too_many_present_strings_are_refused(rng):
    rappor = Rappor(8, 1, 12, 0.001, 0.999)
    values = holding((20_000 / np.arange(5, 305)).astype(int) * 10)
    with pytest.raises(InputError, match=r"cannot tell.*may be present"):
        rappor.decode(rappor.encode(values, rng), NAMES[:300])


def test_a_candidate_that_is_a_combination_of_others_is_refused(rng):
    rappor = Rappor(bits=16, cohorts=2, p=0.01, q=0.99)
    by_bits = {tuple(documented_bit(n, c, 0, 1, 16) for c in (0, 1)): n for n in NAMES}
    square = [by_bits[bits] for bits in ((0, 0), (1, 1), (0, 1), (1, 0))]
    for _ in range(10):
        with pytest.raises(InputError, match="cannot tell"):
            rappor.decode(rappor.encode(square[:2] * 5000, rng), square)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Rappor(p=0.75, q=0.75), "p must be below q"),
        (lambda: Rappor(p=0.9), "p must be below q"),
        (lambda: Rappor(q=1), "infinite"),
        (lambda: Rappor(f=1), "f must"),
        (lambda: Rappor(bits=4, hashes=4), "hashes must be below bits"),
        (lambda: Rappor().epsilon(0), "reports"),
        (lambda: Rappor()(["a", "b"]), "one record"),
        (lambda: Rappor().encode(["a", None]), "strings, got None"),
        (lambda: Rappor().encode([["a"]]), "strings"),
        (lambda: Rappor().decode(np.zeros((5, 33)), ["a", "a"]), "more than once"),
        (lambda: Rappor().decode(np.zeros((5, 33)), []), "at least 1"),
        (lambda: Rappor().decode(np.zeros((5, 32)), ["a"]), "shape"),
        (lambda: Rappor().decode(np.zeros((0, 33)), ["a"]), "at least one user"),
        (lambda: Rappor(bits=2).decode([[0, 1, 0], [0, 1]], ["a"]), "same length"),
        *[
            (lambda row=row: Rappor(bits=2).decode([row], ["a"]), "zeros and ones")
            for row in (
                [64, 0, 0],
                [-1, 0, 0],
                [0.5, 0, 0],
                [0, 2, 0],
                [0, 0.5, 0],
                [0, np.nan, 0],
                [0, np.inf, 0],
            )
        ],
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_client_pickled_by_an_earlier_release_keeps_its_permanent_noise():
    sample = Path(__file__).parents[1] / "samples" / "rappor-client.pickle"
    client = pickle.loads(sample.read_bytes())
    rates = np.mean([client.report("a")[1:] for _ in range(2000)], axis=0)
    assert (np.minimum(abs(rates - 0.5), abs(rates - 0.75)) < 0.06).all()
