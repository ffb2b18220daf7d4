import datetime
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mia_audit as mia
from mia_audit._core._record import HOMES
from mia_audit._results._base import Result
from mia_audit._results._codec import Packer, Unpacker, record_class
from mia_audit.cli._json import to_json
from mia_audit.errors import AuditWarning, InputError

SAMPLES = sorted((Path(__file__).parents[1] / "samples").glob("*.mia"))


def audited(pair=None):
    return mia.audit(
        lambda d, rng: rng.random(), pair or mia.Pair(0, 1), mia.DP(1, 1e-6), rounds=100, seed=2**70
    )


def reloaded(result, folder):
    result.save(folder / "result")
    return mia.load(folder / "result")


FRAME = pd.DataFrame(
    {
        "n": pd.array([1, None], dtype="Int64"),
        "x": np.array([0.5, np.nan], dtype=np.float32),
        "text": ["é", None],
        "kind": pd.Categorical(["b", "a"], ["b", "a", "c"], ordered=True),
        "day": pd.to_datetime(["2020-01-01", None]),
        "zoned": pd.to_datetime(["2020-01-01", "2021-01-01"], utc=True),
    },
    index=pd.Index(["p", "q"], name="id"),
)


@pytest.mark.parametrize(
    "data",
    [
        [1.0, np.inf],
        np.eye(2),
        (np.eye(2), np.arange(2)),
        [{"a": b"x"}, {"a": datetime.date(2020, 1, 2)}],
        FRAME,
        FRAME["x"],
    ],
)
def test_an_audit_comes_back_whole(data, tmp_path):
    shorter = tuple(part[:1] for part in data) if isinstance(data, tuple) else data[:1]
    result = audited(mia.Pair(shorter, data))
    again = reloaded(result, tmp_path)
    assert again == result
    assert str(again) == str(result)
    assert again.scores.epsilon_lower() == result.scores.epsilon_lower()
    assert type(again.witness.pair.with_target) is type(data)
    if data is FRAME:
        pd.testing.assert_frame_equal(again.witness.pair.with_target, FRAME)


def test_curves_and_scores_come_back_whole(tmp_path):
    curves = mia.leakage_curves(mia.populations.Gaussian([0, 0]), [3, 3], n=20, rounds=500, seed=0)
    again = reloaded(curves, tmp_path)
    assert again.to_html() == curves.to_html()
    assert again.empirical_advantage.low == curves.empirical_advantage.low
    assert reloaded(curves.scores, tmp_path) == curves.scores


def test_tensors_become_arrays_and_other_objects_warn(tmp_path):
    torch = pytest.importorskip("torch")
    pair = reloaded(audited(mia.Pair(torch.zeros(2), torch.arange(2.0))), tmp_path).witness.pair
    assert pair.with_target.tolist() == [0, 1]
    with pytest.warns(AuditWarning, match="repr"):
        reloaded(audited(mia.Pair(object(), object(), relation="custom")), tmp_path)


atoms = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
)


@given(
    st.recursive(
        atoms, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(atoms, x), max_leaves=8
    )
)
def test_plain_values_survive(value):
    packer = Packer()
    text = json.dumps(packer.pack(value), allow_nan=False)
    assert repr(Unpacker(packer.arrays.__getitem__).unpack(json.loads(text))) == repr(value)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_stored_samples_open_whole(sample, tmp_path):
    """Each sample has its JSON form from the release that saved it. Never regenerate either."""
    result, then = mia.load(sample), json.loads(sample.with_suffix(".json").read_text())
    now = json.loads(to_json(reloaded(result, tmp_path)))
    assert {name: now[name] for name in then} == then
    if isinstance(result, Result):
        assert "<img" in result.to_html()


def test_every_kind_of_result_has_a_sample():
    sampled = {type(mia.load(sample)) for sample in SAMPLES}
    kinds = [kind for kind in map(record_class, HOMES) if issubclass(kind, Result)]
    assert set(kinds) <= sampled


def rewritten(folder, change):
    audited().save(folder / "good")
    with zipfile.ZipFile(folder / "good") as old, zipfile.ZipFile(folder / "bad", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return folder / "bad"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 1', b'"version": 2', "newer"),
        (b'"AuditResult"', b'"os.system"', "does not know"),
        (b'"verdict"', b'"save"', "does not know"),
        (b"mia_audit.result", b"other", "not a result"),
    ],
)
def test_foreign_files_are_refused(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        mia.load(rewritten(tmp_path, lambda name, content: content.replace(old, new)))


def test_loading_never_unpickles(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(buffer := io.BytesIO(), np.array([Trap()]))
    with pytest.raises(InputError, match="damaged"):
        mia.load(
            rewritten(
                tmp_path, lambda name, old: buffer.getvalue() if name.endswith("npy") else old
            )
        )
    assert not (tmp_path / "ran").exists()


def test_damaged_and_missing_files_are_named(tmp_path):
    audited().save(path := tmp_path / "result")
    whole = path.read_bytes()
    at = whole.index(b"\x93NUMPY") + 200
    for content in (
        whole[: len(whole) // 2],
        b"",
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :],
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            mia.load(path)
    with pytest.raises(InputError, match="Cannot open"):
        mia.load(tmp_path / "nothing")


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    result = audited()
    result.save(tmp_path / "result")

    def full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(InputError, match="No space"):
        result.save(tmp_path / "result")
    assert [path.name for path in tmp_path.iterdir()] == ["result"]
    assert mia.load(tmp_path / "result") == result


def test_json_is_strict():
    text = to_json({"a": [np.inf, np.nan, np.int64(1)], "auc": mia.stats.Estimate(0.5, 0.4, 0.6)})
    parsed = json.loads(text, parse_constant=pytest.fail)
    assert parsed == {"a": [np.inf, None, 1], "auc": 0.5, "auc_low": 0.4, "auc_high": 0.6}


@pytest.mark.parametrize(
    "sample", [s for s in SAMPLES if "scores" not in s.stem], ids=lambda s: s.stem
)
def test_every_plot_draws_on_the_callers_axes(sample):
    from matplotlib.figure import Figure

    result, figure = mia.load(sample), Figure()
    assert result.plot(ax=(ax := figure.subplots())) is figure
    assert ax.has_data()
    assert figure.axes == [ax]
    with pytest.raises(InputError, match="Matplotlib axes"):
        result.plot(ax="left")
