"""Attacks that combine features: clipped and linear sums, logistic regression, boosted trees."""

import functools
import warnings
from typing import Any

import numpy as np

from mia_audit._core._protocols import EventWords, comparison
from mia_audit.scores._learned._features import Features, is_ordinary, row_sums
from mia_audit.scores._learned._row import NAN
from mia_audit.scores._learned._simple import row_hashes

_MOST_LINEAR_ROWS, _MOST_TREE_ROWS = 400_000, 250_000
_MOST_INDICATORS = 256


@functools.cache
def _thread_pools() -> Any:
    import sklearn.ensemble  # noqa: F401  Its OpenMP must be loaded before the pools are listed.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _one_thread() -> Any:
    """A fit must give the same digits on any number of cores, or a resumed audit would differ."""
    return _thread_pools().limit(limits=1)


class Scaler:
    """Robust z-scores, with 0 for whatever is not an ordinary number."""

    def __init__(self, x: np.ndarray) -> None:
        # Sorting puts the gaps last, so each column's quantiles come from its own count.
        sample = x[: max(64, min(20_000, 2**22 // max(x.shape[1], 1)))]
        ordinary = is_ordinary(sample)
        ranked = np.sort(np.where(ordinary, sample, np.inf), axis=0)
        last = np.maximum(ordinary.sum(axis=0) - 1, 0)
        at = np.round(np.outer([0, 0.1, 0.5, 0.9, 1], last)).astype(np.int64)
        least, low, self.centre, high, most = np.nan_to_num(
            np.take_along_axis(ranked, at, 0), posinf=0
        )
        spread = np.where(high > low, (high - low) / 2.5, (most - least) / 2)
        self.unit = np.where(spread > 1e-290, spread, 1.0)

    def __call__(self, x: np.ndarray, columns: Any = slice(None)) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            z = x - self.centre[columns]
            z /= self.unit[columns]
        np.clip(z, -8, 8, out=z)
        z[~is_ordinary(x)] = 0
        return z


def _contrast(values: np.ndarray, member: np.ndarray) -> np.ndarray:
    """The t statistic of each column's difference in means."""
    n, signs = len(values), member - member.mean()
    mean = np.einsum("ij->j", values) / n
    variance = np.einsum("ij,ij->j", values, values) / n - mean**2
    return np.einsum("i,ij->j", signs, values) / np.sqrt(
        np.maximum(variance * (signs**2).sum(), 1e-12)
    )


def evidence(x: np.ndarray, member: np.ndarray, scaler: Scaler) -> tuple[np.ndarray, np.ndarray]:
    """Per column: the t statistic of its mean, and the largest of mean, spread and gaps."""
    shift, strongest = np.empty(x.shape[1]), np.empty(x.shape[1])
    step = max(1, 2**21 // len(x))
    for start in range(0, x.shape[1], step):
        span = slice(start, start + step)
        z, gaps = scaler(x[:, span], span), ~is_ordinary(x[:, span])
        shift[span] = _contrast(z, member)
        others = [np.abs(z, out=z)] + ([gaps.astype(float)] if gaps.any() else [])
        strongest[span] = np.abs([shift[span], *(_contrast(v, member) for v in others)]).max(axis=0)
    return shift, strongest


class _Model:
    title: str
    columns: np.ndarray  # The features that it reads, the most telling first.

    @property
    def reach(self) -> int:
        return int(self.columns.max())

    def describe(self, features: Features, threshold: float, above: bool) -> EventWords:
        names = list(dict.fromkeys(features.name(j) for j in self.columns[:3]))
        more = f" and {len(self.columns) - 3:,} more features" if len(self.columns) > 3 else ""
        return comparison(f"{self.title} ({', '.join(names)}{more})", threshold, above)


class ShiftSum(_Model):
    """A sum over the columns whose mean moves by more than `cutoff` standard errors.

    Clipped between the two sides' means it is the likelihood ratio of Laplace noise; not
    clipped, of independent Gaussian noise. It needs no solver, so it serves wide outputs.
    """

    def __init__(
        self,
        x: np.ndarray,
        member: np.ndarray,
        scaler: Scaler,
        shift: np.ndarray,
        cutoff: float,
        clipped: bool,
    ) -> None:
        order = np.argsort(-np.abs(shift), kind="stable")
        self.columns = order[: max(1, np.count_nonzero(np.abs(shift) > cutoff))]
        self.title = "a clipped sum" if clipped else "a weighted sum"
        self._scaler, self._limits = scaler, None
        self._weights = shift[self.columns] / np.sqrt(len(x))
        if clipped:
            z = scaler(x[:, self.columns], self.columns)
            means = np.sort([z[member].mean(axis=0), z[~member].mean(axis=0)], axis=0)
            # A margin for the means' error keeps the ratio's flat parts inside the ties.
            self._limits = means + np.array([[-3], [3]]) / np.sqrt(len(x))
            self._weights = np.sign(self._weights)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        z = self._scaler(x[:, self.columns], self.columns)
        if self._limits is not None:
            z = np.clip(z, *self._limits) - self._limits.mean(axis=0)
        return row_sums(z * self._weights)


class Logistic(_Model):
    title = "logistic regression's score"

    def __init__(
        self,
        x: np.ndarray,
        member: np.ndarray,
        scaler: Scaler,
        columns: np.ndarray,
        is_label: np.ndarray,
    ) -> None:
        from sklearn.linear_model import LogisticRegression

        rows = min(_MOST_LINEAR_ROWS, 2**25 // len(columns))
        x, member = x[:rows], member[:rows]
        self.columns, self._scaler, self._numeric = columns, scaler, columns[~is_label[columns]]
        self._indicators: list[tuple[int, float]] = []
        for j in columns:
            # Labels, gaps and a number's common values each get a column of their own.
            found, counts = np.unique(x[:5000, j], return_counts=True)
            common = (counts >= counts.sum() / 50) & (len(found) > 2)
            found = found[(counts >= 5) & (is_label[j] | ~is_ordinary(found) | common)]
            self._indicators += [(j, value) for value in found]
        del self._indicators[_MOST_INDICATORS:]
        design = self._design(x)
        self._weights, self._offset = np.zeros(design.shape[1]), 0.0
        if design.shape[1]:
            with _one_thread(), warnings.catch_warnings(action="ignore"):
                fit = LogisticRegression(solver="newton-cholesky", tol=1e-6, max_iter=12)
                # From scikit-learn 1.10 the penalty is given as alpha, the inverse of C.
                fit.set_params(**{"alpha": 2.0} if hasattr(fit, "alpha") else {"C": 0.5})
                fit.fit(design, member)
            self._weights, self._offset = fit.coef_[0], float(fit.intercept_[0])

    def _design(self, x: np.ndarray) -> np.ndarray:
        design = np.empty((len(x), len(self._numeric) + len(self._indicators)), order="F")
        design[:, : len(self._numeric)] = self._scaler(x[:, self._numeric], self._numeric)
        for k, (j, value) in enumerate(self._indicators, start=len(self._numeric)):
            design[:, k] = np.isnan(x[:, j]) if np.isnan(value) else x[:, j] == value
        return design

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return row_sums(self._design(x) * self._weights) + self._offset


class Trees(_Model):
    title = "the boosted trees' score"

    def __init__(self, x: np.ndarray, member: np.ndarray, columns: np.ndarray) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        self.columns, member = columns, member[:_MOST_TREE_ROWS]
        self._model = HistGradientBoostingClassifier(
            learning_rate=0.25,
            max_iter=40,
            max_leaf_nodes=16,
            min_samples_leaf=max(20, len(member) // 1000),
            l2_regularization=5.0,
            early_stopping=True,
            validation_fraction=0.15,
            n_iter_no_change=4,
            random_state=0,
        )
        with _one_thread(), warnings.catch_warnings(action="ignore"):
            self._model.fit(self._design(x[:_MOST_TREE_ROWS]), member)

    def _design(self, x: np.ndarray) -> np.ndarray:
        return np.nan_to_num(x[:, self.columns], nan=-NAN, posinf=NAN / 2, neginf=-NAN / 2)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        design = self._design(x)
        back: Any = slice(None)
        if len(x) > 2000 and len(np.unique(row_hashes(design[:2000]))) < 1200:
            _, first, back = np.unique(row_hashes(design), return_index=True, return_inverse=True)
            design = design[first]
        with _one_thread():
            return self._model.decision_function(np.ascontiguousarray(design))[back]
