import functools
import importlib.util
import os
import random
import signal
import subprocess
import sys
import threading
import time

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import stats
from threadpoolctl import threadpool_info

import mia_audit as mia
from mia_audit.errors import InputError, MechanismError

PAIR = mia.Pair(0, 1)
PAIRS = [mia.Pair([0, 0], [0, x]) for x in (0.2, 1, 0.5, 13)]


def searched(**options):
    def mechanism(data, rng):
        if data[1] == 13:
            raise OverflowError
        return {"sums": sum(data) + rng.laplace(size=3), "coin": "ab"[rng.integers(2)]}

    return mia.audit(mechanism, PAIRS, mia.DP(2), rounds=4000, seed=5, **options)


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        yield client


@pytest.mark.parametrize("stop_early", [False, True])
def test_two_workers_give_the_identical_result(stop_early):
    assert searched(stop_early=stop_early, n_jobs=2) == searched(stop_early=stop_early)


def test_dask_gives_the_identical_result_even_when_a_worker_is_killed(cluster, tmp_path):
    workers = set(cluster.run(os.getpid).values())
    expected, expected_early = searched(), searched(stop_early=True)
    marker, log = str(tmp_path / "killed"), str(tmp_path / "calls")

    def dies_once(x, rng):
        with open(log, "ab") as file:
            file.write(b".")
        if os.getpid() in workers and os.path.getsize(log) > 500 and not os.path.exists(marker):
            try:
                os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return x + rng.laplace()

    with joblib.parallel_config(backend="dask"):
        assert searched() == expected
        assert searched(stop_early=True) == expected_early
        assert set(mia.play(lambda x: os.getpid(), PAIR, float, rounds=64).scores) <= workers
        survived = mia.audit(
            dies_once, PAIR, mia.DP(1), rounds=2000, seed=0, checkpoint=tmp_path / "run"
        )
    assert os.path.exists(marker)
    assert os.path.getsize(log) <= 2400
    assert survived == mia.audit(dies_once, PAIR, mia.DP(1), rounds=2000, seed=0)


def test_the_command_line_uses_the_scheduler(cluster, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import distributed\n"
        "def count(x, rng):\n"
        "    distributed.get_worker()  # Raises anywhere else.\n"
        "    return x + rng.laplace(scale=0.3)\n"
    )
    command = [
        sys.executable,
        "-m",
        "mia_audit",
        "audit",
        f"{tmp_path / 'mine.py'}:count",
        "--pair",
        "0",
        "1",
    ]
    command += [
        "--epsilon",
        "1",
        "--rounds",
        "500",
        "--seed",
        "0",
        "--scheduler",
        cluster.scheduler.address,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout[:8]) == (1, "Violated"), done.stderr


def _holders():
    """Mechanisms that draw from anything but `rng`. All are made here, so they pickle by value."""
    torch = pytest.importorskip("torch")
    generator, legacy, plain = np.random.default_rng(1), np.random.RandomState(1), random.Random(1)
    torch_generator, frozen, bound = torch.Generator(), stats.laplace(), np.random.laplace

    class Holder:
        def __init__(self):
            self.parts = {"noise": [np.random.default_rng(2)]}

        def release(self, x):
            return x + self.parts["noise"][0].laplace()

    namespace = {"NOISE": np.random.default_rng(3)}
    exec("def helper(): return NOISE.laplace()\ndef notebook(x): return x + helper()", namespace)
    return {
        "numpy": lambda x: x + np.random.laplace(),
        "python": lambda x: x + random.gauss(0, 1),
        "torch": lambda x: x + torch.randn(()).item(),
        "closure": lambda x: x + generator.laplace(),
        "legacy": lambda x: x + legacy.normal(),
        "random.Random": lambda x: x + plain.random(),
        "torch.Generator": lambda x: x + torch.randn((), generator=torch_generator).item(),
        "scipy": lambda x: x + frozen.rvs(),
        "bound method": lambda x: x + bound(),
        "default": lambda x, noise=generator.laplace: x + noise(),
        "partial": functools.partial(lambda x, source: x + source.laplace(), source=generator),
        "attribute": Holder().release,
        "global": namespace["notebook"],
    }


def test_global_and_captured_generators_get_their_own_streams():
    for name, mechanism in _holders().items():
        here, again, there = (
            mia.play(mechanism, PAIR, float, rounds=256, seed=0, n_jobs=jobs) for jobs in (1, 1, 2)
        )
        assert here == again == there, name
        assert len(np.unique(here.scores)) == 256, name


def test_the_callers_generators_are_restored_even_after_an_error():
    torch, held = pytest.importorskip("torch"), np.random.default_rng(0)

    def draws():
        return np.random.random(), random.random(), torch.rand(()).item(), held.random()

    def reset():
        np.random.seed(1), random.seed(1), torch.manual_seed(1)
        held.bit_generator.state = np.random.default_rng(0).bit_generator.state

    reset()
    expected = draws()
    reset()
    mia.play(lambda x: sum(draws()), PAIR, float, rounds=100)
    with pytest.raises(MechanismError):
        mia.play(lambda x: sum(draws()) / 0, PAIR, float, rounds=100)
    assert draws() == expected


def test_threads_do_not_share_a_global_stream():
    def mechanism(x):
        time.sleep(0.0002)
        return np.random.random()

    with joblib.parallel_config(backend="threading", n_jobs=2):
        threaded = mia.play(mechanism, PAIR, float, rounds=256, seed=0)
    assert threaded == mia.play(mechanism, PAIR, float, rounds=256, seed=0)


def test_workers_do_not_oversubscribe_blas(monkeypatch):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name)
    pools = lambda x: max(pool["num_threads"] for pool in threadpool_info())  # noqa: E731
    assert mia.play(pools, PAIR, float, rounds=1, n_jobs=2).scores.max() <= max(
        1, joblib.cpu_count() // 2
    )


def test_a_workers_exception_is_the_one_that_a_single_process_meets():
    def first_line(n_jobs):
        with pytest.raises(MechanismError, match="ZeroDivisionError") as caught:
            mia.play(
                lambda x, rng: 1 / int(rng.integers(300)),
                PAIR,
                float,
                rounds=5000,
                seed=0,
                n_jobs=n_jobs,
            )
        return str(caught.value).splitlines()[0]

    assert first_line(2) == first_line(1)


def test_code_loaded_from_a_path_reaches_workers(tmp_path, monkeypatch):
    (tmp_path / "code.py").write_text("def count(x, rng):\n    return x + rng.laplace()\n")
    spec = importlib.util.spec_from_file_location("loaded_from_a_path", tmp_path / "code.py")
    monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    here, there = (mia.play(module.count, PAIR, float, rounds=9, seed=0, n_jobs=n) for n in (1, 2))
    assert here == there


def test_what_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(InputError, match="n_jobs=1"):
        mia.play(lambda x: lock.locked(), PAIR, float, rounds=10, n_jobs=2)
    with pytest.raises(InputError, match="n_jobs must"):
        mia.play(abs, PAIR, float, rounds=10, n_jobs=0)
