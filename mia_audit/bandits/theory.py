"""What privacy must cost a bandit policy, and what it need not.

After Azize, "Privacy-Utility Trade-offs in Sequential Decision-Making under Uncertainty",
chapters 3 to 5, and Azize and Basu (arXiv:2209.02570 and arXiv:2309.00557). Wherever a `claim`
is optional, None means no privacy.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from mia_audit._core import _checks
from mia_audit._core._claims import DP, ZCDP, Claim, check_claim, pure_epsilon
from mia_audit.errors import InputError

__all__ = [
    "characteristic_times",
    "coupling_kl",
    "group_privacy",
    "linear_minimax_regret",
    "linear_regret_lower_bound",
    "minimax_regret",
    "regime_boundary",
    "regret_lower_bound",
    "regret_upper_bound",
    "sample_lower_bound",
]


def _parameters(claim: Claim | None, *, zcdp: bool) -> tuple[float, float]:
    """Epsilon and rho, each infinite where the claim does not state it."""
    if claim is None:
        return math.inf, math.inf
    if (epsilon := pure_epsilon(check_claim(claim))) is not None:
        return _checks.number("epsilon", epsilon, above=0), math.inf
    if zcdp and isinstance(claim, ZCDP):
        return math.inf, _checks.number("rho", claim.rho, above=0)
    known = "DP(epsilon) with no delta" + " and for ZCDP(rho)" * zcdp
    raise InputError(f"This bound is known for {known}, not for {claim}.")


def checked_means(means: ArrayLike, family: str = "bernoulli") -> np.ndarray:
    array = _checks.floats("means", means, ndim=1).copy()
    if len(array) < 2:
        raise InputError(f"There must be at least two arms, got {len(array)}.")
    bernoulli = _checks.one_of("family", family, ("bernoulli", "gaussian")) == "bernoulli"
    if bernoulli and (bad := (array < 0) | (array > 1)).any():
        raise InputError(f"Bernoulli means must lie in [0, 1], got {array[bad][0]:g}.")
    return array


def only_best(means: np.ndarray) -> int:
    best = np.flatnonzero(means >= means.max() - 1e-12)
    if len(best) > 1:
        raise InputError(
            f"Arms {best[0]} and {best[1]} tie for the best mean, {means.max():g}, and no number "
            "of samples tells them apart. There must be one best arm."
        )
    return int(best[0])


def _kl(p: Any, q: Any) -> Any:
    return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q)


def _distances(means: ArrayLike, family: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each worse arm's gap, and its KL divergence and total variation from the best."""
    array = checked_means(means, family)
    best = array.max()
    gaps = best - (worse := array[array < best - 1e-12])
    if family == "gaussian":
        return gaps, gaps**2 / 2, special.erf(gaps / math.sqrt(8))
    return gaps, np.maximum(_kl(worse, best), 2 * gaps**2), gaps  # Pinsker's, against rounding.


def regret_lower_bound(
    means: ArrayLike,
    claim: DP | None = None,
    *,
    horizon: int,
    family: str = "bernoulli",
    tight: bool = False,
) -> float:
    """ln T · Σ Δ / min(KL, ε·TV): the regret that every consistent policy reaches as T grows.

    It holds in the limit only, so a run can lie below it. `family` is "bernoulli", or "gaussian"
    with unit variance. With `tight`, Bernoulli arms get the larger bound of arXiv:2505.05613.

    >>> from mia_audit import DP
    >>> round(regret_lower_bound([0.75, 0.625, 0.5, 0.375, 0.25], DP(0.1), horizon=10**7))
    645
    """
    epsilon, _ = _parameters(claim, zcdp=False)
    gaps, kl, tv = _distances(means, family)
    information = np.minimum(kl, epsilon * tv)
    if tight and family != "bernoulli":
        raise InputError("The tight bound is known for Bernoulli arms only; drop tight=True.")
    if tight and epsilon < math.inf:
        best = checked_means(means).max()
        between = np.maximum(best - gaps, special.expit(special.logit(best) - epsilon))
        information = epsilon * (between - best + gaps) + _kl(between, best)
    return float(math.log(_checks.count("horizon", horizon)) * np.sum(gaps / information))


def regime_boundary(means: ArrayLike, *, family: str = "bernoulli") -> float:
    """The epsilon below which privacy raises `regret_lower_bound`: the largest KL / TV of an arm.

    >>> round(regime_boundary([0.75, 0.625, 0.5, 0.375, 0.25]), 2)
    1.1
    """
    _, kl, tv = _distances(means, family)
    return float(np.max(kl / tv, initial=0.0))


def regret_upper_bound(
    means: ArrayLike, claim: DP | ZCDP, *, horizon: int, alpha: float = 3.1
) -> float:
    """The proven limit on the mean regret of `AdaPUCB` (for DP) or `AdaCUCB` (for zCDP).

    It holds at every horizon, for any rewards in [0, 1], and needs alpha > 3.
    """
    epsilon, rho = _parameters(check_claim(claim), zcdp=True)
    alpha = _checks.number("alpha", alpha, above=3)
    gaps = _distances(means, "bernoulli")[0]
    log = alpha * math.log(_checks.count("horizon", horizon))
    if epsilon < math.inf:
        return float(np.sum(16 * log / np.minimum(gaps, epsilon) + 3 * alpha / (alpha - 3)))
    return float(np.sum(8 * log / gaps + 8 * math.sqrt(log / rho) + 2 * alpha / (alpha - 3)))


