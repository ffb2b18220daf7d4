"""Values that can be stored in a result file."""

# The module of each class that a file may name. A file never names a module, so a class may move;
# its own name and its fields' names are part of the stored format.
HOMES = {
    "AuditResult": "_audit._result",
    "BestArm": "bandits._studies._result",
    "DP": "_core._claims",
    "Finding": "_trace._result",
    "GDP": "_core._claims",
    "LeakageCurves": "_leakage._result",
    "LeakageSweep": "_leakage._sweep_result",
    "ModelComparison": "local_global._result",
    "ModelExposure": "models._references._result",
    "ModelLeakage": "models._influence._result",
    "OneRun": "stats._one_run",
    "Pair": "neighbours._pair",
    "PrivacyCost": "bandits._studies._result",
    "RecommenderAccuracy": "local_global._result",
    "Regret": "bandits._studies._result",
    "Scores": "stats._scores",
    "StepLeakage": "training._federated._result",
    "TraceResult": "_trace._result",
    "WatchResult": "training._watch._result",
    "Witness": "_audit._witness",
    "ZCDP": "_core._claims",
}


class Record:
    """A dataclass in `HOMES`. Compared or marked fields are stored; a new one needs a default."""
