from pathlib import Path

import pytest

import mia_audit as mia
from mia_audit.cli._bandit_inputs import POLICIES

OWN = """
from mia_audit import bandits

def leaky(rng):
    print("building")
    return bandits.UCB(3)

def by_epsilon(epsilon, rng):
    return bandits.AdaPUCB(2, epsilon, rng=rng)
"""


@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_runs(cli, name):
    option = f"--{POLICIES[name][1]} 1" if POLICIES[name][1] else ""
    run = cli(
        f"bandit regret {name} --means 0.9,0.1 {option} --horizon 1e4 --runs 2 --seed 0 --json"
    )
    assert (run.status, run.json["policy"]) == (0, POLICIES[name][0])
    assert 0 < run.json["mean"] < 3000


def test_regret_matches_the_library_and_writes_its_files(cli):
    run = cli(
        "bandit regret adap-ucb --means 0.75,0.5 --epsilon 1 --seed 3 --report r.html --save r"
    )
    arms = mia.bandits.BernoulliArms([0.75, 0.5])
    expected = mia.bandits.regret(
        lambda rng: mia.bandits.AdaPUCB(2, 1.0, rng=rng), arms, horizon=100_000, seed=3
    )
    assert run.out.strip() == str(expected) == str(mia.load("r"))
    assert "Regret of AdaPUCB" in Path("r.html").read_text()


def test_several_epsilons_with_ones_own_policy(cli):
    Path("own.py").write_text(OWN)
    run = cli("bandit regret own.py:by_epsilon --means 0.75,0.5 --epsilon 0.1,10 --runs 5 --json")
    strict, loose = run.json["table"]
    assert strict["regret"] > loose["regret"] > loose["lower_bound"]


def test_tables_from_files(cli):
    Path("rewards.csv").write_text("day;red;blue\n" + "mon;0,25;1\n" * 50)
    Path("arms.csv").write_text("x,y\n1,0\n0,1\n0.6,0.8\n")
    run = cli("bandit regret ucb --rewards rewards.csv --ignore day --runs 1 --json")
    assert (run.json["horizon"], run.json["mean"]) == (50, 0.75 * run.json["pulls"][0])
    assert "'red', 'blue'" in run.err
    assert "--ignore" in cli("bandit regret ucb --rewards rewards.csv").err
    run = cli("bandit regret adac-gope --rho 1 --features arms.csv --theta 0,1 --runs 2")
    assert "3 linear arms" in run.out
    run = cli("bandit audit ucb --epsilon 1 --rewards rewards.csv --ignore day --rounds 300 --json")
    assert (run.status, run.json["options"]["horizon"]) == (1, 50)


def test_best_arm(cli):
    run = cli("bandit best-arm adap-tt --means 0.9,0.3 --epsilon 1 --runs 5 --seed 0 --json")
    assert run.json["recommendations"] == [0] * 5
    run = cli("bandit best-arm ttucb --means 0.9,0.89 --max-steps 100 --runs 2")
    assert "Only 0 of 2 runs stopped" in run.out


def test_an_audits_status_is_its_verdict(cli):
    Path("own.py").write_text(OWN)
    run = cli("bandit audit own.py:leaky --epsilon 1 --rounds 300 --seed 0 --json")
    assert (run.status, run.json["verdict"]) == (1, "violated")
    assert cli("bandit audit adap-ucb --epsilon 1 --horizon 16 --rounds 500 --seed 0").status == 0
    assert cli("bandit audit dp-se --epsilon 1 --horizon 16 --rounds 500 --seed 0").status == 3


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("regret nothing --means 0.5,0.4", "no policy 'nothing'"),
        ("regret ucb", "Give the arms"),
        ("regret ucb --means 0.5,x", "numbers between commas"),
        ("regret ucb --means 0.5,0.4 --epsilon 1", "not private"),
        ("regret adac-ucb --means 0.5,0.4 --epsilon 1", "needs --rho"),
        ("regret ucb --rewards gaps.csv", "missing or NaN"),
        ("best-arm ttucb --means 0.5,0.5", "tie"),
        ("best-arm ucb --means 0.5,0.4", "never stops"),
        ("audit ucb", "states no claim"),
        ("audit adap-ucb --rho 1", "needs --epsilon"),
    ],
)
def test_errors(cli, words, error):
    Path("gaps.csv").write_text("a,b\n1,0\n,1\n0,1\n")
    run = cli(f"bandit {words}")
    assert (run.status, run.out) == (2, "")
    assert error in run.err
    assert "Traceback" not in run.err
