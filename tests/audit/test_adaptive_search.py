import collections
import dataclasses
import functools
import itertools

import numpy as np
import pandas as pd
import pytest

import mia_audit as mia
from mia_audit.errors import InputError, MechanismError
from mia_audit.neighbours import of_records, search
from specimens.searched import REPORTED

CLAIM = mia.DP(1)
VALUES = np.linspace(0.2, 0.8, 20)
GAME = search(VALUES, relation="add-remove", bounds=(0, 1))
VISITS = pd.DataFrame({"person": [1, 2, 2, 3], "page": list("abab"), "spend": [1.0, 2.0, 0.5, 4.0]})


def total(data, rng, scale=1.0):
    return np.clip(np.nan_to_num(data), 0, 1).sum() + rng.laplace(scale=scale)


@pytest.mark.parametrize(
    ("name", "rounds", "words"),
    [
        ("noise over columns", 3000, "is added to the base"),
        ("difference of errors", 40_000, "replaces"),
        ("threshold off by one", 30_000, "output['new-1'] is present"),
        ("report length", 2000, "(out of range)"),
        ("heavy user with shared values", 3000, "modelled on other people's"),
        ("median weights underflow", 12_000, "1,490 other records"),
    ],
)
def test_reported_faults_are_found_from_ordinary_data(name, rounds, words):
    case = REPORTED[name]
    result = case.audit(case.broken, rounds=rounds, seed=0)
    assert result.violated
    assert words in str(result.witness)
    assert result.rounds <= rounds
    assert case.audit(case.fixed, rounds=3000, seed=0).verdict == "not refuted"


def overlapping_bins(data, rng, broken):
    inside = (data >= [[0], [0.3]]) & (data <= [[0.3 if broken else 0.299], [1]])
    return inside.sum(axis=1) + rng.laplace(size=2)


def mean_over_the_exact_size(data, rng, broken):
    size = len(data) + (0 if broken else rng.laplace(scale=2))
    return (data.sum() + rng.laplace(scale=1 if broken else 2)) / max(size, 1)


def gaps_between_partners(data, rng, broken):
    gaps = np.abs(np.diff(data)[::2])
    return (gaps if broken else data).sum() + rng.laplace()


def flag_on_the_exact_sum(data, rng, broken):
    noisy = data.sum() + rng.laplace()
    return {"sum": noisy, "large": bool((data.sum() if broken else noisy) > 50)}


@pytest.mark.parametrize(
    ("mechanism", "words"),
    [
        (overlapping_bins, "a record (0.3) is added"),
        (mean_over_the_exact_size, "is added to"),
        (gaps_between_partners, "in turns of 2"),
        (flag_on_the_exact_sum, "is added to 50 other records (1)"),
    ],
)
def test_faults_that_hide_behind_a_pair_at_the_claim_are_found(mechanism, words):
    game = search(VALUES, relation="add-remove", bounds=(0, 1), outside=False)
    broken, fixed = (functools.partial(mechanism, broken=b) for b in (True, False))
    result = mia.audit(broken, game, CLAIM, confidence=0.999, seed=0)
    assert result.violated
    assert words in result.witness.difference
    assert not mia.audit(fixed, game, CLAIM, rounds=3000, confidence=0.999, seed=0).violated


def test_noise_that_is_drawn_again_at_a_boundary_is_found_in_most_seeds():
    def positive(data, rng):
        while (noisy := data.sum() + rng.laplace()) < 0:
            pass
        return noisy

    game = search(VALUES, relation="add-remove", bounds=(0, 1), outside=False)
    results = [mia.audit(positive, game, CLAIM, rounds=60_000, seed=seed) for seed in range(3)]
    assert sum(result.epsilon_lower > 1.1 for result in results) >= 2


def test_the_pair_that_ends_a_search_keeps_its_attack_when_others_give_the_same_outputs():
    def signed_products(data, rng):  # Every pair of opposite corners moves this by 2.
        return (2 * data - 1).prod(axis=1).sum() + rng.laplace()

    base = np.random.default_rng(5).random((40, 3))
    game = search(base, relation="replace", bounds=(0, 1), outside=False)
    for seed in (2, 7, 9):
        options = {"confidence": 0.999, "stop_early": True, "seed": seed}
        assert mia.audit(signed_products, game, CLAIM, **options).violated


