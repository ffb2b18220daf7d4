"""Faults are flagged at their lines, and their fixes are not."""

import functools
import math

import numpy as np
import pandas as pd
import pytest

import mia_audit as mia
from specimens import traced
from specimens.traced import APPROXIMATE, PURE

VALUES = np.random.default_rng(0).random(30)
PAIR = mia.Pair(VALUES, np.r_[VALUES, 1.0])


def trace(mechanism, game=PAIR, claim=PURE, rounds=80, **options):
    return mia.trace(mechanism, game, claim, rounds=rounds, seed=0, **options)


@pytest.mark.parametrize(("fault", "kind"), traced.FAULTS.items())
def test_one_fault_among_sixteen_sums_is_flagged_at_its_line(fault, kind):
    calls = []

    def release(data, rng):
        calls.append(None)
        return traced.sixteen_sums(data, rng, fault)

    result = trace(release, traced.table_search(), rounds=400)
    (finding,) = result.findings
    assert (finding.kind, finding.file, finding.line) == (
        kind,
        traced.__file__,
        traced.line_of(fault),
    )
    assert result.calls == len(calls) <= 400
    assert trace(release, finding.pair).findings[0].kind == kind


def test_sixteen_correct_sums_spend_their_budget_exactly():
    result = trace(traced.sixteen_sums, traced.table_search(), rounds=400)
    assert result.verdict == "nothing flagged"
    assert result.spent == pytest.approx(1)
    assert result.table["spent"].tolist() == pytest.approx([1 / 16] * 16)


def test_the_textbook_gaussian_is_flagged_at_a_large_epsilon():
    claim = mia.DP(16, 1e-5)
    broken = trace(traced.textbook_gaussian, claim=claim)
    assert broken.flagged
    assert broken.spent == pytest.approx(18.9, abs=0.05)
    fixed = trace(functools.partial(traced.textbook_gaussian, scale=0.345), claim=claim)
    assert fixed.verdict == "nothing flagged"


@pytest.mark.parametrize("claim", [mia.GDP(1.0), mia.ZCDP(0.5)], ids=str)
def test_gaussian_steps_compose_in_the_claims_own_terms(claim):
    def release(data, rng, scale):
        return [data.sum() + rng.normal(0, scale) for _ in range(4)]

    assert trace(functools.partial(release, scale=2), claim=claim).spent == pytest.approx(
        claim.value
    )
    assert trace(functools.partial(release, scale=1.98), claim=claim).flagged


@pytest.mark.parametrize(
    ("kind", "release"),
    [
        ("output", lambda data, rng: (data.sum() + rng.laplace()) / len(data)),
        ("output", lambda data: data.max()),
        ("reuse", lambda data, rng: np.histogram(data, 4, (0, 1))[0] + rng.laplace()),
        ("budget", lambda data, rng: data.sum() + rng.normal(0, 100)),
        ("budget", lambda data, rng: data.sum() / 2 + (rng.geometric(0.1) - rng.geometric(0.1))),
        ("budget", lambda data, rng: np.where(data < 1, data, np.nan).sum() + rng.laplace()),
    ],
    ids=["exact size", "no noise", "one draw", "no delta", "fraction", "NaN"],
)
def test_other_faults(kind, release):
    assert [finding.kind for finding in trace(release).findings] == [kind]


@pytest.mark.parametrize("release", traced.THRESHOLDED)
def test_keys_above_a_threshold_are_paid_for_by_delta(release):
    game = mia.neighbours.search(traced.PAGES, relation="add-remove", outside=False)

    def kinds(threshold, claim=APPROXIMATE):
        result = trace(functools.partial(release, threshold=threshold), game, claim, rounds=200)
        assert result.verdict != "inconclusive"
        return {finding.kind for finding in result.findings}

    assert kinds(traced.THRESHOLD) == set()
    assert kinds(traced.THRESHOLD - 0.1) == {"threshold"}
    assert kinds(traced.THRESHOLD, PURE) == {"threshold"}
    assert kinds(-math.inf) == {"branch"}


def test_keys_with_equal_counts_are_matched_when_their_order_changes():
    def counts(pages, rng, scale):
        return {key: pages.count(key) + rng.laplace(0, scale) for key in dict.fromkeys(pages)}

    pair = mia.Pair(list("abcd" * 3), list("c" + "abcd" * 3), relation="add-remove")
    assert trace(functools.partial(counts, scale=1), pair).verdict == "nothing flagged"
    assert trace(functools.partial(counts, scale=0.9), pair).flagged


