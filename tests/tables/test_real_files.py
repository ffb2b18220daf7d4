"""Files as surveys, registries and statistics offices export them."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mia_audit import rank_canaries
from mia_audit._tables.read._reader import read_pair, read_table
from mia_audit._tables.read._source import Reading
from mia_audit.errors import InputError

AGES = [20 + 7 * i % 53 for i in range(40)]


@pytest.fixture
def save(tmp_path):
    def save(*lines, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes("\n".join([*lines, ""]).encode(encoding))
        return tmp_path / name

    return save


def said(table):
    return " ".join(table.decisions)


def with_odd_ages(save, odd):
    return save("age,n", *(f"{age},1" for age in [*AGES[len(odd) :], *odd]))


@pytest.mark.parametrize("odd", [["Unknown"], ["<5", "22-23", "6 mo", "90+"], ["Refused"] * 12])
def test_a_few_odd_cells_are_missing_and_their_places_are_given(save, odd):
    table = read_table(path := with_odd_ages(save, odd))
    assert table.frame["age"].dropna().tolist() == AGES[len(odd) :]
    assert f"In age, {len(odd)} cell" in said(table)
    assert f"line {42 - len(odd)}" in said(table)
    assert odd[0] not in said(table)
    with pytest.raises(InputError, match=f"line {42 - len(odd)} has"):
        read_table(path, verbatim=True)


def test_a_column_with_many_odd_cells_is_text(save):
    odd = [f"A/{i}" for i in range(5)]
    for verbatim in (False, True):
        table = read_table(with_odd_ages(save, odd), verbatim=verbatim)
        assert table.frame["age"].tolist() == [*map(str, AGES[5:]), *odd]
        assert "Read as text" in said(table)


def test_a_passenger_list_is_ranked_without_its_ticket_codes(save):
    rows = (
        f'{i + 1},"Doe{i}, Mr. ""Al""",{"" if i % 5 == 0 else AGES[i % 40]},'
        f"{'PC ' * (i % 4 == 0)}{17000 + i * 3 // 4},{f'C{i}' * (i % 4 == 1)},{'SCQ'[i % 3]}"
        for i in range(120)
    )
    ranking = rank_canaries(read_table(save("PassengerId,Name,Age,Ticket,Cabin,Port", *rows)).frame)
    assert sorted(ranking.index) == list(range(1, 121))
    assert not ranking["perfectly_exposed"].any()
    assert "Ticket, Cabin." in " ".join(ranking.attrs["decisions"])


@pytest.mark.parametrize(
    ("above", "skipped"),
    [
        ([",Response,Response"], 1),
        ([",,Response"], 1),
        (["Respondent,How old are you?,Do you smoke?", '"{""a"":1}","{""a"":2}","{""a"":3}"'], 2),
        (["R99,Unknown,yes"], 0),
        (["R99,,"], 0),
        (["R99,44,seldom"], 0),
    ],
)
def test_headings_below_the_header_are_skipped_and_odd_records_are_not(save, above, skipped):
    rows = [f"R{i},{age},{['yes', 'no'][i % 2]}" for i, age in enumerate(AGES)]
    table = read_table(save("id,Q1,Q2", *above, *rows))
    assert list(table.frame.columns) == ["id", "Q1", "Q2"]
    assert len(table.frame) == 40 + len(above) - skipped
    assert ("Skipped" in said(table)) == bool(skipped)


def test_a_survey_of_words_only_loses_its_second_header(save):
    rows = [f"{['agree', 'disagree'][i % 2]},{['often', 'never'][i % 3 > 0]}" for i in range(20)]
    table = read_table(save("Q1,Q2", "Response,Response", *rows))
    assert (list(table.frame.columns), len(table.frame)) == (["Q1", "Q2"], 20)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("off", [0, 500])
