"""Audit a mechanism inside a test suite."""

import warnings
from collections.abc import Sequence
from typing import Any

from mia_audit._audit._job import audit
from mia_audit._audit._result import AuditResult
from mia_audit._audit._verdict import NOT_REFUTED
from mia_audit._core._claims import Claim
from mia_audit._core._protocols import Mechanism
from mia_audit._game._crafters import Game
from mia_audit._trace._job import trace
from mia_audit._trace._result import NOTHING_FLAGGED, TraceResult
from mia_audit.errors import AuditWarning
from mia_audit.neighbours._search import Search

__all__ = ["assert_not_flagged", "assert_not_violated"]


def assert_not_violated(
    mechanism: Mechanism, game: Search | Game | Sequence[Game], claim: Claim, **audit_options: Any
) -> AuditResult:
    """Fail if an audit refutes the claim, or could not have: it is then inconclusive.

    The defaults are ``seed=0`` and ``confidence=0.9999``, so a correct mechanism fails at most
    one build in 10,000 even if it ignores the seed. The audit's notes become warnings.

    >>> import mia_audit as mia
    >>> mean = mia.mechanisms.LaplaceMean(1.0, bounds=(0, 1))
    >>> assert_not_violated(mean, mia.Pair([0, 0], [0, 1]), mean.claim).verdict
    'not refuted'
    """
    __tracebackhide__ = True  # pytest then points at the caller's line.
    result = audit(mechanism, game, claim, **{"seed": 0, "confidence": 0.9999, **audit_options})
    if result.verdict != NOT_REFUTED:
        raise AssertionError(str(result))
    for note in result.notes:
        warnings.warn(note, AuditWarning, stacklevel=2)
    return result


def assert_not_flagged(
    mechanism: Mechanism, game: Search | Game | Sequence[Game], claim: Claim, **trace_options: Any
) -> TraceResult:
    """Fail if a trace flags the release, or cannot follow it in full.

    The default is ``seed=0``. The trace's notes become warnings.

    >>> import mia_audit as mia
    >>> mean = mia.mechanisms.LaplaceMean(1.0, bounds=(0, 1))
    >>> assert_not_flagged(mean, mia.Pair([0, 0], [0, 1]), mean.claim).spent
    1.0
    """
    __tracebackhide__ = True
    result = trace(mechanism, game, claim, **{"seed": 0, **trace_options})
    if result.verdict != NOTHING_FLAGGED:
        raise AssertionError(str(result))
    for note in result.notes:
        warnings.warn(note, AuditWarning, stacklevel=2)
    return result
