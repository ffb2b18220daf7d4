"""Workers run the caller's code and state, with fresh randomness, or the audit stops."""

import importlib
import importlib.util
import os
import sys

import numpy as np
import pytest

import mia_audit as mia
from mia_audit._run._fingerprint import fingerprint
from mia_audit._run._inspect import held_generators
from mia_audit.errors import DependentRoundsError

PAIR = mia.Pair(0, 1)
MODULE = """
import dataclasses, enum, functools, os, threading
import users_package.settings
from users_package import settings

SCALE, TABLE, MISSING, LOCK = 1.0, {"scale": 1.0}, object(), threading.Lock()
READY, SESSION = False, None

class Kind(enum.Enum):
    PLAIN = 1.0

@dataclasses.dataclass(frozen=True)
class Options:
    scale: float = 1.0

class Service:
    factor = 1.0
    def __init__(self):
        self.lock, self.scale = threading.Lock(), 1.0
    @property
    def product(self):
        return self.factor * self.scale * BEHIND_PROPERTY

SERVICE, OPTIONS, BEHIND_PROPERTY = Service(), Options(), 1.0

def helper(scale=1.0):
    return scale

@functools.cache
def cached():
    return settings.CACHED

def release(x, rng, unset=MISSING):
    from users_package import late
    assert unset is MISSING
    with LOCK:
        scale = SCALE * TABLE["scale"] * SERVICE.product * OPTIONS.scale * helper() * cached()
        scale *= users_package.settings.NESTED * late.SCALE * Kind.PLAIN.value
        return x + scale * float(os.environ.get("USERS_SCALE", 1)) * rng.laplace()

def lazy(x, rng):
    global READY, SESSION
    if not READY:
        READY, SESSION = True, threading.Lock()
    with SESSION:
        return release(x, rng)
"""


