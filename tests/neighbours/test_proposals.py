import numpy as np
import pandas as pd
import pytest

from mia_audit import Pair
from mia_audit.errors import InputError
from mia_audit.neighbours import of_queries, of_records

FRAME = pd.DataFrame(
    {
        "age": [3, 5, 4, 9],
        "pay": [0.5, np.nan, 2, 1],
        "town": ["a", "b", "a", "a"],
        "kind": pd.Categorical(["x", "y", "x", "x"]),
        "paid": [True, False, True, True],
        "kids": pd.array([1, None, 0, 2], dtype="Int64"),
        "day": pd.to_datetime(["2020-01-01", "2020-02-01", "2020-03-01", "2020-04-01"]),
    }
)
BASES = {
    "floats": [0.5, 2.0, 7.0],
    "ints": [1, 2, 3],
    "one": [1.0],
    "tuples": [(1, "a"), (2, "b"), (4, "a")],
    "dicts": [{"x": 1.0, "y": 2}, {"x": 3.0, "y": 1}],
    "strings": ["a", "b", "a"],
    "string array": np.array(["a", "b"]),
    "vector": np.arange(4),
    "matrix": np.arange(12, dtype=np.float32).reshape(4, 3) % 5,
    "images": np.ones((3, 2, 2), dtype=np.uint8),
    "series": FRAME["pay"],
    "frame": FRAME,
    "frame ending in gaps": FRAME[:2],
}


@pytest.mark.parametrize("relation", ["replace", "add-remove"])
@pytest.mark.parametrize("name", BASES)
def test_pairs_are_neighbours_of_the_users_type(name, relation):
    pairs = of_records(BASES[name], bounds=(0, 10), relation=relation)
    assert len({pair.label for pair in pairs}) == len(pairs) >= 2
    if relation == "replace":
        assert {len(pair.without) for pair in pairs} == {len(BASES[name])}
    for pair in pairs:
        a, b = pair.without, pair.with_target
        assert Pair(a, b).relation == relation
        assert type(a) is type(b) is type(BASES[name])
        assert str(getattr(a, "dtypes", getattr(a, "dtype", ""))) == str(
            getattr(b, "dtypes", getattr(b, "dtype", ""))
        )


def test_hostile_records_and_tiny_datasets_are_proposed():
    pairs = of_records([0.5] * 9 + [0.9], bounds=(-1, 1), relation="add-remove")
    added = np.array([pair.with_target[-1] for pair in pairs])
    assert {-1, 0, 1, 0.9, np.inf, -np.inf} <= set(added)
    assert np.isnan(added).any()
    assert ((added > 1) & (added < 100)).any()
    assert {0, 1, 2} <= {len(pair.without) for pair in pairs}


def test_bounds_by_name_and_new_categories():
    bounds = {"age": (0, 100), "pay": (0, 5), "kids": (0, 9)}
    pairs = {pair.label: pair for pair in of_records(FRAME, bounds=bounds, relation="add-remove")}
    upper = pairs["a record at the upper bound is added"].with_target
    assert upper.iloc[-1][["age", "pay", "kids"]].tolist() == [100, 5, 9]
    assert upper["age"].dtype == FRAME["age"].dtype
    assert pairs["a record of a new category is added"].with_target["kind"].nunique() == 3


@pytest.mark.parametrize("length", [1, 2, 5])
def test_queries_have_sensitivity_one(length):
    for differ, norm in (("one", 1), ("all", np.inf)):
        gaps = [
            np.linalg.norm(p.without - p.with_target, norm)
            for p in of_queries(length, differ=differ)
        ]
        assert set(gaps) == {1}


@pytest.mark.parametrize(
    ("base", "bounds", "message"),
    [
        ([], (0, 1), "at least one"),
        ([1.0], None, "bounds="),
        ([1.0], (1, 0), "low < high"),
        (FRAME, {"age": (0, 1)}, "must name"),
        ([[1, 2], [3]], (0, 1), "same fields"),
        ({1, 2}, (0, 1), "array, a list"),
    ],
)
def test_bad_input(base, bounds, message):
    with pytest.raises(InputError, match=message):
        of_records(base, bounds=bounds, relation="replace")


@pytest.mark.parametrize("relation", ["replace", "add-remove"])
def test_pairs_say_whether_their_records_are_in_range(relation):
    pairs = of_records([19, 25, 30], bounds=(18, 30), relation=relation)
    for pair in pairs:
        assert pair.in_range == all(18 <= age <= 30 for age in pair.without + pair.with_target)
    (zero,) = (pair for pair in pairs if "of zero" in pair.label)
    assert "below the bounds" in zero.label


def test_labelled_data_get_flipped_and_new_classes():
    base = np.arange(8.0).reshape(4, 2), np.array([0, 1, 0, 1])
    pairs = of_records(base, bounds=(0, 10), relation="add-remove")
    assert {(p.with_target[1][-1], p.in_range) for p in pairs} >= {(0, True), (1, True), (2, False)}
    assert {pair.with_target[1].dtype for pair in pairs} == {base[1].dtype}


def test_queries_can_be_centred_anywhere():
    centre = np.array([20, -3.5, 0])
    moved, usual = of_queries(3, differ="all", centre=centre), of_queries(3, differ="all")
    assert [(p.with_target - centre).tolist() for p in moved] == [
        (p.with_target - 1).tolist() for p in usual
    ]
    with pytest.raises(InputError, match="centre"):
        of_queries(2, centre=centre)
