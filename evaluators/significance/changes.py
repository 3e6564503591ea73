"""The change from one model to another: pairs their items, and measures the difference."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ...schemas.errors import InputError
from ...schemas.results import Metric
from ..arrays import Array
from ..metrics.statistics import bounded_mean, t_interval
from .series import KINDS, Series, spread_of

IMPROVED, REGRESSED, LEVEL = "improved", "regressed", "no measurable change"
_ITEMS_NAMED = 3  # in an error
_ROUNDING = 1e-9
# These settings name a run or follow from the others, so they are expected to differ.
_IGNORED_SETTINGS = {
    *("model", "weights", "samples", "content", "pairs", "benchmark", "corpus", "file", "limit", "tasks"),
    *("benchmark_problems", "subset", "isolation", "references", "by", "against"),
    *("replies", "reply_field", "scorer_values"),
}


class Evaluation(NamedTuple):
    """One evaluation of one model."""

    model: str
    result: dict[str, Any]
    series: list[Series]


@dataclass
class Change:
    evaluation: str
    before: Series
    after: Series  # in the order of `before`

    def terms(self) -> Array:
        """Return what each item adds to the difference."""
        return np.asarray(self.after.shares() - self.before.shares())

    def difference(self) -> Metric:
        terms = self.terms()
        count = len(terms)
        value = float(terms.sum())
        if self.before.spread is not None:
            return t_interval((self.after.values - self.before.values).tolist())
        if scale := self.before.range:
            # Each item's change lies in [-scale, scale], which is mapped to [0, 1] and back.
            share = bounded_mean(np.clip((count * terms / scale + 1) / 2, 0, 1).tolist())
            return Metric(value, scale * (2 * share.low - 1), scale * (2 * share.high - 1))
        half_width = abs(value)
        if count > 1:
            sizes = np.asarray(self.before.sizes)
            residuals = terms - value * sizes / sizes.sum()
            standard_error = math.sqrt(residuals @ residuals * count / (count - 1))
            half_width = float(stdtrit(count - 1, 0.975)) * standard_error
        return Metric(value, value - half_width, value + half_width)

    def scores(self) -> dict[str, Any]:
        return {
            "count": len(self.before.keys),
            "before": asdict(self.before.score()),
            "after": asdict(self.after.score()),
            "difference": asdict(self.difference()),
        }

    def flipped(self) -> Iterator[dict[str, Any]]:
        """Yield the items whose main score changed. Every document's loss changes, so none is listed."""
        if not (self.before.is_main and self.before.range):
            return
        before, after = self.before.values, self.after.values
        for index in np.flatnonzero(np.abs(after - before) > _ROUNDING):
            yield {
                "evaluation": self.evaluation,
                "item": self.before.names[index],
                "metric": self.before.metric,
                "before": float(before[index]),
                "after": float(after[index]),
                "change": IMPROVED if after[index] > before[index] else REGRESSED,
            }


def pair(name: str, before: Evaluation, after: Evaluation) -> list[Change]:
    """Match metrics and items by their content. If they do not match, the error says which."""

    def mismatch(what: str, first: object, second: object) -> InputError:
        return InputError(
            f"Cannot compare {name}: the {what} differ. {before.model} has {first}, "
            f"and {after.model} has {second}."
        )

    commands = before.result["command"], after.result["command"]
    if KINDS[commands[0]] != KINDS[commands[1]]:
        raise mismatch("metrics", f"those of {commands[0]}", f"those of {commands[1]}")
    settings = before.result["settings"], after.result["settings"]
    if settings[0].get("scorer_source") != settings[1].get("scorer_source"):
        scorers = [", ".join(side.get("scorers", ["the built-in ones"])) for side in settings]
        second_scorer = "another version of it" if scorers[0] == scorers[1] else scorers[1]
        raise mismatch("scorers", scorers[0], f"{second_scorer}. Score both with the same one")
    only_before, only_after = _unmatched_items(before, after), _unmatched_items(after, before)
    if KINDS[commands[0]] == "code" and (edited := sorted(set(only_before) & set(only_after))):
        raise InputError(
            f"Cannot compare {name}: the tests or prompts of {_first_few(edited)} differ between the runs"
        )
    if only_before or only_after:
        raise mismatch("items", f"{_first_few(only_before)} to itself", f"{_first_few(only_after)} to itself")
    series_before, series_after = _by_name(before), _by_name(after)
    common = [key for key in series_before if key in series_after]
    if {capability for capability, _ in common} != {capability for capability, _ in series_before}:
        raise mismatch("metrics", _metric_names(before), _metric_names(after))
    tokenizers = [side.get("tokenizers", {}) for side in settings]
    changes: dict[tuple[str, str], Change] = {}
    for capability, metric in common:
        if tokenizers[0].get(metric) != tokenizers[1].get(metric):
            raise mismatch("metrics", *(f"{metric} on {side.get(metric)} tokens" for side in tokenizers))
        first, second = series_before[capability, metric], series_after[capability, metric]
        index_by_identity = {identity: index for index, identity in enumerate(second.identities())}
        identities = first.identities()
        if index_by_identity.keys() != set(identities):
            if not first.is_main and "scorer_values" in settings[0]:
                continue  # a user's scorer gave this value for only some replies
            described = f"its own ones under {capability or metric}"
            raise mismatch("items", described, described)
        second = second.take([index_by_identity[identity] for identity in identities])
        is_main = all(earlier != capability for earlier, _ in changes)
        changes[capability, metric] = Change(name, *_on_one_scale(replace(first, is_main=is_main), second))
    return list(changes.values())


def differences(name: str, before: Evaluation, after: Evaluation) -> Iterator[dict[str, Any]]:
    """Yield the settings that differ. A verdict cannot tell their effect from that of the model."""
    first, second = before.result["settings"], after.result["settings"]
    for setting in first:
        if setting in second and first[setting] != second[setting] and setting not in _IGNORED_SETTINGS:
            yield {"evaluation": name, "setting": setting, "before": first[setting], "after": second[setting]}


def _on_one_scale(first: Series, second: Series) -> tuple[Series, Series]:
    """Where scores have no known bounds, those of both sides together set the scale."""
    if first.spread is None and second.spread is None:
        return first, second
    spread = spread_of(np.concatenate([first.values, second.values]))
    return replace(first, spread=spread), replace(second, spread=spread)


def _by_name(evaluation: Evaluation) -> dict[tuple[str, str], Series]:
    return {(series.capability, series.metric): series for series in evaluation.series}


def _metric_names(evaluation: Evaluation) -> str:
    return ", ".join(f"{series.capability} {series.metric}".strip() for series in evaluation.series)


def _unmatched_items(one: Evaluation, other: Evaluation) -> list[str]:
    """Return the names of the items that only the first has."""
    others = {identity for series in other.series for identity in series.identities()}
    names = {
        identity: name
        for series in one.series
        for identity, name in zip(series.identities(), series.names, strict=True)
    }
    return [name for identity, name in names.items() if identity not in others]


def _first_few(names: list[str]) -> str:
    listed = ", ".join(map(repr, names[:_ITEMS_NAMED])) or "none"
    return f"{listed} and {len(names) - _ITEMS_NAMED} more" if len(names) > _ITEMS_NAMED else listed
