"""Estimators and intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...schemas.results import Metric

_MAX_EXPONENT = 700  # exp() overflows a float just above 709


def pass_at_k(n: int, passed: int, k: int) -> float:
    """Return 1 - C(n - passed, k) / C(n, k), as a sum of logs that neither overflows nor cancels."""
    if n - passed < k:
        return 1.0
    fewer, more = sorted((passed, k))  # the ratio is symmetric in the two
    log_ratio = math.fsum(math.log1p(-more / (n - i)) for i in range(fewer))
    return abs(math.expm1(log_ratio))


def bounded_mean(scores: Sequence[float]) -> Metric:
    """Return the mean of scores in [0, 1] with a 95% interval over the items.

    Each end is a quantile of the Bayesian bootstrap of the scores plus one imagined item, a 0 for the low end
    and a 1 for the high end, taken from the beta distribution with the same two moments. For scores that are
    all 0 or 1 this is exactly Clopper-Pearson; for fractional ones it narrows with their variance.
    """
    value = math.fsum(scores) / len(scores)
    low = _quantile([*scores, 0.0], 0.025)
    high = _quantile([*scores, 1.0], 0.975)
    return Metric(value, min(value, low), max(value, high))


def _quantile(scores: list[float], level: float) -> float:
    from scipy.special import betaincinv

    mean = math.fsum(scores) / len(scores)
    variance = math.fsum((score - mean) ** 2 for score in scores) / len(scores) / (len(scores) + 1)
    if variance < 1e-18:
        return mean
    weight = mean * (1 - mean) / variance - 1
    return float(betaincinv(mean * weight, (1 - mean) * weight, level))


def t_interval(scores: Sequence[float]) -> Metric:
    """Return the mean of scores that have no known bounds, with Student's 95% interval."""
    from scipy.special import stdtrit

    count = len(scores)
    mean = math.fsum(scores) / count
    if count == 1:
        return Metric(mean, mean, mean)
    standard_error = math.hypot(*(score - mean for score in scores)) / math.sqrt(count * (count - 1))
    half_width = float(stdtrit(count - 1, 0.975)) * standard_error
    return Metric(mean, mean - half_width, mean + half_width)


def average(metrics: Sequence[Metric]) -> Metric:
    """Return the mean of independent scores. The distances to their interval's ends add as variances do."""
    value = math.fsum(metric.value for metric in metrics) / len(metrics)
    below = math.hypot(*(metric.value - metric.low for metric in metrics)) / len(metrics)
    above = math.hypot(*(metric.high - metric.value for metric in metrics)) / len(metrics)
    return Metric(value, value - below, value + above)


def capped_exp(value: float) -> float:
    return math.exp(min(value, _MAX_EXPONENT))


def exponential(metric: Metric) -> Metric:
    return Metric(capped_exp(metric.value), capped_exp(metric.low), capped_exp(metric.high))


@dataclass
class Ratio:
    """The ratio of two sums over a stream of items, neither negative, with a delta-method t interval."""

    count: int = 0
    numerator: float = 0.0
    denominator: float = 0.0
    numerator_squares: float = 0.0
    products: float = 0.0
    denominator_squares: float = 0.0

    @classmethod
    def of_mean(cls, count: int, total: float, squares: float) -> Ratio:
        """The mean of `count` values, from their sum and the sum of their squares."""
        return cls(count, total, count, squares, total, count)

    def add(self, numerator: float, denominator: float) -> None:
        self.count += 1
        self.numerator += numerator
        self.denominator += denominator
        self.numerator_squares += numerator * numerator
        self.products += numerator * denominator
        self.denominator_squares += denominator * denominator

    def metric(self) -> Metric:
        from scipy.special import stdtrit

        value = self.numerator / self.denominator
        margin = 0.0
        if self.count > 1:
            residual = max(
                0.0, self.numerator_squares - 2 * value * self.products + value**2 * self.denominator_squares
            )
            standard_error = math.sqrt(residual * self.count / (self.count - 1)) / self.denominator
            margin = float(stdtrit(self.count - 1, 0.975)) * standard_error
        return Metric(value, min(value, max(0.0, value - margin)), value + margin)
