import errno
import json
import pathlib
import shutil

import numpy as np
import pandas as pd
import pytest

import mia_audit as mia
from mia_audit._run._checkpoint import Checkpoint
from mia_audit.errors import AuditWarning, CheckpointError
from specimens.interrupted import ROUNDS, interrupt_and_resume, uninterrupted


class Counted:
    def __init__(self, scale=1.0, stop_at=None):
        self.scale, self.stop_at, self.calls = scale, stop_at, 0

    def __call__(self, data, rng):
        self.calls += 1
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        return data[0] + rng.laplace(scale=self.scale)


def with_scale(scale):
    return lambda data, rng: data[0] + rng.laplace(scale=scale)


def run(folder, mechanism=None, game=None, claim=None, **options):
    options = {"rounds": 640, "seed": 0, "checkpoint": folder, **options}
    return mia.audit(
        mechanism or with_scale(1.0), game or mia.Pair([0], [1]), claim or mia.DP(1), **options
    )


@pytest.mark.parametrize(
    ("how", "after", "n_jobs"), [("SIGKILL", 150, 1), ("SIGKILL", 700, 2), ("SIGINT", 500, 2)]
)
def test_a_stopped_process_resumes_to_the_identical_result(tmp_path, how, after, n_jobs):
    result, calls = interrupt_and_resume(tmp_path, how, after, n_jobs)
    assert result == uninterrupted()
    assert calls <= 1.2 * ROUNDS


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize("stop_at", [1, 60, 200])
def test_resuming_in_the_same_process_despite_a_call_counter(tmp_path, stop_at, stop_early):
    mechanism = Counted(0.6, stop_at)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, mechanism, stop_early=stop_early)
    expected = run(None, Counted(0.6), stop_early=stop_early)
    assert run(tmp_path, mechanism, stop_early=stop_early) == expected
    assert mechanism.calls <= expected.rounds + 640 / 5


