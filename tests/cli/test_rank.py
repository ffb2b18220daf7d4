import csv

import numpy as np
import pandas as pd
import pytest

import mia_audit as mia
from mia_audit._leakage._ranking_report import ranking_plot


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
    "flags",
    [
        "--top 0",
        "--n 0",
        "--subsample 2",
        "--csv people.csv",
        "--csv no/such.csv",
        "--csv out.xlsx",
        "--by id,pay,town",
        "--calibrate 1",
        "--calibrate 0.1 --noise 1",
    ],
)
def test_bad_flags_are_errors_and_spare_the_table(cli, people, flags):
    run = cli(f"rank people.csv --json {flags}")
    assert (run.status, run.out) == (2, "")
    assert "Traceback" not in run.err
    assert len(pd.read_csv("people.csv", sep=";")["pay"]) == 40


def test_by_crosses_columns_and_repeats_for_margins(cli, people):
    people["adult"] = np.arange(40) % 4 > 0
    people.to_csv("people.csv", index=False)
    for flags, releases in (
        ("--by TOWN", ["town"]),
        ("--by adult", ["adult"]),
        ("--by town,adult", [["town", "adult"]]),
        ("--by town --by adult", ["town", "adult"]),
    ):
        found, expected = (
            cli(f"rank people.csv --json {flags}").json,
            mia.rank_canaries(people, releases=releases),
        )
        assert [row["row"] for row in found] == list(expected.index)
        assert [row["leverage"] for row in found] == pytest.approx(list(expected["leverage"]))
        assert [row["through"] for row in found] == list(expected["through"])
    run = cli("rank people.csv --by town --report out.html")
    assert "3 means of 40 records, by town" in run.out
    assert "Oslo" not in run.out
    assert "'twon' names no column" in cli("rank people.csv --by twon").err


def test_calibrate_gives_the_noise_and_its_price(cli, people, tmp_path):
    found = cli("rank people.csv --by town --calibrate 0.2 --json").json
    noise = mia.calibrate_noise(people, advantage=0.2, by="town")
    assert found["noise"] == [{"column": "pay", "noise": pytest.approx(noise["pay"])}]
    assert max(row["advantage"] for row in found["rows"]) == pytest.approx(0.2, abs=0.002)
    assert found["rows_near_limit"] == 1
    smallest = people["town"].value_counts().min()
    mu = np.ptp(people["pay"]) / smallest / (noise["pay"] / np.sqrt(smallest))
    assert found["epsilon"] == pytest.approx(mia.theory.epsilon(mu**2))
    assert found["error_factor"] == pytest.approx(np.hypot(1, found["multiple"]))
    cli("rank people.csv --calibrate 0.2 --report out.html")
    assert "no guarantee of differential" in (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "No noise is needed" in cli("rank people.csv --calibrate 0.99 --n 5000").out


def test_the_most_exposed_row_has_the_highest_advantage(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "rare": np.arange(300) < 2})
    frame.loc[50, "x"] = 19
    frame.to_csv("t.csv", index=False)
    rows = cli("rank t.csv --n 100 --json").json
    worst = max(rows, key=lambda row: row["advantage"])["row"]
    assert rows[0]["row"] == 50 != worst
    assert f"Row {worst} is the most exposed" in cli("rank t.csv --n 100 --top 1").out
    assert cli("leakage t.csv --n 100 --rounds 100 --json").json["row"] == worst


@pytest.mark.parametrize("command", ["rank t.csv", "leakage t.csv --n 9 --rounds 100"])
def test_no_cell_outside_an_id_column_is_shown(cli, people, tmp_path, command):
    people["ssn"] = [f"000-00-{7000 + i}" for i in range(40)]
    people["diagnosis"] = [f"illness {i}" for i in range(40)]
    people["age"] = ["withheld", *range(39)]
    people.drop(columns="id").to_csv("t.csv", index=False)
    run = cli(f"{command} --report out.html")
    assert "Row 7 " in run.out or "row 7," in run.out
    for text in (run.out + run.err, (tmp_path / "out.html").read_text(encoding="utf-8")):
        assert not any(cell in text for cell in ("000-00", "illness", "withheld", "987.65"))
        assert all(name in text for name in (": ssn.", ": diagnosis."))


def test_a_label_that_the_font_lacks_is_plotted_as_its_position():
    labels = pd.Index(["Zoë", "张伟", "Ян", "李娜"])
    ranking = mia.rank_canaries(pd.DataFrame({"x": [1, 9, 2, 4]}, index=labels))
    ticks = ranking_plot(ranking, labels).axes[1].get_yticklabels()
    assert {tick.get_text() for tick in ticks} == {"Zoë", "#1", "Ян", "#3"}
