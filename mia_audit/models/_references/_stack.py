"""The default attack: a classifier over the other attacks' scores, trained on the references."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_limits

from mia_audit.models._references._attacks import References

_TRAINING_ROWS = 50_000
_SCORED_AT_ONCE = 200_000


def _features(known: References, signal: np.ndarray) -> np.ndarray:
    """Shape (models, rows, features), for signals of shape (models, rows)."""
    inside, outside = known.inside, known.outside
    columns = (
        signal,
        known.lira_t(signal),
        known.lira(signal, pooled=True),
        known.base(signal),
        (signal - outside.mean) / np.sqrt(outside.shrunk),
        (signal - inside.mean) / np.sqrt(inside.shrunk),
        outside.mean,
        inside.mean,
        inside.mean - outside.mean,
        np.log(outside.shrunk),
        np.log(inside.shrunk),
    )
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def _training_set(known: References) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of references plays the target against the rest."""
    inside, outside = known.signals
    readings, rows = inside.shape
    kept = np.random.default_rng(0).permutation(rows)[: _TRAINING_ROWS // 2]
    parts = [
        _features(known.without(i), np.array([outside[i], inside[i]]))[:, kept]
        for i in range(min(readings, -(-_TRAINING_ROWS // (2 * rows))))
    ]
    features = np.concatenate(parts, axis=1)
    return features.reshape(-1, features.shape[-1]), np.repeat([0, 1], features.shape[1])


def stack_scores(known: References, signal: np.ndarray) -> np.ndarray:
    """The log-odds of membership, at even prior odds, for signals of shape (models, rows)."""
    trees = HistGradientBoostingClassifier(
        max_iter=60, max_leaf_nodes=12, learning_rate=0.12, early_stopping=False, random_state=0
    )
    line = make_pipeline(
        FunctionTransformer(np.arcsinh),
        StandardScaler(),
        LogisticRegression(solver="newton-cholesky"),
    )
    # Training saw one pair fewer. With two pairs that is too unlike, so each is used alone.
    views = [known.without(0), known.without(1)] if known.inside.count == 2 else [known]
    scores, step = np.zeros(signal.shape), max(1, _SCORED_AT_ONCE // signal.shape[1])
    with threadpool_limits(1):  # Threads gain nothing at this size, and stall on a busy machine.
        training = _training_set(known)
        models = trees.fit(*training), line.fit(*training)
        for start in range(0, len(signal), step):
            for view in views:
                features = _features(view, signal[start : start + step])
                flat = features.reshape(-1, features.shape[-1])
                odds = sum(model.decision_function(flat) for model in models)
                scores[start : start + step] += np.reshape(odds, features.shape[:2])
    return scores / (len(models) * len(views))