def test_a_finished_run_replays_a_sample_and_supplies_its_seed(tmp_path):
    first, again = run(tmp_path, Counted(), seed=None), Counted()
    assert run(tmp_path, again, seed=None) == first
    assert 0 < again.calls <= 640 / 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed"),
        ({"rounds": 1280}, "rounds"),
        ({"confidence": 0.9}, "confidence"),
        ({"stop_early": True}, "stop_early"),
        ({"claim": mia.DP(0.5)}, "claim"),
        ({"game": mia.Pair([0], [2])}, "game"),
        ({"score": float}, "score"),
        ({"mechanism": with_scale(2.0)}, "mechanism"),
        ({"mechanism": lambda data, rng: data[0] + rng.laplace(scale=1.0) * 2}, "mechanism"),
    ],
)
def test_another_plan_is_refused_and_nothing_is_touched(tmp_path, change, message):
    run(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(CheckpointError, match=f"another .*{message}"):
        run(tmp_path, **change)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_another_attribute_is_refused(tmp_path):
    run(tmp_path, Counted(1.0))
    with pytest.raises(CheckpointError, match="another mechanism"):
        run(tmp_path, Counted(2.0))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: mia.Pair(pd.DataFrame({"a": [x, 0]}), pd.DataFrame({"a": [x, 1]}), label=""),
        lambda x: mia.Pair([{"a": x}], [{"a": x}, {"a": 0}], label=""),
        lambda x: mia.RandomDataset(mia.populations.Gaussian([x], 1), [1], n=3),
        lambda x: mia.RandomDataset(np.arange(8).reshape(4, 2) + x, [1, 1], n=3),
        lambda x: lambda bit: [x] * (1 + bit),
    ],
)
def test_games_are_compared_by_content(tmp_path, make):
    assert run(tmp_path, len, make(1), rounds=40) == run(tmp_path, len, make(1), rounds=40)
    with pytest.raises(CheckpointError, match="another game"):
        run(tmp_path, len, make(2), rounds=40)


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: own[:-9],
        lambda own, other: b"",
        lambda own, other: own[:-20] + bytes([own[-20] ^ 1]) + own[-19:],
        lambda own, other: other,
    ],
    ids=["truncated", "empty", "one bit", "another block"],
)
def test_a_damaged_block_is_played_again(tmp_path, damage):
    expected, mechanism = run(tmp_path, Counted()), Counted()
    first, second, *_ = sorted(tmp_path.glob("*.block"))
    first.write_bytes(damage(whole := first.read_bytes(), second.read_bytes()))
    with pytest.warns(AuditWarning, match="damaged"):
        assert run(tmp_path, mechanism) == expected
    assert first.read_bytes() == whole


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    ("code", "message"), [(errno.ENOSPC, "disk is full"), (errno.EROFS, "read-only")]
)
def test_a_failing_disk_loses_no_finished_block(tmp_path, monkeypatch, code, message, n_jobs):
    real_open = pathlib.Path.open

    def failing(path, mode="r", *args, **kwargs):
        if "w" in mode and len(list(tmp_path.glob("*.block"))) >= 30:
            raise OSError(code, "failure")
        return real_open(path, mode, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(pathlib.Path, "open", failing)
        with pytest.raises(CheckpointError, match=message):
            run(tmp_path, n_jobs=n_jobs)
    assert len(list(tmp_path.glob("*.block"))) == 30
    assert run(tmp_path) == run(None)


def test_two_runs_cannot_share_a_checkpoint(tmp_path):
    holder = Checkpoint(tmp_path)
    with pytest.raises(CheckpointError, match="Another run"):
        run(tmp_path)
    holder.close()
    assert run(tmp_path).rounds == 640


def test_what_is_not_a_checkpoint_is_refused(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(CheckpointError, match="other files"):
        run(tmp_path)
    with pytest.raises(CheckpointError, match="name a folder"):
        run(tmp_path / "thesis.tex")
    (tmp_path / "manifest.json").write_text("{")
    with pytest.raises(CheckpointError, match="damaged"):
        run(tmp_path)
    (tmp_path / "manifest.json").write_text(
        json.dumps({"format": "mia_audit.checkpoint", "version": 99})
    )
    with pytest.raises(CheckpointError, match="newer"):
        run(tmp_path)


def test_the_stored_sample_of_version_1_resumes(tmp_path):
    """The sample holds the first three of six blocks. Never regenerate it: migrate instead."""
    shutil.copytree(
        pathlib.Path(__file__).parents[1] / "samples" / "checkpoint-v1", tmp_path / "run"
    )
    mechanism = mia.mechanisms.LaplaceMean(1.0, bounds=(0, 1))
    arguments = mechanism, mia.Pair([0.0], [1.0]), float
    stored = {path.name: path.stat().st_ino for path in (tmp_path / "run").glob("*.block")}
    resumed = mia.play(*arguments, rounds=6, checkpoint=tmp_path / "run")
    assert resumed == mia.play(*arguments, rounds=6, seed=7)
    assert len(stored) == 3
    assert stored == {name: (tmp_path / "run" / name).stat().st_ino for name in stored}


def test_a_change_that_shows_on_one_pair_only_is_refused(tmp_path):
    class Mean:
        def __init__(self, mended):
            self.mended = mended

        def __call__(self, data, rng):
            return (np.nan_to_num(data) if self.mended else data).clip(0, 1).sum() + rng.laplace()

    pairs = mia.neighbours.of_records(np.zeros(5), bounds=(0, 1), relation="replace")
    assert run(tmp_path, Mean(False), pairs, rounds=2000).violated
    with pytest.raises(CheckpointError, match="another mechanism"):
        run(tmp_path, Mean(True), pairs, rounds=2000)


def test_a_module_imported_inside_the_mechanism_is_part_of_it(tmp_path, monkeypatch):
    def mechanism(data, rng):
        from users_library import release

        return release(data, rng)

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "users_library.py").write_text("release = lambda d, rng: d[0] + rng.laplace(0, 2)")
    run(tmp_path / "run", mechanism)
    monkeypatch.setattr("users_library.release", with_scale(0.2))
    with pytest.raises(CheckpointError, match="another mechanism"):
        run(tmp_path / "run", mechanism)