def test_a_new_key_does_not_put_later_steps_out_of_line():
    def release(visits, rng):
        out = {}
        for page, rows in visits.groupby("page"):
            if (count := len(rows) + rng.laplace(0, 2)) > 25:
                out[page] = count, rows["spend"].sum() + rng.laplace(0, 2)
        return out

    visits = pd.DataFrame({"page": ["a"] + ["b"] * 60, "spend": 1.0})
    assert trace(release, mia.Pair(visits[1:], visits), APPROXIMATE).verdict == "nothing flagged"


def test_a_count_of_zero_is_still_the_centre_of_its_noise():
    def release(data, rng, scale):
        return rng.laplace(int((data == 1).sum()), scale)

    games = [mia.Pair(VALUES, np.r_[VALUES, 0.5]), PAIR]
    assert trace(functools.partial(release, scale=1), games).verdict == "nothing flagged"
    assert trace(functools.partial(release, scale=0.9), games).flagged


@pytest.mark.parametrize("select", [traced.noisy_max, traced.sparse_vector])
def test_a_marked_block_costs_what_it_declares(select):
    release, game = functools.partial(traced.selection, select=select), traced.narrow_search()
    result = trace(release, game)
    assert (result.verdict, result.spent) == ("nothing flagged", 1)
    assert trace(release, game, mia.DP(0.9)).flagged


def test_a_flag_is_not_worded_as_a_refutation():
    unmarked = functools.partial(traced.selection, select=traced.noisy_max, marked=False)
    result = trace(unmarked, traced.narrow_search())
    words = " ".join(str(result).split())
    assert "does not follow" in words
    assert "noisy max" in words
    assert not any(word in result.to_html().lower() for word in ("violat", "refuted"))


@mia.noisy_step(input="value", sensitivity=lambda top: top, cost=lambda epsilon: mia.DP(epsilon))
def own_laplace(value, top, epsilon, rng):
    return value + top / epsilon * math.log(rng.random() / rng.random())


def test_a_marked_step_is_held_to_its_declaration():
    assert trace(lambda data, rng: own_laplace(data.sum(), 1, 1, rng)).verdict == "nothing flagged"
    (loose,) = trace(lambda d, rng: own_laplace(3 * d.sum(), 1, 1, rng), claim=mia.DP(9)).findings
    assert (loose.kind, loose.observed, loose.allowed) == ("sensitivity", pytest.approx(3), 1)
    (leaky,) = trace(lambda data, rng: own_laplace(data.sum(), data.max(), 1, rng)).findings
    assert leaky.kind == "scale"


def test_a_part_of_a_declared_sensitivity_is_not_assumed_to_cost_less():
    result = trace(lambda data, rng: [own_laplace(data.sum(), 2, 1, rng) for _ in range(2)])
    assert result.verdict == "inconclusive"


@pytest.mark.parametrize("claim", [PURE, APPROXIMATE, mia.GDP(1), mia.ZCDP(1)], ids=str)
@pytest.mark.parametrize("value", [40.0, 5e3, 1e7, 1e200, 1e308, math.inf])
def test_a_missing_clip_is_flagged_however_far_the_input_moves(claim, value):
    def release(data, rng):
        return data.sum() + rng.laplace(size=2), data.sum() + rng.normal()

    assert trace(release, mia.Pair(VALUES, np.r_[VALUES, value]), claim, rounds=30).flagged


def test_an_empty_table_is_no_other_kind_of_output():
    def release(rows, rng):
        return pd.DataFrame(rows, columns=["x"]).sum() + rng.laplace(size=1)

    assert trace(release, mia.Pair([], [(1.0,)])).verdict == "nothing flagged"


def counts_and_sums(rows, rng):
    out = {}
    for page in sorted({page for page, _ in rows}):
        spends = [spend for other, spend in rows if other == page]
        count, total = len(spends) + rng.laplace(), sum(spends) + rng.laplace()
        if count > 13:
            out[page] = count, total
    return out


@pytest.mark.parametrize(
    ("others", "target"),
    [([("f", 0)] * 2, ("b", 0)), ([("g", 0)] * 60, ("c", 0))],
    ids=["the new key looks like the old", "their sums tie"],
)
def test_a_wrong_matching_of_keys_is_no_finding(others, target):
    result = trace(counts_and_sums, mia.Pair(others, [*others, target]), mia.DP(2, 1e-5))
    assert result.verdict == "nothing flagged"


def test_an_empty_group_without_noise_is_a_branch():
    def release(data, rng):
        groups = np.histogram(data, 3, (0, 3))[0]
        return [count + rng.laplace() if count else 0.0 for count in groups]

    pair = mia.Pair([0.5, 2.5, 2.5], [0.5, 2.5, 2.5, 1.5])
    assert [finding.kind for finding in trace(release, pair).findings] == ["branch"]
