import csv

import numpy as np
import pandas as pd
import pytest

import mia_audit as mia


@pytest.fixture
def people(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": range(100, 140),
            "pay": rng.normal(size=40).round(2),
            "town": rng.choice(["Bern", "Oslo", "Rome"], 40),
        }
    )
    frame.loc[7, "pay"] = 987.65
    frame.to_csv(tmp_path / "people.csv", sep=";", decimal=",", index=False)
    return frame


def test_json_is_the_ranking_of_the_same_frame(cli, people):
    run = cli("rank people.csv --n 20 --json")
    expected = mia.rank_canaries(people, n=20)
    assert run.status == 0
    assert [row["row"] for row in run.json] == list(expected.index)
    assert list(run.json[0]) == ["row", *expected.columns]
    assert [row["advantage"] for row in run.json] == pytest.approx(list(expected["advantage"]))
    assert "decimal comma" in run.err
    assert len(cli("rank people.csv --top 3 --json").json) == 3


def test_output_names_rows_and_shows_no_cells(cli, people, tmp_path):
    run = cli("rank people.csv --csv out.csv --report out.html")
    assert "Row 107 is the most exposed" in run.out
    assert "semicolons" in run.out
    assert len(pd.read_csv("out.csv")) == 40
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "semicolons" in page
    for text in (run.out, (tmp_path / "out.csv").read_text(), page.replace("base64", "\0")[-3000:]):
        assert "987.65" not in text
        assert "Oslo" not in text


def test_the_label_can_be_chosen(cli, people):
    assert cli("rank people.csv --id none --json").json[0]["row"] == 7
    assert cli("rank people.csv --id PAY --ignore id --json").json[0]["row"] in set(people["pay"])
    assert "The columns are: id, pay, town" in cli("rank people.csv --id who").err


def test_users_text_stays_text(cli, tmp_path):
    labels = ["=1+1", "+x", "-x", "@x", "a;=b", "[red]x[/] :smile:", "<b>x</b>", r"$\x$", "\x1b[2J"]
    frame = pd.DataFrame({"name": labels, "=cmd": np.arange(9.0) ** 2})
    frame.to_csv("odd.csv", index=False)
    run = cli("rank odd.csv --csv out.csv --report out.html")
    assert run.status == 0
    assert "[red]x[/] :smile:" in run.out
    assert "\x1b" not in run.out
    assert "<b>" not in (tmp_path / "out.html").read_text(encoding="utf-8")
    with open("out.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {"'=1+1", "'+x", "'-x", "'@x", "a;'=b"} <= {row["row"] for row in rows}
    assert rows[0]["top_columns"] == "'=cmd"
    assert {row["row"] for row in cli("rank odd.csv --json").json} == set(labels)


@pytest.mark.parametrize(
    "flags", ["--top 0", "--n 0", "--subsample 2", "--csv people.csv", "--csv no/such.csv"]
)
def test_bad_flags_are_errors_and_spare_the_table(cli, people, flags):
    run = cli(f"rank people.csv --json {flags}")
    assert (run.status, run.out) == (2, "")
    assert "Traceback" not in run.err
    assert len(pd.read_csv("people.csv", sep=";")["pay"]) == 40