@pytest.mark.parametrize("source", ["rng", "global", "captured", "elsewhere"])
def test_a_narrow_fault_is_found_wherever_the_noise_comes_from(source):
    captured, seeds = np.random.default_rng(0), itertools.count()

    def mechanism(data, rng):
        noise = {"rng": rng, "global": np.random, "captured": captured}.get(source)
        noise = noise or np.random.default_rng(next(seeds))
        weight = 20 if source == "elsewhere" else 1.6  # Shared noise shows a far smaller excess.
        inside = (np.abs(data - 0.5) < 0.1).sum()
        return total(data, noise) + weight * inside

    result = mia.audit(mechanism, GAME, CLAIM, rounds=3000, seed=0)
    assert result.violated
    assert (
        abs(result.witness.pair.with_target.sum() - result.witness.pair.without.sum() - 0.5) < 0.1
    )


def test_a_careful_sum_survives_with_a_tight_bound_and_every_call_is_counted():
    calls = itertools.count()

    def mechanism(data, rng):
        next(calls)
        return total(data, rng)

    result = mia.audit(mechanism, GAME, CLAIM, rounds=8000, seed=0)
    assert (result.verdict, result.witnesses) == ("not refuted", ())
    assert result.epsilon_lower > 0.8
    assert next(calls) == result.rounds == 8000


def test_no_final_round_repeats_the_noise_of_an_earlier_one():
    draws = []

    def mechanism(data, rng):
        draws.append(rng.laplace())
        return np.clip(np.nan_to_num(data), 0, 1).sum() + draws[-1]

    final = len(mia.audit(mechanism, GAME, CLAIM, rounds=2000, seed=0).scores)
    assert len(set(draws[-final:])) == final
    assert not set(draws[-final:]) & set(draws[:-final])


def spend_by_page(table, rng, rows_each=None):
    kept = table if rows_each is None else table[~table["person"].duplicated()]
    spend, pages = kept["spend"].to_numpy(), kept["page"].to_numpy()
    return {page: spend[pages == page].clip(0, 5).sum() + rng.laplace(scale=5) for page in "ab"}


def test_each_of_several_faults_gets_a_witness_that_holds_and_can_be_rebuilt(tmp_path):
    game = search(VISITS, relation="add-remove", bounds={"spend": (0, 5)}, user="person")
    result = mia.audit(spend_by_page, game, CLAIM, rounds=2500, seed=0)
    assert "per person (column 'person')" in " ".join(str(result).split())
    heavy, gap = result.witnesses
    assert "20 rows" in heavy.difference
    assert heavy.pair.in_range
    assert gap.event.endswith("is NaN")
    assert "out of range" in gap.difference
    assert "Witness 2" in str(result)
    result.save(tmp_path / "result")
    loaded = mia.load(tmp_path / "result")
    assert (loaded.user, loaded.witnesses) == ("person", result.witnesses)
    for witness in loaded.witnesses:
        assert witness.lower_bound > 1
        exec(witness.code(), names := {})
        assert names["pair"] == witness.pair
    assert gap.replay(rounds=60, seed=0).rate_with == 1


def test_one_fault_gets_one_witness():
    result = mia.audit(functools.partial(total, scale=0.3), GAME, CLAIM, rounds=4000, seed=0)
    (witness,) = result.witnesses
    assert witness.difference == "a record (1) is added to the base"


def test_a_claim_that_covers_only_valid_records_is_tested_on_those():
    def mechanism(data, rng):
        return data.sum() + rng.laplace()

    inside = search(VALUES, relation="add-remove", bounds=(0, 1), outside=False)
    assert not mia.audit(mechanism, inside, CLAIM, rounds=2000, confidence=0.999, seed=0).violated
    assert mia.audit(mechanism, GAME, CLAIM, rounds=2000, seed=0).violated


@pytest.mark.parametrize("rounds", [1500, 10**7])
@pytest.mark.parametrize("claim", [CLAIM, mia.DP(2, 1e-5), mia.GDP(1)], ids=str)
@pytest.mark.parametrize("listed", [False, True])
def test_a_total_leak_ends_within_500_calls(rounds, claim, listed):
    def mechanism(data, rng):
        return np.clip(data, 0, 1).sum() + rng.laplace(scale=2)

    game = of_records(VALUES, bounds=(0, 1), relation="add-remove") if listed else GAME
    result = mia.audit(
        mechanism, game, claim, rounds=rounds, stop_early=True, confidence=0.999, seed=0
    )
    assert result.violated
    assert result.rounds <= 500
    assert result.witness.event == "output is NaN" or listed


