"""Reduces the scores of replies to metrics: over an item's samples, a capability's items, and a suite."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ....schemas.evaluation import Score
from ....schemas.items import Item
from ....schemas.results import Metric, Scores
from ...metrics.statistics import average, bounded_mean, t_interval

# A score's value is named as in an item line. These have another name as metrics.
METRIC_NAMES = {"correct": "accuracy", "correct_norm": "accuracy_norm"}


class ScoredItem(NamedTuple):
    item: Item
    scores: list[Score]  # one for each sample


def metric_values(score: Score) -> dict[str, float]:
    """Return all values of a score by the names of their metrics."""
    values = {METRIC_NAMES.get(name, name): value for name, value in score.values.items()}
    return values if score.metric in values else {score.metric: score.value} | values


def unbounded_metrics(scores: Iterable[Score]) -> set[str]:
    """Return the metrics that have a value outside [0, 1] anywhere, and so are no shares."""
    return {name for score in scores for name, value in metric_values(score).items() if not 0 <= value <= 1}


def main_metric(scored: Sequence[ScoredItem], unbounded: set[str]) -> Metric:
    means = [_mean([score.value for score in scores]) for _, scores in scored]
    return t_interval(means) if scored[0].scores[0].metric in unbounded else bounded_mean(means)


def item_metrics(scored: Sequence[ScoredItem], unbounded: set[str], keeps_partial: bool) -> dict[str, Metric]:
    """Return each metric's mean over the items, in which an item is the mean of its samples.

    Unless `keeps_partial`, a metric is left out if only some of the open, or of the other, items have it.
    """
    kinds = [scored]
    if not keeps_partial:
        kinds = [[entry for entry in scored if bool(entry.item.choices) == kind] for kind in (True, False)]
    means: dict[str, list[float]] = defaultdict(list)
    for entries in kinds:
        for name, values in _means_by_metric(entries).items():
            if keeps_partial or len(values) == len(entries):
                means[name] += values
    return {
        name: t_interval(values) if name in unbounded else bounded_mean(values)
        for name, values in means.items()
    }


def suite_metrics(groups: Sequence[Scores]) -> dict[str, Metric]:
    """Return each metric's plain mean over the capabilities that have it."""
    names = dict.fromkeys(name for group in groups for name in group.metrics)
    return {
        name: average([group.metrics[name] for group in groups if name in group.metrics]) for name in names
    }


def _means_by_metric(scored: Sequence[ScoredItem]) -> dict[str, list[float]]:
    means: dict[str, list[float]] = defaultdict(list)
    for _, scores in scored:
        samples: dict[str, list[float]] = defaultdict(list)
        for score in scores:
            for name, value in metric_values(score).items():
                samples[name].append(value)
        for name, values in samples.items():
            means[name].append(_mean(values))
    return means


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)
