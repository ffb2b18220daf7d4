import numpy as np
import pandas as pd
import pytest

import mia_audit as mia

COMMAND = "leakage t.csv --n 20 --rounds 400 --seed 1"


@pytest.fixture
def values(tmp_path):
    values = np.random.default_rng(0).normal(size=(60, 4))
    values[9] = 4
    pd.DataFrame(values, index=[f"p{i}" for i in range(60)]).to_csv(tmp_path / "t.csv")
    return values


@pytest.mark.filterwarnings("ignore::mia_audit.errors.AuditWarning")
def test_the_most_exposed_row_is_the_target_and_is_left_out(cli, values):
    run = cli(f"{COMMAND} --noise 0.5 --json --save r.mia")
    expected = mia.leakage_curves(
        np.delete(values, 9, 0), values[9], n=20, noise=0.5, rounds=400, seed=1
    )
    assert (run.status, run.json["row"]) == (0, "p9")
    assert run.json["leakage_score"] == pytest.approx(expected.leakage_score)
    assert run.json["epsilon_lower"] == pytest.approx(expected.epsilon_lower)
    assert mia.load("r.mia").seed == 1


def test_a_target_is_a_label_or_a_position(cli, values, tmp_path):
    assert cli(f"{COMMAND} --target #3 --json").json["row"] == "p3"
    assert "row p3" in cli(f"{COMMAND} --target p3 --report r.html").out
    assert "row p3" in (tmp_path / "r.html").read_text(encoding="utf-8")
    run = cli(f"{COMMAND} --target 3")
    assert run.status == 2
    assert "No row is labelled '3'" in run.err
    pd.DataFrame(values).assign(id=[0, *range(59)]).to_csv("t.csv", index=False)
    assert "#0, #1" in cli(f"{COMMAND} --target 0").err


def test_perfectly_exposed_rows_are_named_when_passed_over(cli, values):
    pd.DataFrame(values).assign(rare=np.arange(60) == 5).to_csv("t.csv", index=False)
    result = cli(f"{COMMAND} --json").json
    assert result["row"] == 9
    assert "perfectly exposed (5)" in result["notes"][0]
    assert cli(f"{COMMAND} --target 5 --json").json["empirical_advantage"] > 0.95


def test_a_sweep_prints_saves_and_reports(cli, values, tmp_path):
    run = cli(f"{COMMAND} --sweep --json --save r.mia --report r.html")
    assert (run.status, run.json["row"]) == (0, "p9")
    assert {row["over"] for row in run.json["table"]} == {"n", "noise", "subsample", "target"}
    assert len(mia.load("r.mia").table) == len(run.json["table"])
    assert "row p9" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_users_release_is_played(cli, values, tmp_path):
    (tmp_path / "mine.py").write_text("def clipped(data):\n    return data.clip(-1, 1).mean(0)\n")
    found = cli(f"{COMMAND} --mechanism mine.py:clipped --json").json
    assert found["mechanism"] == "clipped"
    assert found["empirical_advantage_high"] < found["finite_advantage"]
    assert cli(f"{COMMAND} --mechanism mine.py:clipped --save mine.py").status == 2
