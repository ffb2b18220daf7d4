from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mia_audit as mia

CODE = """
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

tree = DecisionTreeClassifier(min_samples_leaf=2)
strict = make_pipeline(OneHotEncoder(), tree)

def make():
    return tree

def fit(X, y):
    import warnings
    warnings.warn(f"look at {X.iloc[0].tolist()}")
    assert list(X.columns) == ["age", "town"]
    model = DecisionTreeClassifier(min_samples_leaf=2).fit(X[["age"]], y)
    return lambda X: model.predict_proba(X[["age"]])
"""
COMMAND = "model people.csv --target outcome --seed 0 --references 6 --targets 6 --estimator"


@pytest.fixture(autouse=True)
def _files(cli):
    rng = np.random.default_rng(0)
    columns = {
        "patient_id": [f"=p{i // 2}" for i in range(200)],
        "age": rng.random(200),
        "town": rng.choice(["secretville", "secreton"], 200),
        "outcome": rng.choice(["secretly ill", "secretly well"], 200),
    }
    pd.DataFrame(columns).to_csv("people.csv", index=False)
    Path("code.py").write_text(CODE)


@pytest.mark.parametrize("name", ["tree", "make", "fit"])
def test_it_names_rows_and_shows_no_cell(cli, name):
    run = cli(f"{COMMAND} code.py:{name} --report r.html --csv r.csv --save r.mia")
    assert run.status == 0, run.err
    assert "=p" in run.out
    assert "pass --groups" in run.out
    assert mia.load("r.mia").auc.low > 0.6
    assert pd.read_csv("r.csv")["row"].str.startswith("'=p").sum() == 200
    written = Path("r.html").read_text() + Path("r.csv").read_text()
    assert "secret" not in run.out + run.err + written


def test_json_has_the_tables_and_follows_groups(cli):
    run = cli(f"{COMMAND} code.py:tree --groups patient_id --top 3 --json --save r.mia")
    found = run.json
    assert found["auc_low"] < found["auc"] == found["attacks"][0]["auc"]
    assert found["attacks"][0]["attack"] == "stack"
    assert [row["row"][:2] for row in found["records"]] == ["=p"] * 3
    assert "in 100 groups" in str(mia.load("r.mia"))
    assert "on its own" not in run.err


def test_a_failing_model_does_not_get_to_quote_a_cell(cli):
    run = cli(f"{COMMAND} code.py:strict")
    assert run.status == 2
    assert "ValueError" in run.err
    assert "Found unknown categories" not in run.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("code.py:tree --target nothing", "names no column"),
        ("code.py:tree --groups outcome", "cannot also"),
        ("code.py:tree --ignore age --ignore town", "no column left"),
        ("code.py:tree --references 7", "even"),
        ("code.py:tree --csv code.py", "already uses"),
        ("code.py:forest", "no callable named"),
    ],
)
def test_bad_input_exits_with_2(cli, words, message):
    run = cli(f"{COMMAND} {words}")
    assert (run.status, message in run.err) == (2, True), run.err


def test_other_spellings_are_no_new_category_or_class(cli):
    command = f"{COMMAND} code.py:tree --json"
    clean = cli(command).json
    people = pd.read_csv("people.csv")
    people.loc[0, "town"] = people.loc[0, "town"].upper()
    people.loc[1, "outcome"] += "."
    people.to_csv("people.csv", index=False)
    run = cli(command)
    assert run.json["records"] == clean["records"]
    assert "final stop (--text): town, outcome." in run.err
    assert cli(f"{command} --text town --text outcome").json["records"] != clean["records"]
