import numpy as np
import pandas as pd
import pytest

import mia_audit as mia

MEMBER = np.random.default_rng(0).integers(0, 2, 2000)
SCORES = 2 * MEMBER + np.random.default_rng(1).laplace(size=2000)  # epsilon = 2


def write(**columns):
    pd.DataFrame(columns).to_csv("s.csv", index=False)


def test_without_a_claim_there_is_a_bound_and_no_verdict(cli):
    write(score=SCORES, member=MEMBER)
    run, scores = cli("scores s.csv --delta 1e-5 --json"), mia.Scores(SCORES, MEMBER)
    assert (run.status, run.json["verdict"]) == (0, None)
    assert run.json["epsilon_lower"] == scores.epsilon_lower(1e-5)
    assert run.json["auc_low"] == scores.auc().low
    assert cli("scores s.csv --seed 3 --json").json["epsilon_lower"] == scores.epsilon_lower(seed=3)


@pytest.mark.parametrize(
    ("claim", "verdict", "status"),
    [
        ("--epsilon 1", "violated", 1),
        ("--epsilon 2", "not refuted", 0),
        ("--epsilon 9", "inconclusive", 3),
        ("--mu 0.5", "violated", 1),
        ("--rho 2", "not refuted", 0),
        ("--epsilon 0", "violated", 1),
        ("--epsilon 1 --one-run", "violated", 1),
        ("--epsilon 9 --one-run", "inconclusive", 3),
    ],
)
def test_verdicts(cli, claim, verdict, status):
    write(score=SCORES, member=MEMBER)
    run = cli(f"scores s.csv {claim} --json")
    assert (run.status, run.json["verdict"]) == (status, verdict)
    assert run.json["violated"] == (status == 1)
    assert f"\n{verdict.capitalize()}: " in cli(f"scores s.csv {claim}").out


def test_one_run_has_its_own_bound_and_no_intervals(cli, tmp_path):
    write(score=SCORES, member=MEMBER)
    result = cli("scores s.csv --one-run --json --report r.html").json
    assert result["epsilon_lower"] == mia.stats.OneRun(SCORES, MEMBER).epsilon_lower()
    assert "auc_low" not in result
    assert "own fair coin" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("flags", ["", "--epsilon 1", "--epsilon 1 --one-run"])
def test_reversed_scores_do_not_read_like_a_pass(cli, flags):
    write(loss=-SCORES, member=MEMBER)
    run = cli(f"scores s.csv {flags}")
    assert run.status == 3
    assert "Inconclusive: the scores look reversed" in run.out
    assert cli(f"scores s.csv {flags} --reverse --json").json["epsilon_lower"] > 1


def test_a_reversed_tail_is_noticed_though_the_auc_is_even(cli):
    scores = np.random.default_rng(2).normal(size=2000) + 0.1 * MEMBER
    scores[np.flatnonzero(MEMBER)[:60]] = -9
    write(score=scores, member=MEMBER)
    result = cli("scores s.csv --epsilon 1 --json").json
    assert result["auc_high"] > 0.5
    assert result["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    "marks",
    [("FALSE", "True"), ("no", "Yes"), ("out", "in"), (0.0, 1.0), (-1, 1), ("test", "train")],
)
def test_membership_in_any_words_and_columns_of_any_name(cli, marks):
    write(id=range(2000), b=np.array(marks)[MEMBER], a=SCORES)
    bound = cli("scores s.csv --json").json["epsilon_lower"]
    assert bound == mia.Scores(SCORES, MEMBER).epsilon_lower()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"score": [1, np.nan, 2], "member": [1, 0, 1]}, "NaN score, the first in line 3"),
        ({"score": [1, 3, 2], "member": [1, None, 0]}, "line 3 is missing"),
        ({"score": [1, 3, 2], "member": [1, 0, 2]}, "line 4 has '2'"),
        ({"score": [1, 3, 2], "member": [1, 1, 1]}, "one class"),
        ({"score": list("abc"), "member": [1, 0, 1]}, "does not hold numbers"),
        ({"a": [1, 3, 2], "b": [4, 5, 6], "member": [1, 0, 1]}, "--score-column"),
        ({"score": [1, 3, 2], "member": [1, 0, -1]}, "line 4 has '-1'"),
        ({"score": [1, "failed", 2], "member": [1, 0, 1]}, "NaN score, the first in line 3"),
        ({"score": [1, 3, 2], "membership_pred": [0, 1, 0], "label": [1, 0, 1]}, "Several"),
        ({"score": [1, 3, 2], "member": [0, 1, 1], "truth": [1, 0, 1]}, "member, truth"),
        ({"score": [1, 3, 2], "predicted": [0, 1, 1]}, "sounds like a guess"),
        ({"in_score": [1, None, 2], "out_score": [1, 0, 1]}, "the first in line 3"),
        ({"guess": [0, 0, 1], "truth": [1, 0, 1]}, "--member-column"),
    ],
)
def test_bad_scores_give_no_number(cli, columns, message):
    write(**columns)
    run = cli("scores s.csv --json")
    assert (run.status, run.out) == (2, "")
    assert message in run.err


def test_columns_can_be_named(cli):
    write(a=-SCORES, b=SCORES, c=1 - MEMBER, d=MEMBER)
    assert cli("scores s.csv --score-column b --member-column d --epsilon 1").status == 1


@pytest.mark.parametrize(
    "columns",
    [
        {"membership_score": SCORES, "label": MEMBER},
        {"score": SCORES, "member": MEMBER, "label": MEMBER[::-1]},
        {"score": SCORES, "member": MEMBER, "day": "01/02/2024", "size": ["1 kg", "2 lb"] * 1000},
    ],
)
def test_other_columns_neither_mislead_nor_are_parsed(cli, columns):
    write(**columns)
    bound = cli("scores s.csv --json").json["epsilon_lower"]
    assert bound == mia.Scores(SCORES, MEMBER).epsilon_lower()


@pytest.mark.parametrize(
    ("inside", "outside", "flags"),
    [
        ("in_scores", "out_scores", ""),
        ("member_score", "non_member_score", ""),
        ("a", "b", "--score-column a,b"),
    ],
)
def test_a_column_for_each_class(cli, inside, outside, flags):
    write(**{outside: pd.Series(SCORES[MEMBER == 0]), inside: pd.Series(SCORES[MEMBER == 1])})
    result = cli(f"scores s.csv --json {flags}").json
    assert result["auc"] == pytest.approx(float(mia.Scores(SCORES, MEMBER).auc()))
    assert result["rounds"] == 2000
