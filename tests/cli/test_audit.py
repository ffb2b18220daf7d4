import numpy as np
import pandas as pd
import pytest

from mia_audit._tables.read._source import Reading
from mia_audit.cli._datasets import base_table, pair_of

CODE = """
import numpy as np

def correct(data, rng):
    return np.clip(np.nan_to_num(data), 0, 1).sum() + rng.laplace()

def broken(data, rng):
    print("chatter")
    return np.clip(np.nan_to_num(data), 0, 1).sum() + rng.laplace(scale=0.2)

def per_page(table, rng):
    return table["spend"][table["page"] == "a"].clip(0, 5).sum() + rng.laplace(scale=5)

def crashes(data):
    raise SystemExit(1)

def same(output):
    return output
"""
OPTIONS = "--epsilon 1 --seed 0 --score m.py:same --json"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.py").write_text(CODE)
    (tmp_path / "a.csv").write_text("x\n0.5\n\n0\n")
    (tmp_path / "visits.csv").write_text("user_id,page,spend\n1,a,2.5\n1,b,1\n2,a,4\n")
    (tmp_path / "b.csv").write_text("x\n0.5\n\n1\n")


def sides(a, b, as_frames=False):
    for name, content in (("a.csv", a), ("b.csv", b)):
        with open(name, "w") as file:
            file.write(content)
    return pair_of(("a.csv", "b.csv"), Reading(), as_frames)


@pytest.mark.parametrize(
    ("words", "status", "verdict"),
    [
        ("correct --pair a.csv b.csv --rounds 1000", 0, "not refuted"),
        ("broken --pair a.csv b.csv --rounds 1000", 1, "violated"),
        ("broken --pair [0,0] [0,1] --rounds 1000", 1, "violated"),
        ("broken --pair a.csv b.csv --rounds 8", 3, "inconclusive"),
        ("broken --data a.csv --bounds 0 1 --relation replace --rounds 3000", 1, "violated"),
        (
            "broken --data a.csv --search --bounds 0 1 --relation replace --rounds 1500",
            1,
            "violated",
        ),
    ],
)
def test_the_status_follows_the_verdict(cli, words, status, verdict):
    run = cli(f"audit m.py:{words} {OPTIONS}")
    assert (run.status, run.json["verdict"]) == (status, verdict)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("crashes --pair a.csv b.csv", "SystemExit"),
        ("absent --pair a.csv b.csv", "It defines: correct"),
        ("correct --pair a.csv a.csv", "identical"),
        ("correct --pair a.csv typo.csv", "no file 'typo.csv'"),
        ("correct --pair [0,0] [1,1]", "not neighbours"),
        ("correct --pair a.csv b.csv --relation add-remove", "'replace' neighbours"),
        ("correct --data a.csv", "--relation"),
        ("correct --data a.csv --relation replace --user x", "need --search"),
        ("correct --data visits.csv --relation replace --search", "column 'spend' has no bounds"),
        ("correct --data visits.csv --relation replace --search --user who", "'user_id'"),
        ("correct --data a.csv --relation replace --search --column-bounds x=1", "COLUMN=LOW:HIGH"),
        ("correct --pair a.csv b.csv --report m.py", "already uses"),
    ],
)
def test_errors_exit_with_2(cli, words, message):
    run = cli(f"audit m.py:{words} {OPTIONS}")
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_the_terminal_and_the_report_say_what_the_mechanism_got(cli, tmp_path):
    run = cli("audit m.py:broken --pair a.csv b.csv --epsilon 1 --rounds 1000 --report r.html")
    for text in (run.out, (tmp_path / "r.html").read_text(encoding="utf-8")):
        assert "Violated" in text
        assert "float64 array of shape (3,)" in text
        assert "2 missing cells" in text


def test_a_search_finds_the_person_and_writes_code_for_the_pair(cli, tmp_path):
    run = cli(
        "audit m.py:per_page --data visits.csv --search --user user_id --relation add-remove "
        "--column-bounds spend=0:5 --inside --epsilon 1 --seed 0 --stop-early --witness w.py --json"
    )
    assert (run.status, run.json["user"]) == (1, "user_id")
    assert "a person with 20 rows" in run.json["witness"]["difference"]
    exec((tmp_path / "w.py").read_text(), names := {})
    assert len(names["pair"].with_target) == 23


def test_text_tables_arrive_unencoded_and_alike():
    (a, b), _ = sides("id,t,n\n1,x,1\n2,,2\n", "id,t,n\n1,x,1\n2,y,2.5\n")
    assert a.dtypes.equals(b.dtypes)
    assert b.to_dict("list") == {"id": [1, 2], "t": ["x", "y"], "n": [1, 2.5]}


def test_a_saved_index_is_not_data():
    (a, _), decisions = sides(",x\n0,5\n1,6\n", ",x\n0,5\n1,7\n")
    assert a.tolist() == [5, 6]
    assert "saved index" in " ".join(decisions)


def test_integers_too_large_for_floats_stay_exact():
    (a, b), _ = sides(f"{2**53}\n", f"{2**53 + 1}\n")
    assert b.iloc[0, 0] - a.iloc[0, 0] == 1
    assert pair_of((f"[{2**53}]", f"[{2**53 + 1}]"), Reading(), False)[0][1] == [2**53 + 1]


def test_saved_arrays_keep_their_shape_and_share_a_type(tmp_path):
    np.save("a.npy", np.zeros((3, 2, 2), dtype=np.uint8))
    np.save("b.npy", np.zeros((4, 2, 2), dtype=np.int16))
    (a, b), _ = pair_of(("a.npy", "b.npy"), Reading(), False)
    assert (a.shape, a.dtype, b.dtype, type(a)) == ((3, 2, 2), np.int16, np.int16, np.ndarray)
    assert base_table(tmp_path / "a.npy", Reading(), False)[0].dtype == np.uint8
    assert isinstance(base_table(tmp_path / "a.csv", Reading(), True)[0], pd.DataFrame)
