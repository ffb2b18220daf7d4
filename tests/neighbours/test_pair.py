import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from mia_audit import Pair
from mia_audit.errors import InputError

FORMS = {
    "list": list,
    "tuple": tuple,
    "array": np.array,
    "rows": lambda x: np.c_[x, np.ones(len(x))],
    "dicts": lambda x: [{"a": v, "b": "text"} for v in x],
    "series": lambda x: pd.Series(x, dtype=float),
    "frame": lambda x: pd.DataFrame({"a": x, "b": pd.array([None] * len(x), dtype="Int64")}),
    "tensor": torch.tensor,
    "X, y": lambda x: (np.c_[x, x], np.array(x)),
    "columns": lambda x: {"a": list(x), "b": np.zeros(len(x))},
}
records = st.lists(st.sampled_from([0.0, 1.0, 2.5, np.nan]), min_size=1, max_size=6)


@pytest.mark.parametrize("form", FORMS)
@given(records, st.data())
def test_relation_is_inferred(form, values, data):
    make, at = FORMS[form], data.draw(st.integers(0, len(values) - 1))
    assert Pair(make(values), make([*values[:at], 7.0, *values[at + 1 :]])).relation == "replace"
    assert Pair(make(values), make(values[:at] + values[at + 1 :])).relation == "add-remove"
    with pytest.raises(InputError, match="identical"):
        Pair(make(values), make(values))
    with pytest.raises(InputError, match="not neighbours"):
        Pair(make(values), make([*values, 7.0, 7.0]))
    with pytest.raises(InputError, match="not neighbours"):
        Pair(make(values), make([7.0, *values[1:], 7.0]))
    assume(len(values) > 1)
    with pytest.raises(InputError, match="differ in 2 records"):
        Pair(make(values), make([7.0, *values[1:-1], 7.0]))


@pytest.mark.parametrize("sides", [(0, 1), ("yes", "no"), (False, True), (["a"], ["b"])])
def test_single_values_are_one_record(sides):
    assert Pair(*sides).relation == "replace"


def test_a_stated_relation_is_checked_unless_custom():
    with pytest.raises(InputError, match="'add-remove' neighbours"):
        Pair([0], [0, 1], relation="replace")
    assert Pair([0, 0], [1, 1], relation="custom").relation == "custom"


def test_other_columns_and_unknown_types_are_refused():
    with pytest.raises(InputError, match="same columns"):
        Pair(pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [2]}))
    with pytest.raises(InputError, match="relation='custom'"):
        Pair(object(), object())


def test_the_label_names_the_row_but_not_a_whole_record():
    people = pd.DataFrame({"age": [31, 47], "town": ["Ely", "Rye"]}, index=["p1", "p2"])
    assert Pair(people, people.replace({47: 48})).label.startswith("age of row 'p2' is 47")
    assert (
        Pair(people, people.replace({47: 48, "Rye": "Ayr"})).label
        == "row 'p2' differs in age, town"
    )
    assert Pair(people[:1], people).label == "row 'p2' is added"


def test_later_changes_to_the_data_do_not_reach_the_pair():
    data = [0, 0]
    pair = Pair(data, [0, 1])
    data[0] = 5
    assert pair.without == [0, 0]


@pytest.mark.parametrize(
    "make",
    [
        np.array,
        torch.tensor,
        pd.Series,
        lambda x: pd.DataFrame({"a": x}),
        lambda x: (np.array(x),) * 2,
    ],
)
def test_the_dtype_cannot_give_the_side_away(make):
    pair = Pair(make([0, 1]), make([0, 1, 0.5]))
    assert np.asarray(pair.without).dtype == np.asarray(pair.with_target).dtype
    assert 0.5 in np.asarray(pair.with_target)
