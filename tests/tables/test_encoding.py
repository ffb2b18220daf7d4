"""`rank_canaries` on DataFrames: features, labels and candidates."""

import decimal
import re

import numpy as np
import pandas as pd
import pytest

from mia_audit import calibrate_noise, rank_canaries
from mia_audit._moments._one_hot import OneHotMatrix
from mia_audit._tables.encode import _features, encode
from mia_audit.errors import InputError


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, 60),
            "pay": rng.normal(size=60),
            "town": rng.choice(["Bern", "Oslo", "Rome"], 60),
            "smokes": rng.choice(["no", "yes"], 60),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 60), "D"),
        }
    )


def said(ranking):
    return " ".join(ranking.attrs["decisions"])


def test_a_frame_ranks_as_its_hand_made_matrix_and_is_not_changed(people):
    people.loc[3, "pay"] = np.nan
    before = people.copy()
    matrix = np.column_stack(
        [
            people["age"],
            people["pay"].fillna(people["pay"].median()),
            pd.get_dummies(people["town"]),
            people["smokes"] == "yes",
            (people["joined"] - people["joined"].min()).dt.days,
        ]
    ).astype(float)
    ranking, expected = rank_canaries(people), rank_canaries(matrix)
    assert list(ranking.index) == list(expected.index)
    np.testing.assert_allclose(ranking["mahalanobis"], expected["mahalanobis"])
    assert "1 missing cell with the column's median: pay" in said(ranking)
    assert "Oslo" not in " ".join(ranking["top_columns"])
    pd.testing.assert_frame_equal(people, before)


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.astype(str),
        lambda frame: frame.astype(object),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"town": "category"}),
        lambda frame: frame.assign(smokes=frame["smokes"] == "yes"),
        lambda frame: frame.assign(age=frame["age"].map(decimal.Decimal)),
        lambda frame: frame.assign(joined=frame["joined"].dt.tz_localize("Etc/GMT+5")),
        lambda frame: frame.assign(joined=frame["joined"].dt.to_period("D")),
        lambda frame: frame.assign(joined=frame["joined"] - frame["joined"].min()),
        lambda frame: frame.assign(town=[frame["town"][0].upper() + ". ", *frame["town"][1:]]),
        lambda frame: frame.assign(empty=np.nan, same="x"),
        lambda frame: frame.reset_index(),
        lambda frame: frame.iloc[:, ::-1],
        lambda frame: pd.concat({"all": frame}, axis=1),
    ],
)
def test_the_type_that_holds_a_value_does_not_matter(people, change):
    ranking, expected = rank_canaries(change(people)), rank_canaries(people)
    assert list(ranking.index) == list(expected.index)
    np.testing.assert_allclose(ranking["mahalanobis"], expected["mahalanobis"])