def test_a_row_that_sums_the_others_is_skipped_whatever_it_is_called(save, first, off):
    rows = [f'Area {i},"{1000 * age:,}",{age}' for i, age in enumerate(AGES)]
    whole = f'Nation,"{1000 * sum(AGES):,}",{sum(AGES) + off}'
    table = read_table(save("area,people,schools", *([whole, *rows] if first else [*rows, whole])))
    assert len(table.frame) == 40 + bool(off)
    assert table.place(1) == f"line {4 if first and not off else 3}"


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Тверь"]),
        ("shift_jis", ["東京", "大阪"]),
        ("gbk", ["北京", "上海"]),
        ("cp949", ["서울", "부산"]),
        ("cp1252", ["5 € a day", "free"]),
        ("utf-8", ["\x1b[1mbold", "+AGE-"]),
    ],
)
def test_encodings(save, encoding, words):
    path = save("n,town", *(f"{i},{word}" for i, word in enumerate(words * 3)), encoding=encoding)
    table = read_table(path)
    assert table.frame["town"].tolist() == words * 3
    assert ("--encoding" in said(table)) == (encoding != "utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_neither_the_first_letters_nor_a_late_accent_mislead(save, encoding):
    path = save("BMI,town", *["22.5,Oslo"] * 30_000, "20.5,Zürich", encoding=encoding)
    assert read_table(path).frame["town"].iloc[-1] == "Zürich"


@pytest.mark.parametrize(
    ("name", "usual", "late", "value"),
    [("id", "5", "007", "007"), ("x", "5", "1.234,5", 1234.5), ("x", "0.5", "1,5", None)],
)
def test_a_cell_far_down_is_read_as_one_at_the_top(save, name, usual, late, value):
    path = save(f"n;{name}", *[f"1;{usual}"] * 300, f"1;{late}")
    if value is None:
        with pytest.raises(InputError, match="mixes decimal marks"):
            read_table(path)
    else:
        assert read_table(path).frame[name].iloc[-1] == value


def test_long_ids_with_a_gap_stay_apart_in_every_format(save, tmp_path):
    arrow = pytest.importorskip("pyarrow")
    columns = {"id": [None, *range(10**18, 10**18 + 39)], "age": AGES}
    rows = list(zip(*columns.values(), strict=True))
    pytest.importorskip("pyarrow.parquet").write_table(arrow.table(columns), tmp_path / "t.parquet")
    expected = rank_canaries(read_table(save("id,age", *(f"{i or ''},{a}" for i, a in rows))).frame)
    lines = save(*(json.dumps({"id": i, "age": age}) for i, age in rows), name="t.jsonl")
    assert expected.index.is_unique
    for path in (lines, tmp_path / "t.parquet"):
        pd.testing.assert_frame_equal(rank_canaries(read_table(path).frame), expected)
    assert (
        read_table(tmp_path / "t.csv", verbatim=True).frame["id"].tolist()[1:] == columns["id"][1:]
    )


def test_cells_follow_rfc_4180(save):
    long = "word, " * 30_000 + "\nend"
    assert read_table(save("n,text", f'1,"{long}"', "2,5'10\"")).frame["text"].tolist() == [
        long,
        "5'10\"",
    ]
    for top in (["n,t"], []):
        sides = [save(*top, "1,x", f"2,{t}", name=f"{len(t)}.csv") for t in (" abc", "abc")]
        assert [side.frame.iloc[1, 1] for side in read_pair(sides, Reading())] == [" abc", "abc"]
    spaced = read_table(save("n, t", '1, "a, b"', "2, c"), verbatim=True)
    assert spaced.frame["t"].tolist() == ["a, b", "c"]
    table = read_table(save("n§t", '1§"a§b"', "2§c"), Reading(separator="§"))
    assert table.frame["t"].tolist() == ["a§b", "c"]


def test_a_zip_archive(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.csv.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/t.csv", "a,b\n1,2\n")
        archive.writestr("__MACOSX/data/._t.csv", b"\0\5")
    assert read_table(path).frame.to_dict("list") == {"a": [1], "b": [2]}
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "About")
    with pytest.raises(InputError, match=r"notes\.txt.*--sheet"):
        read_table(path)
    assert len(read_table(path, Reading(sheet="data/t.csv")).frame) == 1


def test_an_old_workbook():
    pytest.importorskip("python_calamine")
    table = read_table(Path(__file__).with_name("staff.xls"))
    assert table.frame.to_dict("list") == {
        "note": ["two\nlines", 'a "b"; c'],
        "pay": [1.234, 950],
        "joined": list(np.array(["2024-01-02", "2024-03-04"], "datetime64[us]")),
    }
    assert table.place(1) == "row 5"


@pytest.mark.parametrize("years", [["2019", "2020"], ["2020 ", "2019 "]])
@pytest.mark.parametrize(
    "below",
    [
        ["____", "© The office"],
        ["", "Footnotes:", '1,"Final."'],
        ["Total,,9,9", *["A caveat."] * 50],
    ],
)
def test_a_statistics_office_table_with_years_and_notes(save, years, below):
    rows = [f"Area {i},A{i},{age},{age if i else '..'}" for i, age in enumerate(AGES)]
    table = read_table(save("Source,Office", "", ",".join(["Name", "Code", *years]), *rows, *below))
    assert list(table.frame.columns) == ["Name", "Code", *map(str.strip, years)]
    assert table.frame.iloc[:, 2].tolist() == AGES
    assert "Skipped as totals, notes" in said(table)


def test_a_last_record_that_was_cut_short_is_no_note(save):
    rows = [f"P{i},{age},1" for i, age in enumerate(AGES)]
    for last, verbatim in (("P40,33", False), ("P40", True)):
        with pytest.raises(InputError, match="Line 42 has"):
            read_table(save("name,age,n", *rows, last), verbatim=verbatim)


def test_options_below_a_question_name_its_columns_and_comments_are_left_out(save):
    rows = [
        f"{i},{age},{'Cat' * (i % 2)},{'Dog' * (i % 3 > 0)},{f'said {i}' if i % 3 else 'NA'}"
        for i, age in enumerate(AGES)
    ]
    table = read_table(save("id,Age,Pets?,,Comments", ",Open,Cat,Dog,Open", *rows))
    assert (list(table.frame.columns), len(table.frame)) == (
        ["id", "Age", "Pets?", "Dog", "Comments"],
        40,
    )
    assert "keeps it): Comments." in " ".join(rank_canaries(table.frame).attrs["decisions"])