@pytest.fixture
def code(tmp_path, monkeypatch):
    (package := tmp_path / "users_package").mkdir()
    files = {"__init__": "", "settings": "NESTED = CACHED = 1.0", "late": "SCALE = 1.0"}
    for name, text in {**files, "code": MODULE}.items():
        (package / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("users_package.code")
    for name in [name for name in sys.modules if name.startswith("users_package")]:
        del sys.modules[name]


def scores(mechanism, n_jobs, game=PAIR, rounds=8):
    return mia.play(mechanism, game, float, rounds=rounds, seed=0, n_jobs=n_jobs)


def test_workers_see_every_change_that_the_caller_made(code, monkeypatch):
    settings = sys.modules["users_package.settings"]
    changes = {
        "global": lambda: setattr(code, "SCALE", 0.5),
        "item": lambda: code.TABLE.update(scale=0.5),
        "class attribute": lambda: setattr(code.Service, "factor", 0.5),
        "attribute beside a lock": lambda: setattr(code.SERVICE, "scale", 0.5),
        "behind a property": lambda: setattr(code, "BEHIND_PROPERTY", 0.5),
        "frozen instance": lambda: setattr(code, "OPTIONS", code.Options(0.5)),
        "default": lambda: setattr(code.helper, "__defaults__", (0.5,)),
        "patched function": lambda: setattr(code, "helper", lambda: 0.125),
        "nested module": lambda: setattr(settings, "NESTED", 0.5),
        "cache": lambda: (setattr(settings, "CACHED", 0.5), code.cached.cache_clear()),
        "inner import": lambda: setattr(sys.modules["users_package.late"], "SCALE", 0.5),
        "environment": lambda: monkeypatch.setenv("USERS_SCALE", "0.5"),
    }
    before = scores(code.release, 1)
    assert scores(code.release, 2) == before
    for name, change in changes.items():
        change()
        here = scores(code.release, 1)
        assert scores(code.release, 2) == here != before, name
        before = here


def test_each_worker_does_the_set_up_that_the_code_defers(code):
    there = scores(code.lazy, 2)
    assert scores(code.lazy, 1) == there == scores(code.lazy, 2)


def test_a_lambda_needs_no_import_of_its_module(code):
    mechanism = eval("lambda x: x + SCALE", vars(code))
    with open(code.__file__, "w") as file:
        file.write("raise ImportError('not on this machine')")
    assert set(scores(mechanism, 2).scores) == {1.0, 2.0}


def test_an_edit_counts_once_it_is_reloaded(code):
    before = scores(code.release, 1)
    with open(code.__file__, "w") as file:
        file.write(MODULE.replace("return x + scale", "return x + 0.25 * scale"))
    assert scores(code.release, 2) == before
    importlib.reload(code)
    assert scores(code.release, 2) == scores(code.release, 1) != before


def test_an_installed_librarys_constant_reaches_workers(tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    (site / "users_installed.py").write_text("SCALE = 1.0\ndef release(x): return x + SCALE")
    monkeypatch.syspath_prepend(site)
    monkeypatch.delitem(sys.modules, "users_installed", raising=False)
    library = importlib.import_module("users_installed")
    library.SCALE = 5.0
    assert set(scores(library.release, 2).scores) == {5.0, 6.0}


def test_spawned_generators_are_fresh_in_every_block():
    class Slotted:
        __slots__ = ("parent",)

        def __init__(self, parent):
            self.parent = parent

        def __call__(self, x):
            return np.random.default_rng(self.parent.spawn(1)[0]).laplace()

    class Inherited(Slotted):
        pass

    for parent in (np.random.SeedSequence(1), np.random.default_rng(1), np.random.PCG64(1)):
        here, there = (scores(Inherited(parent), n_jobs, rounds=256) for n_jobs in (1, 2))
        assert here == there
        assert len(np.unique(here.scores)) == 256
    assert parent.spawn(1)[0].state == np.random.PCG64(1).spawn(1)[0].state


def random_records(bit, rng):
    return rng.integers(1000) * 1e-6 + bit


def test_a_count_that_spawns_is_not_accused_on_workers():
    parent = np.random.default_rng(0)
    count = lambda x: x + parent.spawn(1)[0].laplace()  # noqa: E731
    result = mia.audit(count, random_records, mia.DP(1), rounds=2000, seed=0, n_jobs=2)
    assert 0.5 < result.epsilon_lower <= 1


def test_a_fixed_seed_sequence_is_still_a_fixed_seed():
    fixed = np.random.SeedSequence(1)
    count = lambda x: x + np.random.default_rng(fixed).laplace()  # noqa: E731
    assert mia.audit(count, PAIR, mia.DP(1), rounds=500, seed=0).violated


def test_noise_from_copied_state_stops_the_audit_and_a_mere_counter_does_not(tmp_path):
    class Counting:
        def __init__(self, noise):
            self.calls, self.noise = 0, noise

        def __call__(self, x, rng):
            self.calls += 1
            return x + self.noise(self.calls, rng)

    from_count = Counting(lambda calls, rng: np.random.default_rng(calls).laplace())
    with pytest.raises(DependentRoundsError, match=r"state that it keeps.*n_jobs=1"):
        mia.audit(from_count, random_records, mia.DP(1), n_jobs=2, checkpoint=tmp_path)
    assert not list(tmp_path.glob("*.block"))
    for noise in (
        lambda _, rng: rng.random() < 0.02,
        lambda *_: os.urandom(1)[0] < 5,
        lambda *_: 0,
    ):
        assert len(scores(Counting(noise), 2, random_records)) == 8


def test_looking_for_generators_runs_no_code(tmp_path, monkeypatch):
    ran, generator = [], np.random.default_rng(0)

    def trap(*arguments):
        ran.append(arguments[1:])
        raise RuntimeError("not connected")

    class Lazy:
        __slots__ = ("generator", "unset")
        __getattr__ = trap

    class Proxy:
        __class__ = __dict__ = __self__ = py_func = property(trap)

    class Meta(type):
        __getattr__ = trap

    class Rows(list, metaclass=Meta):
        __iter__ = __len__ = trap

    class Settings(dict):
        __iter__ = values = trap

    class Parameter:
        ndim = property(trap)

    (tmp_path / "users_lazy.py").write_text("raise RuntimeError('imported')")
    (tmp_path / "users_rare.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    spec = importlib.util.find_spec("users_lazy")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    lazy = Lazy()
    lazy.generator = generator
    held = Proxy(), Rows([Settings(a=lazy)]), Parameter(), module

    def mechanism(x):
        if x > 1:
            import users_rare

            return users_rare, held, module.value
        return x

    assert held_generators(mechanism) == [generator.bit_generator]
    assert len(scores(mechanism, 1)) == 8
    assert ran == []
    assert "users_rare" not in sys.modules
    assert fingerprint(mechanism) == fingerprint(mechanism)
    del sys.modules["users_rare"]
