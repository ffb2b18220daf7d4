"""Whatever the table and however it is saved, it comes back whole or is refused in words."""

import csv
import datetime
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mia_audit._tables.encode import encode
from mia_audit._tables.encode._numbers import read_number
from mia_audit._tables.read._reader import read_pair, read_table
from mia_audit._tables.read._source import Reading
from mia_audit.errors import MiaAuditError

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)

FLOATS = st.floats(allow_nan=False, allow_infinity=False)
CELLS = {
    "whole": st.integers(-(10**12), 10**12),
    "real": FLOATS,
    "word": st.text('abé ,;|"\t\n', max_size=6).map(lambda inner: f"w{inner}z"),
    "flag": st.booleans(),
    "date": st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@st.composite
def tables(draw):
    """Columns by name. The first is whole, so that no row is empty."""
    rows = draw(st.integers(3, 8))
    kinds = ["whole", *draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=4))]
    cells = [CELLS[kind] | st.none() if j else CELLS[kind] for j, kind in enumerate(kinds)]
    return {
        f"{kind}{j}": draw(st.lists(cell, min_size=rows, max_size=rows))
        for j, (kind, cell) in enumerate(zip(kinds, cells, strict=True))
    }


def columns_of(table):
    def plain(cell):
        return None if pd.isna(cell) else cell.date() if isinstance(cell, pd.Timestamp) else cell

    return {name: [plain(cell) for cell in table.frame[name]] for name in table.frame.columns}


@quick
@given(
    tables(),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(".,"),
    st.sampled_from(["", "Title", "Padded title"]),
    st.sets(st.integers(0, 8)),
)
def test_delimited_text_round_trips(
    folder, columns, separator, end, encoding, quoting, mark, title, gaps
):
    def written(cell):
        return f"{cell:.17e}".replace(".", mark) if isinstance(cell, float) else cell

    text = io.StringIO(newline="")
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    if title:
        writer.writerows([[title] + [""] * (len(columns) - 1) * (title != "Title"), []])
    writer.writerow(columns)
    for i, row in enumerate(zip(*columns.values(), strict=True)):
        writer.writerows([[]] * (i in gaps) + [map(written, row)])
    (folder / "t.csv").write_bytes(text.getvalue().encode(encoding))
    assert columns_of(read_table(folder / "t.csv")) == columns


@quick
@given(tables())
def test_json_lines_round_trip(folder, columns):
    records = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    (folder / "t.jsonl").write_text("".join(json.dumps(r, default=str) + "\n" for r in records))
    assert columns_of(read_table(folder / "t.jsonl")) == columns


@quick
@given(st.integers(-(10**13), 10**13), st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]))
def test_grouped_numbers_have_one_reading(cents, marks):
    number = read_number(f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks)))
    assert {number.point, number.comma} == {cents / 100, None}


@quick
@given(
    st.lists(st.none() | FLOATS | st.integers(-3, 3), min_size=1, max_size=8),
    st.sampled_from(["", "value\n"]),
    st.sampled_from(["NaN", '""']),
)
def test_a_single_column_reaches_a_mechanism_whole(folder, values, header, missing):
    sides = values, [*values, 1]
    paths = [folder / "a.csv", folder / "b.csv"]
    for path, side in zip(paths, sides, strict=True):
        path.write_text(header + "".join(f"{missing if v is None else v}\n" for v in side))
    for table, side in zip(read_pair(paths, Reading()), sides, strict=True):
        np.testing.assert_array_equal(table.frame.iloc[:, 0], np.array(side, dtype=float))


PIECES = [
    *',,,;\t\n\n\n\r" 0112.-/:#e[]{}',
    "a",
    "id",
    "NA",
    "Total",
    "2024-01-02",
    "é",
    "\0",
    "inf",
]


@settings(quick, max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join).map(str.encode) | st.binary())
def test_any_bytes_give_finite_features_or_a_clear_error(folder, content):
    (folder / "t.csv").write_bytes(content)
    for verbatim in (False, True):
        try:
            table = read_table(folder / "t.csv", verbatim=verbatim)
            matrix = encode(table.frame).reference
        except MiaAuditError:
            continue
        assert len(matrix) == len(table.frame) > 0
        assert np.isfinite(matrix).all()
