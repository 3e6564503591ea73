"""Says whether each change is an improvement, a regression or too small to tell."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from ...schemas.results import Metric
from ..arrays import Array
from ..metrics.statistics import average
from . import paired
from .changes import IMPROVED, LEVEL, REGRESSED, Change
from .sensitivity import Sensitivity

_SMALLEST_CHANGE_OF_INTEREST = 0.02  # of a score's range, or of a loss


class _Test(NamedTuple):
    comparison: dict[str, Any]  # what is reported
    terms: Array  # what each item adds to the difference
    range: float | None  # of the score; None for a loss, where lower is better


def give_verdicts(steps: Sequence[Sequence[Change]], leaked: Collection[str]) -> list[dict[str, Any]]:
    """Give each step from one model to the next its comparisons and its verdict.

    The tests of all steps are corrected together for their number.
    """
    tests_by_step = [[*(_test(change, leaked) for change in step), *_average_test(step)] for step in steps]
    tests = [test for step in tests_by_step for test in step]
    p_values = paired.holm([paired.p_value(test.terms) for test in tests])
    for test, p in zip(tests, p_values, strict=True):
        test.comparison.update(_verdict(test, p, len(tests)))
    comparisons_by_step = [[test.comparison for test in step] for step in tests_by_step]
    return [{"verdict": _overall(step), "comparisons": step} for step in comparisons_by_step]


def has_regressed(steps: Sequence[dict[str, Any]]) -> bool:
    return any(comparison["verdict"] == REGRESSED for step in steps for comparison in step["comparisons"])


def _verdict(test: _Test, p: float, test_count: int) -> dict[str, Any]:
    change = test.comparison["difference"]["value"]
    sensitivity = Sensitivity(test.terms * len(test.terms), test_count, test.range)
    outcome = {"p": p, "detectable": sensitivity.detectable()}
    if p <= paired.LEVEL:
        is_better = change < 0 if test.range is None else change > 0
        return outcome | {"verdict": IMPROVED if is_better else REGRESSED}
    scale = test.range or test.comparison["before"]["value"]
    to_settle = max(abs(change), _SMALLEST_CHANGE_OF_INTEREST * scale)
    needed = sensitivity.items_needed(to_settle)
    return outcome | {"verdict": LEVEL, "to_settle": to_settle, "items_needed": needed}


def _test(change: Change, leaked: Collection[str]) -> _Test:
    series = change.before
    comparison = {"evaluation": change.evaluation, "capability": series.capability, "metric": series.metric}
    comparison |= change.scores()
    clean = [index for index, key in enumerate(series.keys) if key not in leaked]
    leaks: dict[str, Any] = {}
    if len(clean) < len(series.keys):
        without_leaked = Change("", series.take(clean), change.after.take(clean)).scores() if clean else None
        leaks = {"leaked": len(series.keys) - len(clean), "without_leaked": without_leaked}
    return _Test(comparison | leaks, change.terms(), series.range)


def _average_test(step: Sequence[Change]) -> list[_Test]:
    """Each capability weighs the same. An item that several evaluations share still counts as one."""
    main_changes = [change for change in step if change.before.is_main and change.before.is_share]
    if len(main_changes) < 2:
        return []
    terms: defaultdict[object, float] = defaultdict(float)
    for change in main_changes:
        for identity, term in zip(change.before.identities(), change.terms().tolist(), strict=True):
            terms[identity] += term / len(main_changes)
    comparison: dict[str, Any] = {"evaluation": "", "capability": "", "metric": "average"}
    comparison |= {"count": len(terms), "capabilities": len(main_changes)}
    scores = [change.scores() for change in main_changes]
    for name in ("before", "after", "difference"):
        comparison[name] = asdict(average([Metric(**score[name]) for score in scores]))
    return [_Test(comparison, np.array(list(terms.values())), 1.0)]


def _overall(comparisons: list[dict[str, Any]]) -> str:
    """The average decides. Where it shows nothing, one regression outweighs any gains."""
    verdicts = [comparison["verdict"] for comparison in comparisons]
    if verdicts and comparisons[-1]["metric"] == "average" and verdicts[-1] != LEVEL:
        return str(verdicts[-1])
    if REGRESSED in verdicts:
        return REGRESSED
    return IMPROVED if IMPROVED in verdicts else LEVEL
