"""A plugin for `make test-versions`: skip whatever imports a package of the full `dev` extra."""

import re

import pytest

_MISSING = re.compile(
    r"No module named '(torch|opacus|dp_accounting|opendp|mabwiser|nbformat)['.]|mia-audit\[torch\]"
)


def _skip_if_missing(report):
    if report.failed and (found := _MISSING.search(str(report.longrepr).rsplit("\nE  ")[-1])):
        report.outcome, report.longrepr = (
            "skipped",
            (report.fspath, 0, f"needs {found[1] or 'torch'}"),
        )
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skip_if_missing((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skip_if_missing((yield))
