import numpy as np
import pandas as pd
import pytest

import mia_audit as mia
from mia_audit.errors import InputError
from mia_audit.local_global import Recommender, evaluate_recommender, synthetic_visits
from mia_audit.local_global._evaluate import share_right

DOMAIN = {"dish": ["soup", "salad", "pie"], "season": ["winter", "summer", "spring"]}
MEALS = pd.DataFrame(
    [("soup", "winter")] * 60 + [("pie", "winter")] * 20 + [("salad", "summer")] * 120,
    columns=list(DOMAIN),
)


def diner(epsilon=1e6, **options):
    return Recommender(DOMAIN, epsilon, **{"target": "dish", "user": None, **options})


def test_recommends_from_a_full_or_partial_context():
    model = diner().fit(MEALS, np.random.default_rng(0))
    winter = model.recommend({"season": "winter"}, top=2)
    assert winter.round(3).to_dict() == {"soup": 0.75, "pie": 0.25}
    assert list(model.recommend({}).round(3).items()) == [
        ("salad", 0.6),
        ("soup", 0.3),
        ("pie", 0.1),
    ]


def test_the_cap_keeps_a_random_few_of_each_users_visits():
    meals = MEALS.assign(guest=["regular"] * 199 + ["once"])
    tables = diner(user="guest", max_visits=4)(meals, np.random.default_rng(0), 1000).round()
    assert (tables.sum(axis=1) == 5).all()
    expected = np.array([60, 0, 20, 0, 119, 0, 0, 0, 0]) * 4 / 199 + np.eye(9)[4]
    assert tables.mean(axis=0) == pytest.approx(expected, abs=0.12)


def test_the_noise_grows_with_the_cap():
    model = diner(0.5, user="guest", max_visits=3)
    noise = model(MEALS[:0].assign(guest=0), np.random.default_rng(0), 5000)
    assert abs(noise).mean() == pytest.approx(6, rel=0.02)


def test_ties_get_no_undue_credit_or_blame():
    rng, truth = np.random.default_rng(0), np.tile([5, 3, 3, 1], (4000, 1))
    assert share_right(truth, np.tile([8, 0, 9, 1], (4000, 1)), 2, rng) == 1
    assert share_right(truth, np.tile([8, 0, 1, 9], (4000, 1)), 2, rng) == 0
    assert share_right(truth, 0 * truth, 2, rng) == pytest.approx(2 / 6, abs=0.03)


def test_the_reference_figures_are_reproduced():
    table = evaluate_recommender(users=[1000, 3000, 10_000, 100_000], seed=0).table
    expected = {"private": [0.47, 0.67, 0.81, 0.94], "not_private": [0.53, 0.69, 0.82, 0.94]}
    for name, values in expected.items():
        assert (abs(table[name] - values) <= 3 * np.sqrt(2) * table[f"{name}_se"] + 0.005).all()


def test_a_synthetic_table_agrees_with_the_drawn_counts():
    options = {"recommender": Recommender(max_visits=2), "users": 500, "repeats": 10}
    drawn = evaluate_recommender(**options | {"repeats": 100}, seed=0).table
    real = pd.concat(
        evaluate_recommender(
            visits=synthetic_visits(10_000, visits=2, seed=s), seed=s, **options
        ).table
        for s in range(12)
    )
    assert drawn["private"][0] < drawn["not_private"][0] - 0.05
    for name in ("private", "not_private"):
        assert real[name].mean() == pytest.approx(drawn[name][0], abs=0.07)


def test_own_table_save_report_and_plot(tmp_path):
    result = evaluate_recommender(diner(1.0), MEALS, top=1, seed=0)
    assert result.table["users"].tolist() == [100, 200]
    assert result.table["private"].tolist() == [1, 1]
    assert "1 context(s) have no visits" in str(result)
    result.save(tmp_path / "result.zip")
    loaded = mia.load(tmp_path / "result.zip")
    assert loaded.table.equals(result.table)
    assert "200 visits by 200 users" in loaded.to_html()
    assert len(loaded.plot().axes[0].lines) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Recommender(DOMAIN), "target must"),
        (lambda: Recommender(MEALS), "domain must be a dict"),
        (lambda: diner(max_visits=2), "needs `user`"),
        (lambda: diner(user="season"), "must not be part"),
        (lambda: diner(user="guest").fit(MEALS), "None if every row"),
        (lambda: diner(user="guest").fit(MEALS.assign(guest=None)), "cannot be capped"),
        (lambda: diner().fit(MEALS.assign(season="fall")), "Unknown category 'fall'.*season"),
        (lambda: diner().fit(MEALS.to_numpy()), "DataFrame"),
        (lambda: diner().recommend({}), "fit"),
        (lambda: diner().fit(MEALS).recommend({"day": 1}), "keys from"),
        (lambda: evaluate_recommender(MEALS), "must be a Recommender"),
        (lambda: evaluate_recommender(diner(), MEALS), "top must be below"),
        (lambda: evaluate_recommender(diner(), MEALS, top=1, users=201), "200 users"),
        (lambda: evaluate_recommender(diner(), MEALS[:0], top=1), "empty"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
