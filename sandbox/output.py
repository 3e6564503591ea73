"""Compares a program's standard output with the expected one, as contest judges do."""

import math
import re

from ..schemas.problems import StdioTests

_DECIMAL = re.compile(r"(?<!\S)[-+]?(?:\d+\.\d+|\d+(?:\.\d*)?[eE][-+]?\d+)(?!\S)")


def tolerance_of(tests: StdioTests) -> float:
    """Where no expected answer is a decimal fraction, `3.0` is not `3` and nothing is near enough."""
    return tests.tolerance if any(_DECIMAL.search(expected) for _, expected in tests.cases) else 0.0


def difference(output: str, expected: str, tolerance: float) -> str | None:
    """Describe the first word that differs. How words are spaced or spread over lines does not matter."""
    wanted = expected.split()
    words = output.split(maxsplit=len(wanted))
    if words == wanted:
        return None
    for word, want in zip(words, wanted, strict=False):
        if word != want and not (tolerance and _near(word, want, tolerance)):
            return f"expected {want[:60]!r}, got {word[:60]!r}"
    if len(words) == len(wanted):
        return None
    return "the output ends too soon" if len(words) < len(wanted) else "the output goes on too long"


def _near(word: str, want: str, tolerance: float) -> bool:
    if word.lstrip("+-").isdigit() and want.lstrip("+-").isdigit():
        return False
    try:
        return math.isclose(float(word), float(want), rel_tol=tolerance, abs_tol=tolerance)
    except ValueError:
        return False
