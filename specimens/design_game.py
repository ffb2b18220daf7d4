"""The literal game on several published means of 600 records, whose groups differ."""

from dataclasses import dataclass

import numpy as np

import mia_audit as mia

RECORDS, COLUMNS = 600, 150
_ROW = np.arange(RECORDS)
_SIZES = np.searchsorted([30, 200], _ROW, "right")
_THIRDS, _QUARTERS = (
    np.searchsorted([40, 250], _ROW, "right"),
    np.searchsorted([1, 4, 10], _ROW % 20, "right"),
)


@dataclass(frozen=True)
class Published:
    """`releases` as `rank_canaries` takes them, and the groupings along which the means differ."""

    releases: list[np.ndarray]
    differ_by: list[np.ndarray]

    @property
    def masks(self) -> np.ndarray:
        split = (
            [one] if one.dtype == bool else np.unique(one)[:, None] == one for one in self.releases
        )
        return np.vstack(list(split))


DESIGNS = {
    "One mean": Published([_ROW >= 0], []),
    "Groups of 30, 170 and 400": Published([_SIZES], [_SIZES]),
    "Six running means": Published([end > _ROW for end in range(100, 700, 100)], [_ROW // 100]),
    "Margins of a 3 × 4 table": Published([_THIRDS, _QUARTERS], [_THIRDS, _QUARTERS]),
    "Everyone, and all but 40": Published([_ROW >= 0, _ROW >= 40], [_ROW >= 40]),
}


def first_row(design: Published, noises: list[float], rounds: int) -> list[tuple[float, float]]:
    """Row 0's (predicted, measured) advantage at each noise γ.

    The ranking sees one table. The game draws every record afresh, and its adversary knows the
    true means and uses the likelihood ratio of a normal release.
    """
    rng = np.random.default_rng(0)
    p = np.tile(rng.uniform(0.35, 0.65, COLUMNS), (RECORDS, 1))
    for groups in design.differ_by:
        p += rng.uniform(-0.15, 0.15, (6, COLUMNS))[groups.astype(int)]
    table = 1.0 * (rng.random(p.shape) < p)
    sizes = design.masks.sum(axis=1)
    means = design.masks / sizes[:, None]
    without, with_target = np.empty((2, rounds, len(means), COLUMNS))
    for i in range(rounds):
        records = (rng.random(p.shape, dtype=np.float32) < p).astype(np.float64)
        without[i] = means @ records
        with_target[i] = without[i] + np.outer(means[:, 0], table[0] - records[0])
    shift, found = np.outer(means[:, 0], table[0] - p[0]), []
    for noise in noises:
        covariances = np.einsum("ai,ij,bi->jab", means, p * (1 - p), means) + np.diag(
            noise**2 / sizes
        )
        weights = np.einsum("jab,bj->aj", np.linalg.pinv(covariances, 1e-10), shift)
        added = rng.normal(size=without.shape) * (noise / np.sqrt(sizes))[:, None]
        threshold = (weights * (means @ p + shift / 2)).sum()
        tpr, fpr = (
            np.mean(np.tensordot(side + added, weights) > threshold)
            for side in (with_target, without)
        )
        ranking = mia.rank_canaries(table, releases=design.releases, noise=noise)
        found.append((ranking.loc[0, "advantage"], tpr - fpr))
    return found
