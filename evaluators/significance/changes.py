"""The change from one model to another: for each capability, and on average."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ...schemas.errors import InputError
from ...schemas.results import Metric
from ..arrays import Array
from ..metrics.statistics import average, bounded_mean
from . import paired
from .sensitivity import Sensitivity
from .series import KINDS, Series

IMPROVED, REGRESSED, LEVEL = "improved", "regressed", "no measurable change"
_WORTH_SETTLING = 0.02  # of a score's range, or of a loss
_NAMED = 3
# What is reported, what each item adds, and the score's range.
_Test = tuple[dict[str, Any], Array, float | None]
# These name a run or follow from the others.
_NO_DIFFERENCE = {
    *("model", "weights", "samples", "content", "pairs", "benchmark", "corpus", "file", "limit", "tasks"),
    *("benchmark_problems", "subset", "isolation", "references", "by", "against"),
}


class Scored(NamedTuple):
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
        return np.asarray(self.after.shares() - self.before.shares())

    def difference(self) -> Metric:
        terms, count = self.terms(), len(self.before.keys)
        if scale := self.before.range:
            found = bounded_mean(np.clip((count * terms / scale + 1) / 2, 0, 1).tolist())
            return Metric(float(terms.sum()), scale * (2 * found.low - 1), scale * (2 * found.high - 1))
        value, sizes = float(terms.sum()), np.asarray(self.before.sizes)
        rest = terms - value * sizes / sizes.sum()
        reach = (
            stdtrit(count - 1, 0.975) * math.sqrt(rest @ rest * count / (count - 1))
            if count > 1
            else abs(value)
        )
        return Metric(value, value - float(reach), value + float(reach))

    def scores(self) -> dict[str, Any]:
        found = {"before": self.before.score(), "after": self.after.score(), "difference": self.difference()}
        return {"count": len(self.before.keys)} | {name: asdict(metric) for name, metric in found.items()}

    def flipped(self) -> Iterator[dict[str, Any]]:
        before, after = self.before.values, self.after.values
        for at in (
            np.flatnonzero(np.abs(after - before) > 1e-9) if self.before.is_main and self.before.range else ()
        ):
            yield {
                "evaluation": self.evaluation,
                "item": self.before.names[at],
                "metric": self.before.metric,
                "before": float(before[at]),
                "after": float(after[at]),
                "change": IMPROVED if after[at] > before[at] else REGRESSED,
            }


def pair(evaluation: str, before: Scored, after: Scored) -> list[Change]:
    """Match metrics and items by their content, or refuse by name."""
    ours, theirs = ({(own.capability, own.metric): own for own in side.series} for side in (before, after))

    def refuse(what: str, own: object, other: object) -> InputError:
        return InputError(
            f"Cannot compare {evaluation}: the {what} differ. {before.model} has "
            f"{own}, and {after.model} has {other}."
        )

    commands = before.result["command"], after.result["command"]
    if KINDS[commands[0]] != KINDS[commands[1]]:
        raise refuse("metrics", *(f"those of {command}" for command in commands))
    lone = _lone(before, after), _lone(after, before)
    if changed := sorted(set(lone[0]) & set(lone[1]) if KINDS[commands[0]] == "code" else ()):
        raise InputError(
            f"Cannot compare {evaluation}: the tests or prompts of {_some(changed)} differ between the runs"
        )
    if any(lone):
        raise refuse("items", *(f"{_some(own)} to itself" if own else "none to itself" for own in lone))
    common = [key for key in ours if key in theirs]
    if {capability for capability, _ in common} != {capability for capability, _ in ours}:
        raise refuse(
            "metrics", *(", ".join(" ".join(key).strip() for key in side) for side in (ours, theirs))
        )
    ways = [side.result["settings"].get("tokenizers", {}) for side in (before, after)]
    for _, metric in common:
        if ways[0].get(metric) != ways[1].get(metric):
            raise refuse("metrics", *(f"{metric} on {own.get(metric)} tokens" for own in ways))
    changes: list[Change] = []
    for key in common:
        places = {identity: at for at, identity in enumerate(theirs[key].identities())}
        if places.keys() != set(identities := ours[key].identities()):
            raise refuse("items", *(f"its own ones under {key[0] or key[1]}" for _ in range(2)))
        is_main = all(change.before.capability != key[0] for change in changes)
        changes.append(
            Change(
                evaluation,
                replace(ours[key], is_main=is_main),
                theirs[key].take([places[own] for own in identities]),
            )
        )
    return changes


def differences(evaluation: str, before: Scored, after: Scored) -> Iterator[dict[str, Any]]:
    """Yield the settings that differ, which a verdict on the models cannot tell apart from them."""
    one, other = before.result["settings"], after.result["settings"]
    for name in one:
        if name in other and one[name] != other[name] and name not in _NO_DIFFERENCE:
            yield {"evaluation": evaluation, "setting": name, "before": one[name], "after": other[name]}


def judge(steps: Sequence[Sequence[Change]], leaked: Collection[str]) -> list[dict[str, Any]]:
    """Give each step its comparisons and its verdict. All their tests are corrected together."""
    tests = [[*(_test(change, leaked) for change in step), *_average(step)] for step in steps]
    every = [test for own in tests for test in own]
    for (found, terms, widest), p in zip(
        every, paired.holm([paired.p_value(test[1]) for test in every]), strict=True
    ):
        change = found["difference"]["value"]
        sensitivity = Sensitivity(terms * len(terms), len(every), widest)
        found["p"], found["detectable"] = p, sensitivity.detectable()
        found["verdict"] = (
            LEVEL if p > paired.LEVEL else IMPROVED if (change > 0) == bool(widest) else REGRESSED
        )
        if found["verdict"] == LEVEL:
            found["to_settle"] = max(abs(change), _WORTH_SETTLING * (widest or found["before"]["value"]))
            found["items_needed"] = sensitivity.items_needed(found["to_settle"])
    comparisons = [[found for found, *_ in own] for own in tests]
    return [{"verdict": _overall(own), "comparisons": own} for own in comparisons]


def has_regressed(steps: Sequence[dict[str, Any]]) -> bool:
    return any(own["verdict"] == REGRESSED for step in steps for own in step["comparisons"])


def _test(change: Change, leaked: Collection[str]) -> _Test:
    own = change.before
    found = {
        "evaluation": change.evaluation,
        "capability": own.capability,
        "metric": own.metric,
    } | change.scores()
    clean = [at for at, key in enumerate(own.keys) if key not in leaked]
    if len(clean) < len(own.keys):
        found["leaked"] = len(own.keys) - len(clean)
        found["without_leaked"] = (
            Change("", own.take(clean), change.after.take(clean)).scores() if clean else None
        )
    return found, change.terms(), own.range


def _average(step: Sequence[Change]) -> Iterator[_Test]:
    """Each capability weighs the same. An item that several evaluations share still counts as one."""
    mains = [change for change in step if change.before.is_main and change.before.range == 1]
    if len(mains) > 1:
        terms: defaultdict[object, float] = defaultdict(float)
        for change in mains:
            for identity, term in zip(change.before.identities(), change.terms().tolist(), strict=True):
                terms[identity] += term / len(mains)
        scores = [change.scores() for change in mains]
        means = {
            name: asdict(average([Metric(**own[name]) for own in scores]))
            for name in ("before", "after", "difference")
        }
        found = {"evaluation": "", "capability": "", "metric": "average", "count": len(terms)}
        found["capabilities"] = len(mains)
        yield found | means, np.array(list(terms.values())), 1.0


def _overall(comparisons: list[dict[str, Any]]) -> str:
    """The average decides. Where it shows nothing, one regression outweighs any gains."""
    verdicts = [own["verdict"] for own in comparisons]
    if verdicts and comparisons[-1]["metric"] == "average" and verdicts[-1] != LEVEL:
        return str(verdicts[-1])
    return REGRESSED if REGRESSED in verdicts else IMPROVED if IMPROVED in verdicts else LEVEL


def _lone(one: Scored, other: Scored) -> list[str]:
    """Return the names of the items that only the first has."""
    ours, theirs = (
        {
            identity: name
            for own in side.series
            for identity, name in zip(own.identities(), own.names, strict=True)
        }
        for side in (one, other)
    )
    return [name for identity, name in ours.items() if identity not in theirs]


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:_NAMED])) + (
        f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    )
