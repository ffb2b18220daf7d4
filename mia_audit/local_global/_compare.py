"""How many users each privacy model needs to find and count the categories of a population."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mia_audit._core import _checks
from mia_audit._run._runner import Folder
from mia_audit.errors import InputError
from mia_audit.local_global._result import ModelComparison
from mia_audit.local_global._study import mean_and_error, study, user_counts
from mia_audit.mechanisms import LaplaceHistogram, RandomizedResponse, Rappor, SecureHistogram
from mia_audit.mechanisms._counting._detection import Estimates
from mia_audit.mechanisms._counting._randomized_response import LN_3
from mia_audit.mechanisms._counting._rappor_decoder import Decoder, TooManyCandidates, report_rates

_USERS = tuple(step * 10**power for power in range(2, 8) for step in (1, 3))[:-1]


def compare_models(
    distribution: Any = None,
    epsilon: float = LN_3,
    *,
    users: Any = _USERS,
    repeats: int = 20,
    alpha: float = 0.05,
    rappor: Rappor | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    n_jobs: int | None = None,
    checkpoint: Folder = None,
) -> ModelComparison:
    """Measure what local and global privacy find out about a population, by number of users.

    Each model estimates the share of every category and tests which are present. The servers'
    tallies are drawn from their exact laws, so a billion users cost no more than a hundred, and
    then go through the mechanisms' own decoders.

    Parameters
    ----------
    distribution : list, dict or Series, optional
        A probability or count for each category, with zeros for candidates that no one holds.
        By default 100 categories have probabilities ∝ exp(−i/20), and 100 more have none.
    epsilon : float
    users : list of int
        By default from 100 to 10,000,000.
    repeats : int
        Populations drawn for each number of users.
    alpha : float
        The chance that an absent category is reported as present.
    rappor : Rappor, optional
        It must claim `epsilon`. By default it has one hash, 64 cohorts, q = 0.75, the p that
        `epsilon` needs, and 32 bits for every 200 categories.
    seed, progress, n_jobs, checkpoint
        As in `mia_audit.audit`.

    Examples
    --------
    >>> result = compare_models({"a": 90, "b": 9, "c": 1, "d": 0}, 1.0, repeats=5, seed=0)
    >>> needed = result.users_needed(error=0.01)
    >>> bool(needed["Laplace, replace"] < needed["randomized response"])
    True
    """
    shares, sizes = _shares(distribution), user_counts(users)
    epsilon = _checks.number("epsilon", epsilon, above=0, at_most=30)
    repeats = _checks.count("repeats", repeats, at_least=2)
    alpha = _checks.number("alpha", alpha, above=0, at_most=0.5)
    models = _Models(shares, epsilon, _matching(rappor, epsilon, len(shares)), alpha)
    options = {"seed": seed, "n_jobs": n_jobs, "checkpoint": checkpoint, "progress": progress}
    plan = {"epsilon": epsilon, "alpha": alpha}
    data = {"distribution": shares, "rappor": models.rappor}
    found, seed = study("compare_models", models, sizes, repeats, plan=plan, data=data, **options)
    notes = []
    if (refused := found[:, :, -1, -1] > 0).any():
        notes.append(
            f"RAPPOR's decoder could not tell the categories apart in {refused.sum():,} runs, with "
            f"up to {sizes[refused.any(axis=0)].max():,} users. Those runs count as finding "
            "nothing."
        )
    if shares.all():
        notes.append("Every category is present, so F1 does not penalise false detections.")
    means, errors = mean_and_error(found[..., :-1].swapaxes(1, 2))
    return ModelComparison(
        epsilon=epsilon,
        users=sizes,
        distribution=shares,
        repeats=repeats,
        alpha=alpha,
        rappor=repr(models.rappor),
        seed=seed,
        notes=tuple(notes),
        _means=means,
        _errors=errors,
    )


def _shares(distribution: Any) -> np.ndarray:
    if distribution is None:
        distribution = np.r_[np.exp(-np.arange(100) / 20), np.zeros(100)]
    if isinstance(distribution, Mapping):
        distribution = list(distribution.values())
    try:
        weights = _checks.floats("distribution", distribution, ndim=1)
    except InputError as error:
        raise InputError(
            f"{error} Pass one weight per category; for a column of records, its value_counts()."
        ) from None
    if len(weights) < 2 or weights.min() < 0 or not weights.any():
        raise InputError(
            "distribution must hold at least two weights, none negative and not all zero; got "
            f"{len(weights):,} from {weights.min():g} to {weights.max():g}."
        )
    weights = weights / weights.max()
    return weights / weights.sum()


def _matching(rappor: Rappor | None, epsilon: float, categories: int) -> Rappor:
    if rappor is None:
        # At ln 3 this is p = 0.5. A fixed q keeps the variance for rare strings within about 4/3
        # of the best choice at every epsilon, where a fixed p would be unfair to RAPPOR.
        p = 1 / (1 + math.exp(epsilon) / 3)
        return Rappor(bits=32 * math.ceil(categories / 200), p=p)
    if not isinstance(rappor, Rappor):
        raise InputError(f"rappor must be a mechanisms.Rappor, got {type(rappor).__name__}.")
    if not math.isclose(rappor.claim.epsilon, epsilon, rel_tol=1e-3):
        raise InputError(
            f"rappor claims epsilon {rappor.claim.epsilon:.4g} but the other models would get "
            f"{epsilon:.4g}. Pass epsilon=rappor.claim.epsilon to compare like with like."
        )
    return rappor


def _f1_precision_recall(detected: np.ndarray, present: np.ndarray) -> tuple[float, float, float]:
    hits, flagged, wanted = (detected & present).sum(), detected.sum(), present.sum()
    return 2 * hits / (flagged + wanted), hits / flagged if flagged else 1.0, hits / wanted


def response_tally(survey: RandomizedResponse, counts: np.ndarray, rng: Any) -> np.ndarray:
    """The tally of randomized responses by users with these true counts."""
    truthful = rng.binomial(counts, survey._truthful)
    return truthful + rng.multinomial((counts - truthful).sum(), [1 / len(counts)] * len(counts))


def rappor_tally(decoder: Decoder, counts: np.ndarray, rng: Any) -> tuple[np.ndarray, np.ndarray]:
    """What `tally` would find in one report from each user, given the candidates' true counts."""
    rappor, cells = decoder.rappor, decoder.design.tocoo()
    groups = 2 * rappor.cohorts
    holders = rng.multinomial(counts, [1 / groups] * groups).T.reshape(2, rappor.cohorts, -1)
    sizes = holders.sum(axis=2)
    sets = np.array(
        [
            np.bincount(cells.row, half[cells.row // rappor.bits, cells.col], cells.shape[0])
            for half in holders
        ],
        dtype=np.int64,
    ).reshape(2, rappor.cohorts, -1)
    low, high = report_rates(rappor)
    return rng.binomial(sets, high) + rng.binomial(sizes[..., None] - sets, low), sizes


class _Models:
    """Runs each of `MODELS`, in that order, on one population."""

    def __init__(self, shares: np.ndarray, epsilon: float, rappor: Rappor, alpha: float) -> None:
        self.rappor, self._shares, self._alpha, categories = rappor, shares, alpha, len(shares)
        self._histograms = (
            LaplaceHistogram(categories, epsilon, "add-remove"),
            LaplaceHistogram(categories, epsilon, "replace"),
            SecureHistogram(categories, epsilon),
        )
        self._nothing = Estimates(np.zeros(categories), np.nan, np.full(categories, np.nan))
        self._survey = RandomizedResponse(epsilon, categories=categories)
        self._decoder = Decoder(rappor, [str(i) for i in range(categories)])

    def __call__(self, users: int, rng: np.random.Generator) -> list[tuple[float, ...]]:
        """Each model's F1, precision, recall and error, and whether its decoder refused."""
        rows: list[tuple[float, ...]] = []
        for estimates, correction in self._run(rng.multinomial(users, self._shares), rng):
            found = _f1_precision_recall(
                estimates.detected(self._alpha, correction), self._shares > 0
            )
            error = np.sqrt(np.mean((estimates.estimate / users - self._shares) ** 2))
            rows.append((*found, error, estimates is self._nothing))
        return rows

    def _run(self, counts: np.ndarray, rng: Any) -> Iterator[tuple[Estimates, str]]:
        for histogram in self._histograms:
            yield histogram._estimates(counts + histogram._noise(rng, 1)[0]), "none"
        yield self._survey._estimates(response_tally(self._survey, counts, rng)), "none"
        try:
            decoded = self._decoder.estimates(*rappor_tally(self._decoder, counts, rng))
        except TooManyCandidates:
            decoded = self._nothing
        yield decoded, "none"
        yield decoded, "bonferroni"