def _within_reach(bound: float, most: float) -> float:
    if bound > most:
        raise InputError(
            f"The formula gives {bound:.4g}, more than any policy can lose in so few steps, so it "
            "does not apply. Use a longer horizon or a weaker claim."
        )
    return bound


def minimax_regret(n_arms: int, claim: DP | ZCDP | None = None, *, horizon: int) -> float:
    """Regret that every policy suffers on some unit Gaussian arms with means in [0, 1].

    The larger of √(T(K-1))/27 and (K-1)/(22ε), or for zCDP with ρ <= 1, √((K-1)/ρ)/124.

    >>> round(minimax_regret(5, horizon=10**4), 2)
    7.41
    """
    epsilon, rho = _parameters(claim, zcdp=True)
    worse = _checks.count("n_arms", n_arms, at_least=2) - 1
    steps = _checks.count("horizon", horizon)
    private = math.sqrt(worse / rho) / 124 if rho <= 1 else worse / (22 * epsilon)
    return _within_reach(max(math.sqrt(steps * worse) / 27, private), steps)


def linear_minimax_regret(d: int, claim: DP | ZCDP | None = None, *, horizon: int) -> float:
    """The same for the arms [-1, 1]^d.

    The larger of d√T/(8e²) and d/(4eε), or for zCDP with ρ <= 1, d/(4e^2.25·√ρ).
    """
    epsilon, rho = _parameters(claim, zcdp=True)
    d, steps = _checks.count("d", d), _checks.count("horizon", horizon)
    private = math.exp(-2.25) / math.sqrt(rho) if rho <= 1 else math.exp(-1) / epsilon
    return _within_reach(d * max(math.exp(-2) * math.sqrt(steps) / 8, private / 4), 2 * d * steps)


def linear_regret_lower_bound(
    features: ArrayLike, theta: ArrayLike, claim: DP | None = None, *, horizon: int
) -> float:
    """`regret_lower_bound` for linear arms with unit Gaussian noise.

    It is ln T times the least Σ wΔ over allocations w for which each worse arm a has
    aᵀ(Σ w·aaᵀ)⁻¹a <= Δ·min(Δ, ε·s)/2, where s = Σ_j |a_jᵀ(a - a*)| / ‖a_j‖².

    >>> round(linear_regret_lower_bound([[1, 0], [0, 1]], [1.0, 0.5], horizon=1000), 1)
    27.6
    """
    epsilon, _ = _parameters(claim, zcdp=False)
    arms, weights = _checks.floats("features", features, ndim=2), _checks.floats("theta", theta)
    if weights.shape != arms.shape[1:]:
        raise InputError(f"theta must have shape {arms.shape[1:]}, got {weights.shape}.")
    log = math.log(_checks.count("horizon", horizon))
    means = checked_means(arms @ weights, "gaussian")
    top = only_best(means)
    best, worse, gaps = arms[top], np.delete(arms, top, 0), means[top] - np.delete(means, top)
    norms = (arms**2).sum(axis=1)
    spread = (np.abs((worse - best) @ arms[norms > 0].T) / norms[norms > 0]).sum(axis=1)
    # The best arm is pulled for free, so only what is orthogonal to it has to be learned.
    if norms[top]:
        worse = worse - np.outer(worse @ best, best) / norms[top]
    basis, lengths, _ = np.linalg.svd(worse, full_matrices=False)
    basis = basis[:, lengths > 1e-9 * math.sqrt(norms.max())]
    if not basis.size:
        return 0.0
    return log * _cheapest_allocation(basis, gaps, gaps * np.minimum(gaps, epsilon * spread) / 2)


def _cheapest_allocation(arms: np.ndarray, gaps: np.ndarray, limits: np.ndarray) -> float:
    """The least cost. It equals the least largest variance / limit that a cost of 1 can buy."""

    def products(shares: np.ndarray) -> np.ndarray:
        return arms @ np.linalg.solve((arms.T * (shares / gaps)) @ arms, arms.T)

    def excess(shares: np.ndarray) -> np.ndarray:
        return np.diag(products(shares)) / limits

    def slopes(x: np.ndarray) -> np.ndarray:
        inner = products(x[1:])
        return np.c_[np.ones(len(gaps)), inner**2 / gaps / (limits * unit)[:, None]]

    # Reweighting toward the binding arms comes close, so the solver starts well scaled.
    shares = duals = np.full(len(gaps), 1 / len(gaps))
    for _ in range(300):
        duals = duals * np.sqrt(excess(shares)) + 1e-300
        duals /= duals.sum()
        shares = shares * np.sqrt((duals / limits) @ products(shares) ** 2 / gaps)
        shares = np.maximum(shares / shares.sum(), 1e-10)
    unit = excess(shares).max()
    found = optimize.minimize(
        lambda x: (x[0], np.eye(len(x))[0]),
        np.r_[1.0, shares],
        jac=True,
        method="SLSQP",
        bounds=[(0, None)] + [(1e-10, 1)] * len(gaps),
        constraints=[
            {"type": "ineq", "fun": lambda x: x[0] - excess(x[1:]) / unit, "jac": slopes},
            {"type": "eq", "fun": lambda x: x[1:].sum() - 1},
        ],
        options={"maxiter": 300, "ftol": 1e-10},
    ).x[1:]
    return float(min(excess(s).max() * s.sum() for s in (shares, found)))


