"""A call that hangs, or a worker that is lost, is an error. No process outlives an audit."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import joblib
import psutil
import pytest
from distributed import Client, LocalCluster

import mia_audit as mia
from mia_audit import bandits
from mia_audit._run import _pools
from mia_audit.errors import InputError, MechanismError

PAIR, CLAIM = mia.Pair(0, 1), mia.DP(1)
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0, "n_workers": 1}


def count(x, rng):
    return x + rng.laplace()


def stuck_in_native_code(*_):
    return sum(range(10**15))  # Holds the interpreter's lock, and ignores signals.


def have_ended(processes):
    def is_running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(is_running, processes))


@pytest.mark.parametrize(
    "options",
    [
        {"mechanism": stuck_in_native_code},
        {"mechanism": mia.batched(stuck_in_native_code), "n_jobs": 2},
        {"game": stuck_in_native_code, "errors": "outcome"},
        {"score": mia.batched(stuck_in_native_code)},
    ],
    ids=["mechanism", "batched", "crafter", "score"],
)
def test_a_timeout_stops_native_code_and_says_where(options):
    with pytest.raises(MechanismError, match=r"(?s)timeout of 0.3 s.*in stuck_in_native_code"):
        mia.audit(**{"mechanism": count, "game": PAIR, "claim": CLAIM, **options}, timeout=0.3)


def test_a_timeout_ends_the_processes_that_the_call_started(tmp_path):
    def shells_out(x):
        with subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]) as child:
            (tmp_path / "child").write_text(str(child.pid))

    with pytest.raises(MechanismError, match="timeout"):
        mia.audit(shells_out, PAIR, CLAIM, timeout=1)
    child = int((tmp_path / "child").read_text())
    assert not psutil.pid_exists(child) or have_ended([psutil.Process(child)])


def test_a_timeout_is_for_one_call_and_changes_neither_result_nor_plan(tmp_path):
    def slow_at_first(x, rng):
        calls.append(x)
        if len(calls) <= 12 and not (tmp_path / "slept").exists():
            time.sleep(0.1)
        elif len(calls) == 13:
            (tmp_path / "slept").touch()
        return count(x, rng)

    calls, options = [], {"score": float, "rounds": 1280, "seed": 0, "checkpoint": tmp_path / "run"}
    limited = mia.audit(slow_at_first, PAIR, CLAIM, timeout=1, **options)
    resumed = mia.audit(slow_at_first, PAIR, CLAIM, **options)
    assert resumed.reused_rounds == 1280
    assert limited.scores == mia.play(count, PAIR, float, rounds=1280, seed=0)


@pytest.mark.parametrize("timeout", [0, -1, "5", float("nan")])
def test_a_timeout_must_be_seconds(timeout):
    with pytest.raises(InputError, match="timeout must be"):
        mia.audit(count, PAIR, CLAIM, timeout=timeout)


def test_a_policy_that_hangs_is_stopped():
    class Hangs:
        n_arms, update, select = 2, print, lambda self: stuck_in_native_code()

    with pytest.raises(MechanismError, match=r"timeout of 0\.3 s"):
        bandits.audit_policy(Hangs, CLAIM, horizon=8, timeout=0.3)


def test_a_cancelled_task_is_the_mechanisms_failure():
    def cancelled(x):
        raise asyncio.CancelledError

    with pytest.raises(MechanismError, match="raised CancelledError"):
        mia.audit(cancelled, PAIR, CLAIM)


def test_a_dead_worker_is_an_error_and_the_next_job_runs():
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        with pytest.raises(MechanismError, match="worker process died"):
            mia.audit(lambda x: os._exit(0), PAIR, CLAIM)
        pids = set(mia.play(lambda x: os.getpid(), PAIR, float, rounds=8).scores)
        assert os.getpid() not in pids
        os.kill(pid := int(pids.pop()), signal.SIGKILL)  # While it waits for the next job.
        assert not psutil.pid_exists(pid) or have_ended([psutil.Process(pid)])
        assert len(mia.play(count, PAIR, float, rounds=8)) == 8


def test_one_dask_worker_is_used_and_losing_it_is_an_error(monkeypatch):
    monkeypatch.setattr(_pools, "_LEAST_PATIENCE_SECONDS", 2)
    with (
        LocalCluster(
            threads_per_worker=1, scheduler_kwargs={"allowed_failures": 0}, **LOCAL
        ) as one,
        Client(one) as client,
        joblib.parallel_config(backend="dask", wait_for_workers_timeout=0),
    ):
        pids = set(mia.play(lambda x: os.getpid(), PAIR, float, rounds=8).scores)
        assert pids == set(client.run(os.getpid).values())
        with pytest.raises(MechanismError, match=r"lost its workers.*timeout of 0\.3 s"):
            mia.audit(stuck_in_native_code, PAIR, CLAIM, timeout=0.3)
        client.wait_for_workers(1)
        one.scale(0)
        while client.nthreads():
            time.sleep(0.05)
        with pytest.raises(MechanismError, match="No worker for 2 s"):
            mia.audit(count, PAIR, CLAIM)


def test_a_timeout_never_ends_the_callers_own_process():
    with (
        LocalCluster(processes=False, protocol="tcp", **LOCAL) as threads,
        Client(threads),
        joblib.parallel_config(backend="dask"),
        pytest.raises(InputError, match="processes=True"),
    ):
        mia.audit(count, PAIR, CLAIM, timeout=5)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere native code can delay the end")
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL, signal.SIGINT])
def test_no_process_outlives_a_killed_command(tmp_path, how):
    (tmp_path / "m.py").write_text(
        "def stuck(x):\n    print('started', flush=True)\n    return sum(range(10**15))\n"
    )
    command = [sys.executable, "-m", "mia_audit", "audit", f"{tmp_path / 'm.py'}:stuck"]
    command += ["--pair", "0", "1", "--epsilon", "1", "--n-jobs", "2"]
    interruptible = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=interruptible) as run:
        assert b"started" in run.stderr.readline()
        family = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(how)
        ended = have_ended(family)
        for process in [] if ended else filter(psutil.Process.is_running, family):
            process.kill()
    assert len(family) >= 3
    assert ended
    assert run.returncode == (2 if how == signal.SIGINT else -how)
