"""The samples were left half finished by the first release. Never regenerate them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mia_audit as mia
from mia_audit._core._payload import TEXTS
from mia_audit._run._fingerprint import fingerprint
from mia_audit.neighbours._pair import as_played
from mia_audit.scores._learned._encoder import Encoder

SAMPLES = Path(__file__).parents[1] / "samples"
MEAN = mia.mechanisms.LaplaceMean(1.0, bounds=(0, 1))


def resume(name, game, folder):
    """The result, and the names of the blocks that had to be played."""
    shutil.copytree(SAMPLES / name, folder, dirs_exist_ok=True)
    before = {path.name: path.read_bytes() for path in folder.glob("*.block")}
    result = mia.audit(MEAN, game, MEAN.claim, rounds=120, seed=0, checkpoint=folder)
    after = {path.name: path.read_bytes() for path in folder.glob("*.block")}
    assert before.items() <= after.items()
    fresh = mia.audit(MEAN, game, MEAN.claim, rounds=120, seed=0)
    assert np.array_equal(result.scores.scores, fresh.scores.scores)
    return result, after.keys() - before.keys()


def test_blocks_that_still_hold_are_reused(tmp_path):
    result, played = resume("learned-checkpoint-v1", mia.Pair([0.0], [1.0]), tmp_path)
    assert sorted(name[:11] for name in played) == [f"0000-{i:06d}" for i in range(4, 10)]
    assert not result.notes


def test_stale_blocks_are_kept_and_played_again_with_a_note(tmp_path):
    pairs = mia.neighbours.of_records([0.5], bounds=(0, 1), relation="replace")[:3]
    assert not pairs[2].in_range
    result, _ = resume("searched-checkpoint-v1", pairs, tmp_path)
    assert "played again" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("output", "agrees"),
    [({"a": 1.0, "b": [None, "x"]}, True), (np.zeros(20), False), ([("a", 1.0)], False)],
)
def test_a_stored_pilot_of_tables_is_stale(output, agrees):
    encoder = Encoder()
    payload = encoder.finish([encoder.take(output)])
    assert encoder.agrees_with_first_encoding(payload) == agrees
    assert any(key.startswith(("count|", "summary|")) for key in payload) != agrees


def test_a_batched_pilot_that_was_read_with_its_types_is_stale():
    typed = {"label|output": np.zeros((2, 1)), TEXTS: np.array(["None", "a float"])}
    assert not Encoder(batched=True).agrees_with_first_encoding(typed)


def test_a_pair_from_an_old_result_works_and_keeps_its_fingerprint():
    old = mia.load(SAMPLES / "audit-v1.mia").witness.pair
    new = mia.Pair(old.without, old.with_target, relation=old.relation, label=old.label)
    assert (old.user, old.in_range, old) == (None, True, new)
    assert fingerprint(as_played(old), frozen=True) == fingerprint(new, frozen=True)
    assert set(vars(new)) == {"without", "with_target", "relation", "label"}