def characteristic_times(means: ArrayLike) -> tuple[float, float]:
    """T*_KL and T*_TV of Bernoulli arms: the samples per ln(1/δ), without privacy and times ε.

    >>> [round(time, 1) for time in characteristic_times([0.95, 0.9, 0.9, 0.9, 0.5])]
    [395.5, 82.2]
    """
    array = checked_means(means)
    best, worse = array.max(), np.delete(array, only_best(array))

    def allocation(level: float) -> tuple[np.ndarray, float]:
        """Each worse arm's pulls per pull of the best at this evidence, and Σ kl*/kl_a."""
        low, high = worse.copy(), np.full(len(worse), best)
        for _ in range(50):  # The evidence falls as the pooled mean moves toward the best arm's.
            pooled = (low + high) / 2
            ratios = (best - pooled) / (pooled - worse)
            more = _kl(best, pooled) + ratios * _kl(worse, pooled) > level
            low, high = np.where(more, pooled, low), np.where(more, high, pooled)
        return ratios, float(np.sum(_kl(best, pooled) / _kl(worse, pooled)))

    # kl(best, second) is infinite when the second mean is 0, so the search needs another limit.
    second = worse.max()
    even = _kl(best, (best + second) / 2) + _kl(second, (best + second) / 2)
    low, high = 0.0, float(min(_kl(best, second), 4 * even))
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(45):
            ratios, balance = allocation(level := (low + high) / 2)
            low, high = (level, high) if 0 <= balance < 1 else (low, level)
    gaps = best - worse
    return float((1 + ratios.sum()) / level), float(1 / gaps.min() + np.sum(1 / gaps))


def sample_lower_bound(means: ArrayLike, claim: DP | None = None, *, delta: float) -> float:
    """max(T*_KL, T*_TV/ε)·ln(1/3δ): the least mean stopping time on Bernoulli arms.

    It binds every policy that names a wrong arm with chance at most `delta` on all such arms.
    """
    epsilon, _ = _parameters(claim, zcdp=False)
    log = math.log(1 / (3 * _checks.number("delta", delta, above=0, below=1)))
    kl_time, tv_time = characteristic_times(means)
    return max(kl_time, tv_time / epsilon) * max(log, 0.0)


def group_privacy(claim: Claim, size: int) -> Claim:
    """What a claim about one row implies for inputs that differ in `size` rows.

    >>> from mia_audit import ZCDP
    >>> print(group_privacy(ZCDP(0.5), 3))
    4.5-zCDP
    """
    claim, size = check_claim(claim), _checks.count("size", size)
    if not isinstance(claim, DP):  # Mu grows as the size does, and rho as its square.
        factor = size ** (2 if claim.parameter == "rho" else 1)
        return type(claim)(factor * claim.value, relation=claim.relation)
    # δ(1 + e^ε + ... + e^((k-1)ε)), from applying the claim once per row.
    terms = size * special.exprel(min(size * claim.epsilon, 700)) / special.exprel(claim.epsilon)
    delta = claim.delta and float(claim.delta * terms)
    if delta >= 1 or (delta and size * claim.epsilon > 700):
        raise InputError(f"{claim} says nothing about groups of {size}: their delta reaches 1.")
    return DP(size * claim.epsilon, delta, relation=claim.relation)


def coupling_kl(claim: DP | ZCDP, variations: ArrayLike, *, input_kl: float | None = None) -> float:
    """The most KL divergence between a private mechanism's outputs on two laws of its input.

    The rows are independent, and row t's two laws are `variations[t]` apart in total variation.
    The bound is εΣv, or ρ((Σv)² + Σv(1 - v)), and never more than `input_kl`. For a bandit, v_t
    is that of the arm played at step t; average the bound over runs in the first environment.

    >>> from mia_audit import DP
    >>> coupling_kl(DP(0.5), [0.25] * 8)
    1.0
    """
    epsilon, rho = _parameters(check_claim(claim), zcdp=True)
    v = _checks.floats("variations", variations, ndim=1)
    if (bad := (v < 0) | (v > 1)).any():
        raise InputError(f"Total variations lie in [0, 1], got {v[bad][0]:g}.")
    most = math.inf
    if input_kl not in (None, math.inf):
        most = _checks.number("input_kl", input_kl, at_least=0)
    bound = epsilon * v.sum() if rho == math.inf else rho * (v.sum() ** 2 + v @ (1 - v))
    return float(min(bound, most))