def test_a_rare_key_is_the_attack_on_a_given_pair():
    case = REPORTED["threshold off by one"]
    pair = mia.Pair(case.base, [*case.base, "ferry"])
    result = mia.audit(case.broken, pair, case.claim, rounds=20_000, seed=0)
    assert result.violated
    assert result.witness.event == "output['ferry'] is present"


@pytest.mark.parametrize(("most_keys", "delta", "rounds"), [(1, 1e-6, 8000), (10, 1e-3, 20_000)])
def test_new_keys_that_pass_in_one_call_of_fifty_are_found(most_keys, delta, rounds):
    def published(rows, rng, chance):
        """Each of a person's first keys passes with this chance, if it is theirs alone."""
        keys = collections.defaultdict(dict)
        for person, key in rows:
            keys[person][key] = None
        counts = collections.Counter(k for own in keys.values() for k in list(own)[:most_keys])
        cut = 1 - most_keys * np.log(2 * chance)
        return [key for key in sorted(counts) if counts[key] + rng.laplace(scale=most_keys) > cut]

    game = search([(1, "a"), (1, "b"), (2, "a")], relation="add-remove", user=0, outside=False)
    broken, fixed = (functools.partial(published, chance=c / most_keys) for c in (0.02, delta))
    options = {"claim": mia.DP(1, delta), "confidence": 0.999, "seed": 0}
    result = mia.audit(broken, game, rounds=rounds, **options)
    assert result.violated
    assert "new" in result.witness.event
    assert not mia.audit(fixed, game, rounds=4000, **options).violated


def test_a_given_score_is_searched_too():
    result = mia.audit(
        functools.partial(total, scale=0.4), GAME, CLAIM, score=float, rounds=2000, seed=0
    )
    assert result.epsilon_lower > 1.8


def test_a_batched_mechanism_is_searched():
    mechanism = mia.batched(lambda data, rng, size: total(data, rng, 0) + rng.laplace(0, 0.8, size))
    assert mia.audit(mechanism, GAME, CLAIM, rounds=30_000, seed=0).violated


@pytest.mark.parametrize("rounds", [1, 7, 40, 300])
def test_too_few_rounds_are_inconclusive(rounds):
    result = mia.audit(total, GAME, CLAIM, rounds=rounds, seed=0)
    assert result.verdict == "inconclusive"
    assert result.rounds <= rounds


def test_pairs_that_raise_are_noted_and_a_base_that_raises_is_an_error():
    def strict(data, rng):
        if not np.isfinite(data).all():
            raise ValueError
        return total(data, rng)

    (note,) = mia.audit(strict, GAME, CLAIM, rounds=2000, seed=0).notes
    assert "NaN" in note
    assert "ValueError with the target" in note
    with pytest.raises(MechanismError, match=r"(?s)the base itself.*ZeroDivisionError"):
        mia.audit(lambda data: 1 / (len(data) - 20), GAME, CLAIM)


def global_noise(data):
    return total(data, np.random, 0.4)


def test_workers_and_checkpoints_change_nothing(tmp_path):
    run = functools.partial(mia.audit, global_noise, GAME, CLAIM, rounds=1200, seed=0)
    alone = run()
    assert run(n_jobs=2, checkpoint=tmp_path) == alone
    for block in sorted(tmp_path.glob("*.block"))[::3]:
        block.unlink()
    assert run(checkpoint=tmp_path) == alone
    other = search(VALUES, relation="add-remove", bounds=(0, 2))
    with pytest.raises(mia.errors.CheckpointError, match="another game"):
        mia.audit(global_noise, other, CLAIM, checkpoint=tmp_path, **run.keywords)


def test_games_that_cannot_be_mixed_are_refused():
    with pytest.raises(InputError, match=r"pairs\(count\)"):
        mia.audit(total, [GAME], CLAIM)
    with pytest.raises(InputError, match="'replace' relation"):
        mia.audit(total, GAME, dataclasses.replace(CLAIM, relation="replace"))
    rows = [(1, 2)], [(1, 2), (3, 4)]
    with pytest.raises(InputError, match="differ in a person"):
        mia.audit(total, [mia.Pair(*rows), mia.Pair(*rows, user=0)], CLAIM)
