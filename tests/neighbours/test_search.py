import collections
import datetime

import numpy as np
import pandas as pd
import pytest

from mia_audit import Pair
from mia_audit.errors import InputError
from mia_audit.neighbours import search
from mia_audit.neighbours._code import code_of
from mia_audit.neighbours._proposer import Trial

Visit = collections.namedtuple("Visit", "who page spend")
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "person": ["p1", "p2", "p1", "p3", "p4", "p3"],
        "visit_id": range(6),
        "age": [3, 5, 4, 9, 1, 2],
        "pay": np.float32([0.5, np.nan, 2, 1, 7, 3]),
        "town": ["a", "b", None, "a", "a", "b"],
        "kind": pd.Categorical(list("xyxxyx")),
        "paid": [True, False, True, True, True, False],
        "kids": pd.array([1, None, 0, 2, 2, 1], dtype="Int64"),
        "day": pd.date_range("2020-01-01", periods=6),
    },
    index=list("uvwxyz"),
)
# Name: (base, user).
BASES = {
    "floats": ([0.5, 2.0, 7.0], None),
    "one vector": ([[0, 0, 1, 0]], None),
    "strings": (["a", "b", "a"], None),
    "string array": (np.array(["a", "b"]), None),
    "dates": ([datetime.date(2020, 1, 1), datetime.date(2020, 1, 5)], None),
    "dicts": ([{"x": 1.0, "y": "a"}, {"x": None, "y": "b"}], None),
    "images": (np.ones((3, 4, 4), dtype=np.uint8), None),
    "series": (FRAME["pay"], None),
    "frame": (FRAME, None),
    "X, y": ((RNG.random((6, 3)), np.arange(6) % 2), None),
    "X, y in pandas": ((FRAME[["age", "pay"]], FRAME["kind"]), None),
    "columns": ({"x": np.arange(4.0), "town": list("abab")}, None),
    "people in a frame": (FRAME, "person"),
    "people in tuples": ([("u1", "a", 1), ("u2", "b", 2), ("u1", "b", 4)], 0),
    "people in named tuples": ([Visit(7, "a", 1.0), Visit(9, "b", 2.0)], "who"),
    "people in an array": (np.array([[3.0, 100], [4, 200], [5, 100]]), 1),
    "people in X, y": ((FRAME[["person", "age"]], np.arange(6) % 2), "person"),
}


def explored(game):
    """Pairs from the openings and from mutations of them, as a search would make."""
    rng, history = np.random.default_rng(0), []
    for count in (12, 12, 12):
        history += [Trial(p, rng.random(), None) for p in game.propose(history, count, rng)]
    small = (t.proposal for t in history if t.proposal.recipe.copies <= 256)
    return [game.build(proposal) for proposal in small]


def types(data):
    if isinstance(data, tuple | dict):
        return [types(part) for part in (data.values() if isinstance(data, dict) else data)]
    return type(data), repr(
        list(data.dtypes) if hasattr(data, "columns") else getattr(data, "dtype", "")
    )


@pytest.mark.parametrize("relation", ["replace", "add-remove"])
@pytest.mark.parametrize("name", BASES)
def test_every_pair_is_neighbours_of_one_type_and_its_code_rebuilds_it(name, relation):
    base, user = BASES[name]
    pairs = explored(search(base, relation=relation, bounds=(0, 10), user=user))
    assert len(pairs) >= 8
    for pair in pairs:
        assert (pair.relation, pair.user) == (relation, user)
        assert type(pair.without) is type(base)
        assert types(pair.without) == types(pair.with_target)
        assert pair.in_range != ("out of range" in pair.label)
    for pair in pairs[::5]:
        names = {"Visit": Visit}
        exec(code_of(pair), names)
        assert names["pair"] == pair
        assert types(names["pair"].without) == types(pair.without)


@pytest.mark.parametrize("relation", ["replace", "add-remove"])
def test_only_one_persons_rows_differ(relation):
    for pair in explored(search(FRAME, relation=relation, bounds=(0, 10), user="person")):
        a, b = (
            {who: rows.to_csv(index=False) for who, rows in side.groupby("person")}
            for side in (pair.without, pair.with_target)
        )
        (who,) = (who for who in a | b if a.get(who) != b.get(who))
        assert (who in a) == (relation == "replace")
        assert pair.with_target["visit_id"].is_unique
        assert pair.with_target.index.equals(pd.RangeIndex(len(pair.with_target)))


@pytest.mark.parametrize("relation", ["replace", "add-remove"])
def test_inside_every_record_is_valid_and_of_the_bases_types(relation):
    base = FRAME.dropna()
    bounds = {"age": (0.5, 9.5), "pay": (0.1, 7.3), "kids": (0, 3), "town": {"a", "b", "c"}}
    bounds["day"] = pd.Timestamp("2019-12-01"), pd.Timestamp("2020-01-06")
    pairs = explored(search(base, relation=relation, bounds=bounds, user="person", outside=False))
    for side in (side for pair in pairs for side in (pair.without, pair.with_target)):
        assert side.dtypes.equals(base.dtypes)
        assert not side.isna().any(axis=None)
        assert side["age"].between(0.5, 9.5).all()
        assert side["pay"].astype(float).between(0.1, 7.3).all()
        assert side["day"].between(*bounds["day"]).all()
        assert set(side["town"]) <= {"a", "b", "c"}
    assert all(pair.in_range for pair in pairs)


