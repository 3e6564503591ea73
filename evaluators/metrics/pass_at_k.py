"""From verdicts to pass@k."""

from collections import Counter
from collections.abc import Sequence

from ...schemas.errors import InputError
from ...schemas.grading import Verdict
from ...schemas.results import Metric
from .statistics import bounded_mean, pass_at_k

_USUAL_K = (1, 10, 100)


def choose_k(asked: Sequence[int], n: int, whose: str) -> list[int]:
    """`n` is the fewest samples that a problem has, and `whose` says where that number comes from."""
    if asked and max(asked) > n:
        raise InputError(
            f"k = {max(asked)} is above n = {n} ({whose}): pass@k needs at least k samples for each problem. "
            f"Lower -k, or make more samples."
        )
    return sorted(set(asked)) or [k for k in _USUAL_K if k <= n]


class Tally:
    def __init__(self) -> None:
        self.samples: Counter[int] = Counter()
        self.kinds: Counter[str] = Counter()
        self.weakly_tested: set[int] = set()  # problems
        self._passed: dict[str, Counter[int]] = {"pass": Counter(), "base_pass": Counter()}

    def add(self, problem: int, verdict: Verdict) -> None:
        self.samples[problem] += 1
        self.kinds[verdict.kind] += 1
        if verdict.has_weak_tests:
            self.weakly_tested.add(problem)
        self._passed["pass"][problem] += verdict.passed
        if verdict.base_passed is not None:
            self._passed["base_pass"][problem] += verdict.base_passed

    def metrics(self, ks: Sequence[int]) -> dict[str, Metric]:
        return {
            f"{name}@{k}": bounded_mean(
                [pass_at_k(n, passed[problem], k) for problem, n in self.samples.items()]
            )
            for name, passed in self._passed.items()
            if len(passed) == len(self.samples)
            for k in ks
        }
