"""Estimators and intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...schemas.results import Metric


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


def average(metrics: Sequence[Metric]) -> Metric:
    """Return the mean of independent scores. The distances to their interval's ends add as variances do."""
    value = math.fsum(metric.value for metric in metrics) / len(metrics)
    below = math.hypot(*(metric.value - metric.low for metric in metrics)) / len(metrics)
    above = math.hypot(*(metric.high - metric.value for metric in metrics)) / len(metrics)
    return Metric(value, value - below, value + above)


def exponential(metric: Metric) -> Metric:
    return Metric(*(math.exp(min(value, 700)) for value in (metric.value, metric.low, metric.high)))


@dataclass
class Ratio:
    """The ratio of two sums over a stream of items, neither negative, with a delta-method t interval."""

    count: int = 0
    top: float = 0.0
    bottom: float = 0.0
    top_squares: float = 0.0
    products: float = 0.0
    bottom_squares: float = 0.0

    @classmethod
    def of_mean(cls, count: int, total: float, squares: float) -> Ratio:
        return cls(count, total, count, squares, total, count)

    def add(self, top: float, bottom: float) -> None:
        self.count += 1
        self.top, self.bottom = self.top + top, self.bottom + bottom
        self.top_squares += top * top
        self.products += top * bottom
        self.bottom_squares += bottom * bottom

    def metric(self) -> Metric:
        from scipy.special import stdtrit

        value, reach = self.top / self.bottom, 0.0
        if self.count > 1:
            residual = max(0.0, self.top_squares - 2 * value * self.products + value**2 * self.bottom_squares)
            error = math.sqrt(residual * self.count / (self.count - 1)) / self.bottom
            reach = float(stdtrit(self.count - 1, 0.975)) * error
        return Metric(value, min(value, max(0.0, value - reach)), value + reach)
