"""`sum` as it was before Python 3.12, which the published benchmarks' tests were made with.

Since 3.12 Python corrects the rounding when it sums floats, and some tests depend on the last digit: with the
correction, the reference of HumanEval+'s problem 32 does not converge.

"""

import builtins
from functools import reduce
from operator import add
from typing import Any

_corrected_sum = builtins.sum
_REPEATABLE = (list, tuple, range, set)


def plain_sum(iterable: Any, /, start: Any = 0) -> Any:
    if type(iterable) in _REPEATABLE and type(start) is int:
        total = _corrected_sum(iterable, start)  # several times faster, and the same for integers
        if type(total) not in (float, complex):
            return total
    return reduce(add, iterable, _corrected_sum((), start))  # which refuses a start that is text


def install() -> None:
    vars(builtins)["sum"] = plain_sum
