import numpy as np
import pytest

import mia_audit as mia

PAIR = mia.Pair([0.0], [1.0])


def steps(count, combine=np.asarray):
    return lambda data, rng: combine(sum(data) + rng.laplace(scale=count, size=count))


@pytest.mark.parametrize(
    ("mechanism", "epsilon", "words"),
    [
        (steps(16), 1.0, "many noisy values"),
        (steps(200, np.sum), 1.0, "draws noise many times"),
        (steps(1), 16.0, "beyond the reach"),
    ],
)
def test_an_open_question_points_to_trace(mechanism, epsilon, words, tmp_path):
    result = mia.audit(mechanism, PAIR, mia.DP(epsilon), rounds=2000, seed=0)
    assert not result.violated
    result.save(tmp_path / "saved")
    for text in (str(result), str(mia.load(tmp_path / "saved"))):
        assert words in text
        assert "mia_audit.trace" in text


@pytest.mark.parametrize("epsilon", [0.3, 1.0])
def test_a_refutation_or_a_strong_attack_needs_no_trace(epsilon):
    result = mia.audit(steps(1), PAIR, mia.DP(epsilon), rounds=2000, seed=0)
    assert result.violated == (epsilon < 1)
    assert "trace" not in str(result)