@pytest.mark.parametrize(
    ("name", "values", "is_label"),
    [
        ("id", range(100, 160), True),
        ("PatientID", [f"{i:03}" for i in range(60)], True),
        ("user_id", [i // 2 for i in range(60)], True),
        ("Unnamed: 0", range(0, 120, 2), True),
        ("Full name", [f"X{i}" for i in range(60)], True),
        ("region_id", [i % 3 for i in range(60)], False),
        ("paid", range(60), False),
        ("index", np.linspace(0, 1, 60), False),
    ],
)
def test_identifiers_label_rows(people, name, values, is_label):
    encoded = encode(people.assign(**{name: values}))
    assert (name not in encoded.columns) == is_label
    assert list(encoded.labels) == list(values if is_label else range(60))


def test_arrow_types_read_as_numpy_ones(people):
    pytest.importorskip("pyarrow")
    people.loc[3, "joined"] = None
    people["humidity"] = np.linspace(0, 1, 60)
    arrow = people.convert_dtypes(dtype_backend="pyarrow")
    for frame in (arrow, arrow.astype({"joined": "date32[pyarrow]"})):
        np.testing.assert_allclose(encode(frame).reference, encode(people).reference)


def test_labels_prefer_an_index_then_an_id_and_survive_gaps(people):
    people = people.assign(name=[f"P {i}" for i in range(60)], pid=[np.nan, 7, *range(7, 65)])
    encoded = encode(people)
    assert list(encoded.labels[:4]) == ["#0", 7, 7, 8]
    assert "pid repeats in 1 row" in " ".join(encoded.decisions)
    assert list(encode(people.iloc[5:]).labels) == list(range(5, 60))
    assert "pid" in encode(people, ids=["name"]).columns


def test_candidates_are_matched_by_name(people):
    candidates = people.iloc[:5]
    expected = rank_canaries(people, candidates)
    shuffled = rank_canaries(people.assign(id=range(60)), candidates.iloc[:, ::-1].assign(extra=1))
    pd.testing.assert_frame_equal(shuffled, expected)
    assert "reference lacks them: extra" in said(shuffled)
    for one in (people.loc[2], people.loc[2].tolist(), people.loc[[2]].to_numpy()):
        distance = rank_canaries(people, one)["mahalanobis"].item()
        assert distance == pytest.approx(expected["mahalanobis"][2])
    with pytest.raises(InputError, match=r"lack .* pay"):
        rank_canaries(people, candidates.drop(columns="pay"))
    for column, values in [("pay", "high"), ("joined", 5)]:
        with pytest.raises(InputError, match=column):
            rank_canaries(people, candidates.assign(**{column: values}))


@pytest.mark.parametrize("column", ["town", "smokes"])
def test_an_unseen_category_exposes_its_candidate(people, column):
    candidates = people.iloc[:5].copy()
    candidates.loc[3, column] = "unheard of"
    ranking = rank_canaries(people, candidates)
    assert ranking["perfectly_exposed"].tolist() == [True] + [False] * 4
    assert (ranking.index[0], ranking["top_columns"].iloc[0]) == (3, column)
    others = rank_canaries(people, candidates.drop(index=3))
    np.testing.assert_allclose(ranking["mahalanobis"][1:], others["mahalanobis"])


def test_a_filled_cell_comes_from_the_reference_and_exposes_nobody():
    reference = pd.DataFrame({"x": [1.0, 2, 9, 4], "constant": [0.1, 0.1, np.nan, 0.1]})
    encoded = encode(reference, pd.DataFrame({"x": [np.nan, 100], "constant": [None, None]}))
    assert encoded.candidates.tolist() == [[3, 0.1], [100, 0.1]]
    assert not rank_canaries(reference)["perfectly_exposed"].any()


def test_numbers_pass_through_uncopied(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((20, 5), dtype=np.float32))
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    for table in (mapped, pd.DataFrame(mapped, copy=False)):
        assert np.shares_memory(encode(table).reference, mapped)
    labelled = pd.DataFrame(mapped[:2], index=["p", "q"], columns=list("abcde"))
    assert set(rank_canaries(mapped, labelled).index) == {"p", "q"}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1, np.inf, 3]}, "'x' is infinite in row #1"),
        ({"x": ["1 kg", "2 kg", "3 lb"]}, "row 2 of the reference has '3 lb'"),
        ({"x": [[1], [2], [3]]}, "nested"),
        ({"x": [1j, 2, 3]}, "real numbers"),
        ({"x": [np.nan] * 3}, "Every cell"),
        ({"x": []}, "empty"),
        ({"id": [1, 2, 3]}, "only identifiers"),
        ({"comment": [f"said {i}" for i in range(30)]}, "nearly one for each row"),
        ({"x": [f"c{i // 3}" for i in range(3003)]}, "1,001 different values"),
    ],
)
def test_unusable_frames_get_their_cause(columns, message):
    with pytest.raises(InputError, match=message):
        rank_canaries(pd.DataFrame(columns))


def test_too_many_indicators_are_refused(people, monkeypatch):
    monkeypatch.setattr(_features, "MOST_INDICATORS", 3)
    with pytest.raises(InputError, match=r"4 features.*town \(3\)"):
        rank_canaries(people)


@pytest.mark.parametrize("name", ["diagnosis", "ssn", "Phone number", "e-mail", "national_id", 5])
def test_only_an_id_or_a_name_is_a_label_and_what_is_left_out_is_named(people, name):
    people[name] = [f"secret {i}" for i in range(60)]
    ranking = rank_canaries(people)
    assert "secret" not in ranking.to_csv() + said(ranking)
    assert re.search(rf"Left out[^:]*: (column )?{name}\.", said(ranking))
    assert list(encode(people, ids=[name]).labels) == list(people[name])


@pytest.mark.parametrize("options", [{}, {"by": "smokes"}, {"noise": 0.3}])
@pytest.mark.parametrize("rows", [12, 60])
def test_indicators_formed_in_chunks_give_the_same_ranking(people, monkeypatch, options, rows):
    people.loc[3, "town"] = "Lima"
    table, others = people.iloc[:rows], people.iloc[:5].assign(town=["Oslo"] * 4 + ["Nice"])

    def results():
        ranked = [rank_canaries(table, **options), rank_canaries(people, others, **options)]
        return [*ranked, calibrate_noise(table, advantage=0.2).to_frame()]

    whole, matrix = results(), encode(table).reference
    monkeypatch.setattr(_features, "_MOST_DENSE_CELLS", 0)
    chunked = encode(table, sparse=True).reference
    assert isinstance(chunked, OneHotMatrix)
    np.testing.assert_array_equal([chunked.min(0), chunked.max(0)], [matrix.min(0), matrix.max(0)])
    for found, expected in zip(results(), whole, strict=True):
        pd.testing.assert_frame_equal(found, expected)
