"""A checkpoint never gives an old verdict for a mechanism that has changed."""

import dataclasses
import json
import os
import pathlib
import random

import pytest

import mia_audit as mia
from mia_audit.errors import AuditWarning, CheckpointError

PAIR, SYSTEM = mia.Pair(0, 1), random.SystemRandom()


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "scale.txt").write_text("1")
    return path


def scale():
    return float(pathlib.Path("scale.txt").read_text())


def seeded(x, rng):
    return x + scale() * rng.laplace()


def unseeded(x):
    return x + scale() * (SYSTEM.expovariate(1) - SYSTEM.expovariate(1))


def run(mechanism, folder="run", **options):
    options = {"rounds": 1280, "seed": 0, "checkpoint": folder, **options}
    return mia.audit(mechanism, PAIR, mia.DP(1), **options)


def blocks():
    return {path: path.read_bytes() for path in pathlib.Path("run").glob("*.block")}


def test_the_result_says_how_many_rounds_were_reused():
    first = run(seeded)
    for path in sorted(blocks())[:3]:
        path.unlink()
    resumed = run(seeded)
    assert (first.reused_rounds, resumed.reused_rounds) == (0, 1280 - 3 * 20)
    assert resumed == first
    assert "1,280 (1,220 from a checkpoint)" in str(resumed)
    assert "checkpoint" not in str(first)
    resumed.save("result")
    assert mia.load("result").reused_rounds == 1220


@pytest.mark.parametrize("score", [None, float])
def test_a_changed_file_is_refused(config, score):
    run(seeded, score=score)
    before = blocks()
    config.write_text("0.99")
    with pytest.raises(CheckpointError, match=r"does not replay.*files or settings"):
        run(seeded, score=score)
    assert blocks() == before


def test_a_change_in_few_outputs_is_followed_up(config):
    def flips(x, rng):
        return x ^ (rng.random() < 0.3 * scale())

    run(flips, score=float)
    config.write_text("0.8")
    with pytest.raises(CheckpointError, match="does not replay"):
        run(flips, score=float)


def test_rounding_is_no_change(config):
    first = run(seeded, score=float)
    config.write_text("1.000000001")
    assert run(seeded, score=float) == first


def test_a_mechanism_that_ignores_the_seed_resumes_with_a_warning(monkeypatch):
    stream = random.Random(0)  # Out of the audit's sight, like the system's generator.
    monkeypatch.setattr(random.SystemRandom, "random", lambda self: stream.random())

    def rarely_flips(x):
        return x ^ (SYSTEM.random() < 0.03)

    for mechanism in (unseeded, rarely_flips):
        first = run(mechanism, mechanism.__name__)
        with pytest.warns(AuditWarning, match="cannot be checked exactly"):
            assert run(mechanism, mechanism.__name__) == first


@pytest.mark.filterwarnings("ignore::mia_audit.errors.AuditWarning")
def test_a_plain_change_to_such_a_mechanism_is_refused(config):
    run(unseeded, rounds=8000, score=float)
    config.write_text("0.1")
    with pytest.raises(CheckpointError, match="law of the stored ones"):
        run(unseeded, rounds=8000, score=float)


def test_stale_blocks_of_an_earlier_release_are_played_again_and_kept(config):
    assert not run(seeded).violated
    manifest = pathlib.Path("run/manifest.json")
    released = {k: v for k, v in json.loads(manifest.read_text()).items() if k != "revision"}
    manifest.write_text(json.dumps(released))
    assert run(seeded).reused_rounds == 1280
    before = blocks()
    config.write_text("0.25")
    with pytest.warns(AuditWarning, match="earlier release.*played again"):
        again, once_more = run(seeded), run(seeded)
    assert again == once_more
    assert "The blocks are kept" in again.notes[0]
    assert dataclasses.replace(again, notes=()) == run(seeded, None)
    assert again.violated
    assert again.reused_rounds < 10  # The pilot's first few, which cannot show a change alone.
    assert once_more.reused_rounds == 1280
    assert before.items() < blocks().items()


def test_a_mechanism_may_change_directory(tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()

    def moves(x, rng):
        os.chdir(elsewhere)
        return x + rng.laplace()

    run(moves, score=float)
    assert len(list((tmp_path / "run").glob("*.block"))) == 64
