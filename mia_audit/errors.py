"""The exceptions and the warning that mia_audit raises."""

__all__ = [
    "AuditWarning",
    "CheckpointError",
    "DependentRoundsError",
    "InputError",
    "MechanismError",
    "MiaAuditError",
    "MissingExtraError",
]


class MiaAuditError(Exception):
    """Base of every error raised on purpose."""


class InputError(MiaAuditError, ValueError):
    """An argument or a file cannot be used as given."""


class MechanismError(MiaAuditError, RuntimeError):
    """The user's mechanism, crafter or score raised, or returned something unusable."""


class DependentRoundsError(MechanismError):
    """The rounds are not independent, so no bound from them is valid."""


class CheckpointError(MiaAuditError, RuntimeError):
    """A checkpoint cannot be read, written or resumed."""


class MissingExtraError(MiaAuditError, ImportError):
    """An optional dependency is not installed."""


class AuditWarning(UserWarning):
    """A result was produced, but one of its premises is doubtful."""
