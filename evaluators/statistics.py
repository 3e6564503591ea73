"""Estimators and intervals."""

import math
from collections.abc import Sequence

from ..schemas.results import Metric


def pass_at_k(n: int, passed: int, k: int) -> float:
    """Return 1 - C(n - passed, k) / C(n, k), as a sum of logs that neither overflows nor cancels."""
    if n - passed < k:
        return 1.0
    fewer, more = sorted((passed, k))  # the ratio is symmetric in the two
    return abs(math.expm1(math.fsum(math.log1p(-more / (n - i)) for i in range(fewer))))


def bounded_mean(scores: Sequence[float]) -> Metric:
    """Return the mean of scores in [0, 1] with a 95% interval over the items.

    Each end is a quantile of the Bayesian bootstrap of the scores plus one imagined item, a 0 for the low end
    and a 1 for the high end, taken from the beta distribution with the same two moments. For scores that are
    all 0 or 1 this is exactly Clopper-Pearson; for fractional ones it narrows with their variance.
    """
    value = math.fsum(scores) / len(scores)
    return Metric(
        value, min(value, _quantile([*scores, 0.0], 0.025)), max(value, _quantile([*scores, 1.0], 0.975))
    )


def _quantile(scores: list[float], level: float) -> float:
    from scipy.special import betaincinv

    mean = math.fsum(scores) / len(scores)
    variance = math.fsum((score - mean) ** 2 for score in scores) / len(scores) / (len(scores) + 1)
    if variance < 1e-18:
        return mean
    weight = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * weight, (1 - mean) * weight, level))
