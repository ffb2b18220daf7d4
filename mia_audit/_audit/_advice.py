"""When a trace could settle what an audit left open."""

from mia_audit._audit._choose import Choice
from mia_audit._audit._result import AuditResult
from mia_audit._audit._verdict import STRONG_FROM, WEAK_BELOW
from mia_audit.scores._learned._learn import Learned

_MANY_VALUES = 8
_TRACE = "mia_audit.trace (or mia-audit trace) checks each noisy step in a few hundred calls"


def trace_advice(result: AuditResult, choice: Choice) -> str:
    """Judged from the outputs, since counting a mechanism's draws would take a call too many.

    Many draws show either as many noisy values or, once combined, as a weak attack.
    """
    if result.violated:
        return ""
    if result.ceiling <= result.claim.value:
        return f"This {result.claim.parameter} is beyond the reach of these rounds. {_TRACE}."
    wide = isinstance(choice.adversary, Learned) and choice.adversary.features.raw >= _MANY_VALUES
    if wide and result.lower_bound < STRONG_FROM * result.claim.value:
        return f"The output has many noisy values, among which one bad step hardly shows. {_TRACE}."
    if result.lower_bound < WEAK_BELOW * result.claim.value:
        return f"If the mechanism draws noise many times, one bad step hardly shows. {_TRACE}."
    return ""
