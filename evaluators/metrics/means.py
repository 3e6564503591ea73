"""The mean of items' scores, whether they are shares or any numbers."""

import math
from collections.abc import Sequence

from ...schemas.results import Metric
from .statistics import bounded_mean


def are_shares(scores: Sequence[float]) -> bool:
    return min(scores) >= 0 and max(scores) <= 1


def mean_with_interval(scores: Sequence[float]) -> Metric:
    """Scores outside [0, 1] have no known bounds, and get Student's 95% interval."""
    if are_shares(scores):
        return bounded_mean(scores)
    return t_interval(scores)


def t_interval(scores: Sequence[float]) -> Metric:
    from scipy.special import stdtrit

    count = len(scores)
    mean = math.fsum(scores) / count
    if count == 1:
        return Metric(mean, mean, mean)
    standard_error = math.hypot(*(score - mean for score in scores)) / math.sqrt(count * (count - 1))
    half_width = float(stdtrit(count - 1, 0.975)) * standard_error
    return Metric(mean, mean - half_width, mean + half_width)
