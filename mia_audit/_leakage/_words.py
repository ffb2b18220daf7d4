"""Phrases that the reports on leakage share."""

ADVERSARY = (
    "The adversary knew the population and used the covariance score, but did not know the other "
    "records. One who does can learn far more."
)


def release_words(
    n: int, noise: float, subsample: float, sampling: str = "rows", mechanism: str | None = None
) -> str:
    words = f"the mean of {n:,} records" + protection_words(noise, subsample, sampling)
    return words if mechanism is None else f"{mechanism}, predicted as {words}"


def protection_words(noise: float, subsample: float, sampling: str = "rows") -> str:
    sampled = f", {100 * subsample:.3g}% sampled by {sampling}" if subsample < 1 else ""
    return sampled + (f", with noise {noise:.3g}" if noise else "")
