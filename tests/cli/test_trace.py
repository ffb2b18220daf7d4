from pathlib import Path

import pytest

import mia_audit as mia

CODE = """
def unbounded(visits, rng):
    return visits["spend"].clip(0, 5).sum() + rng.laplace(scale=5)

def bounded(visits, rng):
    return unbounded(visits.groupby("person").head(1), rng)

def hidden(values, rng):
    return values.sum() + float(rng.laplace())
"""
SEARCH = "--data visits.csv --search --user person --bounds 0 5 --inside --relation add-remove"


@pytest.fixture(autouse=True)
def files(cli):
    Path("release.py").write_text(CODE)
    Path("visits.csv").write_text("person,spend\nann,1.5\nann,4.5\nbob,2.5\n")


def test_a_flag_exits_1_and_names_its_line(cli):
    run = cli(
        f"trace release.py:unbounded {SEARCH} --epsilon 1 --rounds 60 --seed 0 --json "
        "--save r.mia --report r.html"
    )
    assert run.status == 1
    assert (run.json["verdict"], run.json["findings"][0]["line"]) == ("flagged", 3)
    assert "a person with" in run.err
    assert "release.py:3" in Path("r.html").read_text()
    assert mia.load("r.mia").flagged


def test_the_other_statuses(cli):
    assert cli(f"trace release.py:bounded {SEARCH} --epsilon 1 --rounds 60 --seed 0").status == 0
    assert cli("trace release.py:hidden --pair [0,0] [0,1] --mu 1 --seed 0").status == 3
    assert cli("trace release.py:hidden --epsilon 1").status == 2
