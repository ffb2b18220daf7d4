"""The table reader: each ordinary way of saving a table, and each refusal."""

import gzip
import pickle
import sys

import numpy as np
import pandas as pd
import pytest

from mia_audit._tables.read import _source
from mia_audit._tables.read._reader import read_pair, read_table
from mia_audit._tables.read._source import Reading
from mia_audit.errors import InputError, MissingExtraError

CLEAN = "city,age,pay\nOslo,34,1200.5\nZürich,51,-310.25\nOslo,29,18000\n"
ROWS = [["Oslo", 34, 1200.5], ["Zürich", 51, -310.25], ["Oslo", 29, 18000]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", verbatim=False, **flags):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, Reading(**flags), verbatim=verbatim)

    return read


def cells(table):
    frame = table.frame
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def said(table):
    return " ".join(table.decisions)


SAVED = {
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "spaces": CLEAN.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "fence": f"```csv\n{CLEAN}```\n",
    "Markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.replace("\n", "\n-,-,-\n", 1).split()
    ),
    "title": "Staff, 2024\n\n" + CLEAN,
    "padded title": "Staff,,\n,,\n" + CLEAN,
    "details": "Exported,2024-01-01\nRows,3\n\n" + CLEAN,
    "comments": "# a, b, c\n# d\n" + CLEAN,
    "NumPy header": "# " + CLEAN,
    "groups": "Who,,What\n" + CLEAN,
    "units": CLEAN.replace("pay\n", "pay\n,years,EUR\n"),
    "dashes for units": CLEAN.replace("pay\n", "pay\n,-,(EUR)\n"),
    "totals and note": CLEAN + "Total,114,18890.25\n\nSource: payroll\n",
    "empty rows": CLEAN.replace("\nOslo,29", "\n\n,,\n  \nOslo,29") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("pay,", "pay"),
    "totals first": CLEAN.replace("pay\n", "pay\nTotal,114,18890.25\n"),
    "header again": CLEAN.replace("Oslo,29", "city,age,pay\nOslo,29"),
    "questions": CLEAN.replace("pay\n", 'pay\nWhere?,How old?,"Paid,\nin EUR?"\n{a},{b},{c}\n'),
    "Windows-1252": CLEAN.encode("cp1252"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "NUL padding": CLEAN.replace("Zürich", "Zürich\0"),
    "JSON Lines": pd.DataFrame(ROWS, columns=["city", "age", "pay"]).to_json(
        orient="records", lines=True
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_ordinary_ways_of_saving_give_the_clean_table(read, way):
    table = read(SAVED[way])
    assert list(table.frame.columns) == ["city", "age", "pay"]
    assert cells(table) == ROWS


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1\u202f234,5", "1'000"], [1234.5, 1000]),
        (["12,34,567", "1"], [1234567, 1]),
        (["(5.5)", "7-", "−3", "１２"], [-5.5, -7, -3, 12]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12,5 %", "0"], [0.125, 0]),
        (["'1'", "'2.5", '="007"'], [1, 2.5, 7]),
        (["3 kg", "4.5 kg"], [3, 4.5]),
        (["1e+05", "1,5E-2"], [1e5, 0.015]),
        (["1", "N/A", "#DIV/0!", "?", "-inf"], [1, None, None, None, -np.inf]),
        (["TRUE", "false", "NA"], [1, 0, None]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1.2.3", "1.2.10"], ["1.2.3", "1.2.10"]),
        (["10²", "2³"], ["10²", "2³"]),
        (["1_000", "2_000"], ["1_000", "2_000"]),
        (["NA", "EU", "None"], ["NA", "EU", "None"]),
    ],
)
def test_spellings_of_cells(read, written, values):
    table = read("x;y\n" + "".join(f"{cell};1\n" for cell in written))
    assert [row[0] for row in cells(table)] == values


@pytest.mark.parametrize(
    "written",
    [
        "2024-01-31T15:30:00",
        "2024-01-31 16:30:00+01:00",
        "2024/1/31 15:30",
        "2024/01/31 4:30:00 PM GMT+1",
        "2024/01/31 9:00:00 PM GMT+5:30",
        "2024/01/31 3:30:00 PM EST",
        "31.01.2024 15:30",
        "1/31/24 3:30 PM",
        "31-Jan-2024 15:30",
        "Wednesday, January 31st, 2024 3:30 pm",
    ],
)
def test_spellings_of_dates(read, written):
    assert cells(read(f"x;y\n{written};1\n;2\n"))[0][0] == pd.Timestamp("2024-01-31 15:30")


def test_short_years_stay_in_order_and_far_dates_fit(read):
    frame = read("born,end\n31/12/49,9999-12-31\n01/02/01,0001-01-01\n01/02/75,2000-01-01\n").frame
    assert frame["born"].dt.year.tolist() == [1949, 2001, 1975]
    assert frame["end"].dt.year.tolist() == [9999, 1, 2000]


@pytest.mark.parametrize(
    ("content", "message", "flags", "first"),
    [
        ("a;b\n1.234;1\n950;2\n", "line 2 has '1.234'.*--decimal", {"decimal": ","}, 1234),
        (
            "a,b\n01/02/2024,1\n03/04/2024,2\n",
            "line 2 has '01/02/2024'.*--dates",
            {"dates": "day-first"},
            pd.Timestamp("2024-02-01"),
        ),
        ("a,b\n1,1\n2,1\n3+,1\n", None, {"text": ["A"]}, "1"),
        ("a,b\nx,1\n2,1\n3,1\n", None, {"missing": ["x"]}, None),
        ("a,b\n1 kg,7\n2 lb,1\n", "mixes units.*--text", {"ignore": ["a"]}, 7),
        ("1.5\n", None, {"header": 0}, 1.5),
    ],
)
def test_ambiguity_is_refused_and_a_flag_settles_it(read, content, message, flags, first):
    if message:
        with pytest.raises(InputError, match=message):
            read(content)
    assert cells(read(content, **flags))[0][0] == first


def test_other_columns_settle_an_ambiguous_one(read):
    table = read("a;b;c;d\n1.234;0,5;01/02/2024;1/13/2024\n950;1;03/04/2024;1/1/2024\n")
    assert cells(table)[0][:3] == [1234, 0.5, pd.Timestamp("2024-01-02")]
    assert "1.234 read as 1234" in said(table)
    assert "month-first" in said(table)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4\n5\n", "Line 4 has 1 cell where the table has 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "Line 2 cannot be split"),
        ("a;b\n1,5;1\n2.5;1\n", "mixes decimal marks"),
        ("a,b\n13/01/2024,1\n01/13/2024,1\n", "mixes orders"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "Line 2 cannot be split"),
        ('"a,b\n1,2\n', "Line 1 cannot be split"),
        ('a,b,c\n1,"x\ny",2\n3,z,4\n5,w\n6,v,7\n', "Line 5 has 2 cells"),
        ("a,b\n70kg,1\n150lbs,1\n", "mixes units"),
        ("a,b\n1 kg,01/02/2024\n2 lb,03/04/2024\n", "(?s)'a' mixes units.*'b'.*--dates"),
        ("a,b\n$1,1\n€2,1\n", "mixes units"),
        ("a,b\n5%,1\n0.05,1\n", "mixes units"),
        ('{"a": 1}\n{"a": 2\n', "Line 2 is not JSON"),
        ('{"a": 1}\n[1]\n', "line 2 is a list"),
        ('{"a": [1]}\n{"a": [2]}\n', "nested"),
        ('{"a": "\\ud800"}\n', "surrogates"),
        (pickle.dumps([1, 2]), "never loaded"),
        (b"\xd0\xcf\x11\xe0 old", r"\.xls"),
        (b"PK\x03\x04 cut short", "not a valid"),
        (b"\x93NUMPY\x01", "not a valid"),
        (gzip.compress(CLEAN.encode())[:-9], "ended before"),
        (bytes(range(256)) * 8, "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_bad_files_get_their_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("1,2.5\n3,4\n", [0, 1], 2),
        ("NaN\n1\n2\n", [0], 3),
        ("0\n1\n1\n", [0], 3),
        ("0,1\n1,0\n1,1\n", [0, 1], 3),
        ("0,1\n0.5,0.25\n", ["0", "1"], 1),
        (",0\n0,5\n1,6\n", ["Unnamed: 0", "0"], 2),
        ("who,2019,2020\nx,1,2\ny,3,4\n", ["who", "2019", "2020"], 2),
        ("a,b\n1,5,6\n2,7,8\n3,9,9\n", ["Unnamed: 0", "a", "b"], 3),
        ("x,1\ny,2\n", [0, 1], 2),
        ("Staff, 2024\n\n1,2,3\n4,5,6\n7,8,9\n", [0, 1, 2], 3),
        ("yes\nno\nno\n", [0], 3),
        ("pet,town\ncat,Oslo\ncat,Bern\n", ["pet", "town"], 2),
        ("value\n1,5\n2,25\n", ["value"], 2),
        ("Report\n\nvalue\n1\n2\n", ["value"], 2),
        ("Exported,today\n\nscore,member\n0.5,1\n0.2,0\n", ["score", "member"], 2),
        ("a,a,b\n1,2,3\n", ["a", "a.1", "b"], 1),
        ("1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n", [0, 1], 2),
        ("kind,x\nTotal,1\n" + "Part,2\n" * 50 + "Total,3\n", ["kind", "x"], 52),
        ("mark,x\nGood,1\nPoor,2\nAverage,3\n", ["mark", "x"], 3),
    ],
)
def test_headers_and_records_are_told_apart(read, content, columns, rows):
    table = read(content)
    assert (list(table.frame.columns), len(table.frame)) == (columns, rows)
    assert ("No header" in said(table)) == (columns[0] == 0)


def test_flags_override_the_layout_and_the_encoding(read):
    table = read(
        "1~2\nгород~n\nМосква~5\n".encode("cp1251"), separator="~", header=2, encoding="cp1251"
    )
    assert table.frame.to_dict("records") == [{"город": "Москва", "n": 5}]
    assert cells(read("1,5\n2,25\n", decimal=",")) == [[1.5], [2.25]]
    assert "--separator none" in said(read("1,5\n2,25\n"))
    for flags in ({"encoding": "rot13"}, {"separator": "ab"}, {"header": 9}, {"text": ["z"]}):
        with pytest.raises(InputError, match=f"--{next(iter(flags))}"):
            read(CLEAN, **flags)


def test_long_files_keep_every_row_and_cite_the_right_line(read):
    body = "".join(f"{i},{i / 4}\n" + "\n" * (i % 1000 == 0) for i in range(70_000))
    assert read("a,b\n" + body).frame["a"].tolist() == list(range(70_000))
    with pytest.raises(InputError, match="line 70072 has 'x'"):
        read("a,b\n" + body + "x,1\n", verbatim=True)


def test_verbatim_keeps_text_dates_and_empty_records(read):
    table = read("d,t,x\n01/02/2024,NA,1\n,,\n03/04/2024,b ,2\n", verbatim=True)
    assert cells(table) == [["01/02/2024", "NA", 1], [None] * 3, ["03/04/2024", "b ", 2]]
    assert cells(read('{"d": "01/02/2024", "x": "n/a"}', verbatim=True)) == [["01/02/2024", "n/a"]]
    assert cells(read('x\n1\n\nNaN\n""\n', verbatim=True)) == [[1], [None], [None], [None]]


def test_a_pair_shares_its_types_and_decisions(tmp_path):
    def pair(a, b):
        paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
        for path, content in zip(paths, (a, b), strict=True):
            path.write_text(content)
        return read_pair(paths, Reading())

    a, b = pair("n;x\n1;1.000\n2;2\n", "X;N\n1.000;1\n2,5;\n")
    assert a.frame.dtypes.equals(b.frame.dtypes)
    assert (cells(a), cells(b)) == ([[1, 1000], [2, 2]], [[1, 1000], [None, 2.5]])
    assert [len(side.frame) for side in pair("x\n", "x\n1\n")] == [0, 1]
    assert cells(pair('{"x": 1}\n', "x\n2.5\n")[0]) == [[1]]
    with pytest.raises(InputError, match="--header 0"):
        pair("cat\ndog\ndog\n", "dog\ndog\ndog\n")
    for blank in ("1\n2\n\n", "\n1\n2\n"):
        with pytest.raises(InputError, match="may be a missing value"):
            pair("1\n2\n3\n", blank)
    with pytest.raises(InputError, match=r"line 3 of .*b\.csv has 'x'"):
        pair("v\n1\n2\n", "v\n1\nx\n")


def test_arrays(tmp_path):
    values = np.arange(12.0).reshape(3, 2, 2)
    np.save(tmp_path / "a.npy", values)
    table = read_table(tmp_path / "a.npy")
    assert isinstance(table.array, np.memmap)
    assert np.shares_memory(table.frame.to_numpy(), table.array)
    assert cells(table) == values.reshape(3, 4).tolist()

    np.savez(tmp_path / "a.npz", x=values[:, 0], y=[1, 0, 1])
    assert list(read_table(tmp_path / "a.npz").frame.columns) == ["x.0", "x.1", "y"]
    np.savez(tmp_path / "b.npz", train=values[0], test=values[1])
    with pytest.raises(InputError, match="--sheet"):
        read_table(tmp_path / "b.npz")
    assert cells(read_table(tmp_path / "b.npz", Reading(sheet="test"))) == values[1].tolist()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize(("save", "name"), [(np.save, "a.npy"), (np.savez, "a.npz")])
def test_nothing_is_unpickled(tmp_path, save, name):
    save(tmp_path / name, np.array([Trap(str(tmp_path / "sprung"))]))
    with pytest.raises(InputError, match="never loaded"):
        read_table(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_parquet_keeps_types_and_a_saved_index(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(ROWS, columns=["city", "age", "pay"], index=["p", "q", "r"])
    frame.to_parquet(tmp_path / "named wrongly.csv")
    table = read_table(tmp_path / "named wrongly.csv")
    assert (cells(table), list(table.frame.index)) == (ROWS, ["p", "q", "r"])


def test_workbooks(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in [[], [None, "Staff"], [None, "a", "b"], [None, 1.234, "5"], [None, 950, 6]]:
        sheet.append(row)
    book.save(path)
    table = read_table(path)
    assert table.frame.to_dict("list") == {"a": [1.234, 950], "b": [5, 6]}
    assert "'Data'" in said(table)
    with pytest.raises(InputError, match="It has: Sheet, Data"):
        read_table(path, Reading(sheet="Other"))
    sheet["B5"] = "=1+1"
    book.save(path)
    with pytest.raises(InputError, match="B5 is a formula with no saved value"):
        read_table(path)


def test_a_missing_extra_says_how_to_install_it(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(MissingExtraError, match=r"mia-audit\[files\]"):
        read(b"PAR1\x15\x00")


def test_size_limits(tmp_path, read, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(_source.MOST_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1 GB"):
        read_table(tmp_path / "huge.csv")
    monkeypatch.setattr(_source, "MOST_CELLS", 10)
    with pytest.raises(InputError, match="12 cells, and the limit is 10"):
        read(CLEAN)
