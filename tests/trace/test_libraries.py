"""Real libraries. Those that pin older dependencies run only where they are installed."""

import importlib.util

import opendp
import pytest

import mia_audit as mia
from specimens.traced_libraries import CASES, PURE, opendp_cases


@pytest.mark.parametrize("library", [name for name in CASES if importlib.util.find_spec(name)])
def test_faults_are_flagged_and_correct_code_is_followed(library):
    for name, mechanism, game, claim, kind in CASES[library]():
        result = mia.trace(mechanism, game, claim, rounds=60, seed=0)
        if kind is None:
            assert result.verdict == "nothing flagged", (name, str(result))
        else:
            assert kind in [finding.kind for finding in result.findings], (name, str(result))


def test_an_unknown_version_matters_only_if_the_mechanism_uses_it(monkeypatch):
    _, mechanism, game, claim, _ = next(opendp_cases())
    monkeypatch.setattr(opendp, "__version__", "9.0.1", raising=False)
    result = mia.trace(mechanism, game, claim, rounds=30, seed=0)
    assert result.verdict == "inconclusive"
    assert "opendp 9.0.1" in str(result)
    unrelated = mia.trace(
        lambda rows, rng: sum(rows) + rng.laplace(), mia.Pair([0], [1]), PURE, seed=0
    )
    assert unrelated.verdict == "nothing flagged"


def test_a_csv_text_is_counted_in_lines():
    import opendp.prelude as dp

    dp.enable_features("contrib")
    count = dp.t.make_split_lines() >> dp.t.then_count() >> dp.m.then_laplace(1.0)
    pair = mia.Pair(["ann,1"], ["ann,1", "bob,2"])
    assert mia.trace(lambda rows: count("\n".join(rows)), pair, PURE, rounds=30, seed=0).spent == 1
