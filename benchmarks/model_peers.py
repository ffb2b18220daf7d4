"""Three forests of 50 trees, each fitted on half of digits, are attacked by `models.attack` and
by each peer. SACRO-ML and the stack have 64 references. ART's black-box attack is given half of the
true memberships. A row gives the AUC and the percentage found at 1% and at 0.1% false positives,
pooled over the forests, and the CPU seconds for one. The last percentage rests on about three false
positives.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import sklearn

from benchmarks._measure import Figure
from benchmarks._model_peers import REFERENCES, targets
from benchmarks._peers import run_beside
from mia_audit import models
from mia_audit.models._references._tables import figures

TITLE = "Attacking a forest, beside ART and SACRO-ML"
_SAME_FORESTS = f"scikit-learn=={sklearn.__version__}"
_REQUIREMENTS = {
    "art": ["adversarial-robustness-toolbox==1.20.1", "packaging", _SAME_FORESTS],
    # Newer releases of torch and xgboost bring gigabytes of GPU libraries.
    "sacroml": ["torch==2.13.0", "sacroml==2.0.1", "xgboost<2.1", _SAME_FORESTS],
}


def _ours(forest: Any, members: Any, others: Any) -> tuple[list[Any], float]:
    start = time.process_time()
    records = models.attack(forest, members, others, references=REFERENCES, seed=0).records
    taken = time.process_time() - start
    return [records["score"][records["member"] == side] for side in (True, False)], taken


def _pooled(runs: list[Any]) -> tuple[float, ...]:
    inside, outside = (np.concatenate([sides[i] for sides, _ in runs]) for i in (0, 1))
    member = np.arange(len(inside) + len(outside)) < len(inside)
    auc, *powers = figures(np.r_[inside, outside][None], member[None])
    return auc, *(100 * power for power in powers), float(np.mean([taken for _, taken in runs]))


def run() -> Iterator[Figure]:
    cell = "{:.3f} / {:.1f} / {:.1f}, {:.1f} s".format
    art, sacroml = (
        _pooled(run_beside(name, requirements, "benchmarks._model_peers", name))
        for name, requirements in _REQUIREMENTS.items()
    )
    ours = _pooled([_ours(*target) for target in targets()])
    yield Figure("ART 1.20.1, black box", cell(*art))
    yield Figure("SACRO-ML 2.0.1, online LiRA", cell(*sacroml))
    ahead = all(ours[i] > peer[i] for peer in (art, sacroml) for i in (0, 2))
    goal = "ahead of both in AUC and at 0.1%; no slower than SACRO-ML"
    yield Figure("The stack", cell(*ours), goal, ahead and ours[3] <= sacroml[3])
