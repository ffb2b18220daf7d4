"""Real MPyC processes. They take no seed, so tolerances are at least six standard errors."""

import io
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from mia_audit.errors import InputError, MechanismError, MissingExtraError
from mia_audit.local_global import _processes, run_aggregators
from mia_audit.local_global.__main__ import main
from mia_audit.mechanisms import SecureHistogram

NOISELESS = SecureHistogram(3, 500.0)


@pytest.fixture(autouse=True)
def no_process_is_left(monkeypatch):
    started, popen = [], subprocess.Popen

    def record(*args, **kwargs):
        started.append(popen(*args, **kwargs))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", record)
    yield
    assert all(process.poll() is not None for process in started)


@pytest.fixture
def alter(monkeypatch):
    """Run some code in each aggregator before it starts."""

    def alter(code):
        script = (
            "import asyncio, os, sys, time\n"
            "from mia_audit.local_global import _aggregator as module\n"
            f"real = module._add_noise\n{textwrap.dedent(code)}\nmodule.main()"
        )
        monkeypatch.setattr(_processes, "_COMMAND", (sys.executable, "-c", script))

    return alter


def test_three_processes_give_the_predicted_error_on_loopback_only(alter, tmp_path):
    log = tmp_path / "addresses"
    alter(f"""
        def watch(event, args):
            if event in ("socket.bind", "socket.connect"):
                with open({str(log)!r}, "a") as file:
                    print(event, args[1][0], file=file)
        sys.addaudithook(watch)
    """)
    histogram, data = SecureHistogram(10_000, 1.0), np.arange(100).repeat(2)
    errors = run_aggregators(histogram, data) - np.bincount(data, minlength=10_000)
    assert errors.std() == pytest.approx(histogram.std_error, rel=0.07)
    assert abs(errors.mean()) < 6 * histogram.std_error / 100
    assert set(log.read_text().splitlines()) == {
        "socket.bind 127.0.0.1",
        "socket.connect 127.0.0.1",
    }


def test_an_aggregator_lost_after_sharing_its_noise_is_not_needed(alter):
    alter("""
        async def lost(mpc, *args):
            share = await real(mpc, *args)
            if mpc.pid == 0:
                os._exit(1)
            return share
        module._add_noise = lost
    """)
    assert run_aggregators(NOISELESS, [0, 2, 2] * 5000).tolist() == [5000, 0, 10_000]


def test_an_aggregator_lost_before_sharing_its_noise_is_an_error(alter, monkeypatch):
    monkeypatch.setattr(_processes, "_GRACE_SECONDS", 0.3)
    alter("""
        async def lost(mpc, *args):
            if mpc.pid == 1:
                await mpc.start()
                raise MemoryError("out of room")
            return await real(mpc, *args)
        module._add_noise = lost
    """)
    with pytest.raises(MechanismError, match=r"Aggregator 2 of 3 was lost.*Nothing was released"):
        run_aggregators(NOISELESS, [0])


@pytest.mark.parametrize(
    ("script", "timeout", "message"),
    [
        ("raise SystemExit('no disk')", 60, "was lost.*no disk"),
        ("print(1, flush=True); input()", 60, "was lost"),
        ("print('hello', flush=True); input()", 60, "not part of the protocol"),
        ("import time; time.sleep(600)", 0.5, "within 0.5 seconds"),
        ("import time; print(1, flush=True); time.sleep(600)", 0.5, "within 0.5 seconds"),
    ],
    ids=["dies at once", "dies while users send", "babbles", "never starts", "never reads"],
)
def test_a_failing_process_is_an_error_and_not_a_hang(monkeypatch, script, timeout, message):
    monkeypatch.setattr(_processes, "_COMMAND", (sys.executable, "-c", script))
    with pytest.raises(MechanismError, match=message):
        run_aggregators(NOISELESS, [0] * 200_000, timeout=timeout)


def test_the_documented_command():
    command = [sys.executable, "-m", "mia_audit.local_global"]
    lines = subprocess.check_output(command, text=True, timeout=120).splitlines()
    assert "10,000 users, 3 aggregator processes" in lines[0]
    assert all(abs(int(row.split()[1]) - int(row.split()[2])) < 60 for row in lines[2:-1])
    assert "3.11 predicted" in lines[-1]


def test_the_command_never_shows_real_users_true_counts(tmp_path, capsys):
    (file := tmp_path / "records.txt").write_text("no\nyes\nyes\n")
    assert main(["--records", str(file)]) == 2
    assert "needs --categories" in capsys.readouterr().err
    assert main(["--records", str(file), "--categories", "yes", "no", "--epsilon", "500"]) == 0
    header, yes, no = (line.split() for line in capsys.readouterr().out.splitlines()[1:4])
    assert header == ["category", "estimate", "detected"]
    assert (yes[:2], no[:2]) == (["yes", "2"], ["no", "1"])


def test_bad_input_is_named(monkeypatch):
    with pytest.raises(InputError, match="honest majority"):
        run_aggregators(SecureHistogram(3, 1.0, 3, 2), [0])
    with pytest.raises(InputError, match="Unknown category 5"):
        run_aggregators(NOISELESS, [5])
    monkeypatch.setitem(sys.modules, "mpyc", None)
    with pytest.raises(MissingExtraError, match=r"mia-audit\[mpc\]"):
        run_aggregators(NOISELESS, [0])


def test_the_command_prints_under_a_narrow_encoding(monkeypatch):
    monkeypatch.setattr(sys, "stdout", narrow := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["--users", "10", "--categories", "是", "否"]) == 0
    narrow.seek(0)
    assert "\\u662f" in narrow.read()
