import base64
import json
import os
import re
import shutil
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import mia_audit as mia
from mia_audit._results._figure import png
from mia_audit.errors import InputError

HOSTILE = "<script>alert(1)</script> $\\frac{$ \x1b[31m [bold]"


@pytest.fixture(scope="module")
def result():
    def mechanism(x, rng):
        return HOSTILE[:30] if x and rng.random() < 0.5 else "usual"

    mechanism.__name__ = HOSTILE
    return mia.audit(mechanism, mia.Pair(0, 1, label=HOSTILE), mia.DP(1), rounds=1000, seed=0)


@pytest.fixture(scope="module")
def curves():
    return mia.leakage_curves(
        mia.populations.Gaussian(np.zeros(9)), np.ones(9), n=20, rounds=2000, seed=0
    )


def test_the_report_says_what_was_found_tested_and_used(result):
    html = result.to_html()
    for text in (
        "Violated: epsilon",
        "Witness",
        "were not tested",
        "To repeat",
        np.__version__,
        "replace",
    ):
        assert text in html
    assert base64.b64decode(re.search('base64,([^"]*)', html)[1]).startswith(b"\x89PNG")


def test_users_text_stays_text(result, curves):
    for html in result.to_html(), result._repr_html_():
        assert "<script" not in html
        assert "&lt;script&gt;" in html
    assert "\x1b" not in str(result) + result.to_html()
    assert png(curves.plot("m", label=HOSTILE))  # Unescaped, the label is invalid mathematics.


def test_a_notebook_gets_a_fragment(curves):
    fragment = curves._repr_html_()
    assert "<html" not in fragment
    assert "<img" in fragment
    assert "<th>predicted</th>" in fragment


def test_plots(result, curves):
    assert [(ax.get_xscale(), ax.get_yscale()) for ax in result.plot().axes] == [("log", "log")] * 2
    labels = [ax.get_xlabel() for ax in curves.plot().axes]
    assert labels == ["false-positive rate", "leakage score m", "noise γ", "sampling rate ρ"]
    figure = curves.plot("noise", label="a")
    assert curves.plot("noise", ax=figure.axes[0], label="b") is figure
    assert len(figure.axes[0].get_legend().get_texts()) == 4
    with pytest.raises(InputError, match="against"):
        curves.plot("time")


def test_an_unwritable_path_is_named(result, tmp_path):
    with pytest.raises(InputError, match="Cannot write the report"):
        result.to_html(tmp_path / "missing" / "report.html")


# The host page frames the report and prints what the browser made of it.
HOST = """<iframe src="report.html"></iframe><pre></pre><script>onload = () => {
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify({
    verdict: page.querySelector(".verdict").innerText,
    widths: [...page.images].map(image => image.naturalWidth),
    active: page.querySelectorAll("script, iframe, object, embed").length,
    addresses: [...page.querySelectorAll("[src], [href]")].map(e => (e.src || e.href).slice(0, 5)),
    fetched: frames[0].performance.getEntriesByType("resource").length,
  });
}</script>"""


def test_a_browser_shows_the_verdict_and_plot_and_fetches_nothing(result, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None and not os.environ.get("CI"):
        pytest.skip("needs chromium on the path")
    result.to_html(tmp_path / "report.html")
    (tmp_path / "host.html").write_text(HOST)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    if sys.platform != "win32" and os.geteuid() == 0:
        flags += " no-sandbox"
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "host.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    seen = json.loads(re.search("<pre>(.*?)</pre>", dom)[1])
    assert seen["verdict"].startswith("Violated")
    assert [width > 500 for width in seen["widths"]] == [True]
    assert (seen["active"], seen["fetched"], set(seen["addresses"])) == (0, 0, {"data:"})


def test_a_report_needs_no_tex(result):
    with matplotlib.rc_context({"text.usetex": True}):
        assert "<img" in result.to_html()


def test_a_plot_can_be_shown(result, monkeypatch):
    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    figure = result.plot()
    figure.show()
    figure.show()
    assert shown == [figure, figure]
    pyplot.close(figure)
