"""Statuses 0, 1 and 3 come only from a finished verdict, and no failure loses a result."""

import errno
import os
import subprocess
import sys

import pytest

import mia_audit as mia
from mia_audit._results import _archive

CODE = """
import asyncio, atexit, ctypes, os, signal, time

def exits(x): os._exit(0)
def exits_natively(x): ctypes.CDLL(None).exit(1)
def is_killed(x): os.kill(os.getpid(), signal.SIGKILL)
def cancelled(x): raise asyncio.CancelledError
def closes(x): raise GeneratorExit
def hangs(x): time.sleep(600)
def leaks(x): return x
def hides(x):
    atexit.register(os._exit, 0)
    return x
def moves(x):
    os.chdir(os.path.dirname(__file__) + "/elsewhere")
    return x
"""
OPTIONS = "--pair 0 1 --epsilon 1 --rounds 200 --score m.py:leaks"


@pytest.fixture(autouse=True)
def code(tmp_path):
    (tmp_path / "m.py").write_text(CODE)


def command(folder, words, stdout=subprocess.PIPE):
    line = [sys.executable, "-m", "mia_audit", *f"audit m.py:{words} {OPTIONS}".split()]
    return subprocess.run(
        line, cwd=folder, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [("exits", "with status 0"), ("exits_natively", "with status 1"), ("is_killed", "by signal 9")],
)
def test_code_that_ends_the_process_gives_status_2(tmp_path, name, message):
    done = command(tmp_path, name)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"ended {message}" in done.stderr


def test_a_finished_verdict_keeps_its_status(tmp_path):
    assert command(tmp_path, "hides").returncode == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("cancelled", "raised CancelledError"),
        ("closes", "GeneratorExit"),
        ("hangs --timeout 0.2", "timeout of 0.2 s"),
    ],
)
def test_other_failures_give_status_2(cli, words, message):
    run = cli(f"audit m.py:{words} {OPTIONS}")
    assert (run.status, run.out) == (2, "")
    assert message in run.err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_gives_status_2_and_still_saves(tmp_path):
    with open("/dev/full", "w") as full:
        done = command(tmp_path, "leaks --save r.mia", full)
    assert done.returncode == 2
    assert "Cannot write to standard output" in done.stderr
    assert mia.load(tmp_path / "r.mia").violated


def test_a_failed_save_keeps_the_earlier_file_and_still_reports(cli, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(_archive.zipfile.ZipFile, "writestr", full)
    (tmp_path / "r.mia").write_text("earlier")
    run = cli(f"audit m.py:leaks {OPTIONS} --save r.mia --report r.html")
    assert run.status == 2
    assert "Violated" in run.out
    assert "No space left" in run.err
    assert (tmp_path / "r.mia").read_text() == "earlier"
    assert "Violated" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_read_only_report_is_refused_before_the_run(cli, tmp_path, monkeypatch):
    (tmp_path / "r.html").write_text("earlier")
    # A superuser may write whatever the mode says.
    monkeypatch.setattr(os, "access", lambda path, mode: (str(path), mode) != ("r.html", os.W_OK))
    run = cli(f"audit m.py:hangs {OPTIONS} --report r.html")
    assert run.status == 2
    assert "read-only" in run.err


def test_files_go_where_they_were_named_if_the_mechanism_moves(cli, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    assert cli(f"audit m.py:moves {OPTIONS} --checkpoint run --save r.mia").status == 1
    assert (tmp_path / "r.mia").exists()
    assert len(list((tmp_path / "run").glob("*.block"))) == 50
    assert not list((tmp_path / "elsewhere").iterdir())
