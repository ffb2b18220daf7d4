import numpy as np
import pandas as pd
import pytest

from mia_audit import calibrate_noise, rank_canaries
from mia_audit.errors import InputError
from specimens.ranking_game import worst_with_calibrated_noise

RNG = np.random.default_rng(0)
ROW = np.arange(200)
TABLE = np.c_[RNG.normal(size=(200, 3)) * [1, 100, 1e-3], ROW < 2, ROW == 9, np.ones(200)]


@pytest.mark.parametrize(
    "options",
    [{}, {"n": 30}, {"subsample": 0.5}, {"by": ROW // 45}, {"releases": [ROW >= 0, ROW != 50]}],
    ids=lambda options: "+".join(options) or "plain",
)
def test_the_noise_is_enough_and_no_less_would_be(options):
    noise = calibrate_noise(TABLE, advantage=0.1, **options)
    np.testing.assert_allclose(noise, noise[0] / TABLE[:, 0].std() * TABLE.std(axis=0))
    assert rank_canaries(TABLE, noise=noise, **options)["advantage"].max() <= 0.1
    assert rank_canaries(TABLE, noise=0.98 * noise, **options)["advantage"].max() > 0.1


def test_the_worst_row_measures_at_the_limit():
    assert worst_with_calibrated_noise(TABLE, 50, 0.3, 30_000) == pytest.approx(0.3, abs=0.02)


def test_a_safe_release_needs_none():
    assert not calibrate_noise(TABLE[:, :3], advantage=0.5).any()


def test_a_frame_gets_noise_by_feature():
    frame = pd.DataFrame({"pay": TABLE[:, 1], "job": ROW % 3, "town": ROW // 50}).astype(
        {"job": "category"}
    )
    noise = calibrate_noise(frame, advantage=0.05, by="town")
    assert noise.index.tolist() == ["pay", "job", "job", "job"]
    worst = rank_canaries(frame, by="town", noise=noise)["advantage"].max()
    assert worst == pytest.approx(0.05, abs=0.001)


@pytest.mark.parametrize("limit", [0, 1, -0.1, np.nan, "low"])
def test_bad_limits(limit):
    with pytest.raises(InputError, match="advantage must"):
        calibrate_noise(TABLE, advantage=limit)