def test_replacement_keeps_the_size():
    pairs = explored(search(np.arange(9.0), relation="replace", bounds=(0, 10)))
    assert {len(side) for pair in pairs for side in (pair.without, pair.with_target)} == {9}


def test_a_short_list_of_pairs_is_varied_and_always_the_same():
    game = search(FRAME, relation="add-remove", bounds=(0, 10), user="person")
    pairs = game.pairs(8)
    assert pairs == game.pairs(12)[:8]
    words = " ".join(pair.label for pair in pairs)
    for expected in ("age=10", "20 rows", "'new-1'", "NaN", "other rows", "position 0"):
        assert expected in words


def test_classes_are_flipped_and_a_new_one_is_out_of_range():
    pairs = search(BASES["X, y"][0], relation="add-remove", bounds={"X": (0, 1)}).pairs()
    assert {(2 in pair.with_target[1]) for pair in pairs if pair.in_range} == {False}
    assert any(2 in pair.with_target[1] for pair in pairs)


def test_a_label_never_shows_a_value_that_only_one_real_record_has():
    base = pd.DataFrame(
        {"email": [f"{c}@example.org" for c in "abcdefghijkl"], "x": RNG.random(12)}
    )
    words = " ".join(p.label for p in explored(search(base, relation="replace", bounds=(0, 1))))
    assert "example.org" not in words


@pytest.mark.parametrize(
    ("base", "options", "message"),
    [
        (FRAME, {"bounds": {"age": (0, 9), "kids": (0, 9)}}, "column 'pay' has no bounds"),
        (FRAME, {"bounds": {"agee": (0, 9)}}, "'agee', which is no column"),
        (FRAME[["age"]], {"bounds": {"age": (9, 0)}}, r"bounds\['age'\].*low < high"),
        (FRAME[["age"]], {"bounds": {"age": (0, np.inf)}}, r"bounds\['age'\]"),
        (FRAME[["town"]], {"bounds": {"town": (0, 1)}}, r"bounds\['town'\].*does not fit"),
        (FRAME, {"bounds": ([0, 0], [1, 1])}, "numeric ones are .'age'"),
        (FRAME, {"bounds": (0, 8), "outside": False}, "1 value.* of column 'age'"),
        (FRAME, {"bounds": (0, 9), "user": "who"}, "user='who' names no"),
        (FRAME, {"bounds": (0, 9), "user": "town"}, "'town' has missing cells"),
        ((np.zeros((3, 2)), np.zeros(2)), {"bounds": (0, 1)}, "equally long"),
        ([], {}, "at least one"),
        ([1.0], {"bounds": (-1e308, 1e308)}, "must lie within"),
        (["a"], {"bounds": {0: {"a"}}, "relation": "replace", "outside": False}, "one value only"),
        (["a"], {"relation": "custom"}, "relation"),
    ],
)
def test_bad_input_names_the_column_and_the_fix(base, options, message):
    with pytest.raises(InputError, match=message):
        search(base, **{"relation": "add-remove", **options})


ROWS = [("ann", 1), ("bob", 2), ("ann", 3)]


@pytest.mark.parametrize(
    ("other", "relation"),
    [
        ([("cy", 0), *ROWS, ("cy", 9)], "add-remove"),
        ([("bob", 2)], "add-remove"),
        ([*ROWS, ("bob", 5)], "replace"),
        ([("ann", 7), ("bob", 2), ("ann", 8)], "replace"),
        ([("bob", 2), ("ann", 1), ("ann", 3)], "replace"),
        ([("cy", 1), ("bob", 2)], "replace"),
        ([*ROWS, ("cy", 1), ("di", 1)], None),
        ([("ann", 7), ("bob", 7), ("ann", 3)], None),
        ([("ann", 1), ("bob", 9), ("ann", 3), ("cy", 1)], None),
        ([("ann", 3), ("bob", 2), ("ann", 1), ("cy", 1)], None),
    ],
)
@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_pair_checks_that_one_person_differs(other, relation, form):
    if relation is None:
        with pytest.raises(InputError, match="more than one person"):
            Pair(form(ROWS), form(other), user=0)
    else:
        assert Pair(form(ROWS), form(other), user=0).relation == relation


def test_an_early_pair_leaves_one_column_of_a_large_table_to_the_target():
    x = np.random.default_rng(0).random((30, 2))
    game = search(x, relation="add-remove", bounds=(0, 1), outside=False)
    singular = [p for p in game.pairs(32) if p.without.any(axis=0).tolist() == [False, True]]
    assert [len(pair.without) for pair in singular] == [1024]
    assert singular[0].with_target.any(axis=0).all()
