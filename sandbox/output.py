"""Compares a program's standard output with the expected one."""

import math
import re
from decimal import Decimal
from itertools import zip_longest

from ..schemas.problems import StdioTests

_DECIMAL = re.compile(r"(?<!\S)[-+]?(?:\d+\.\d+|\d+(?:\.\d*)?[eE][-+]?\d+)(?!\S)")
_SPACES = re.compile(r"(\s+)")
_TOO_SHORT = "the output ends too soon"
_TOO_LONG = "the output goes on too long"


def tolerance_of(tests: StdioTests) -> float:
    """Return 0 unless an expected output has a decimal fraction, so that `3.0` is otherwise not `3`."""
    return tests.tolerance if any(_DECIMAL.search(expected) for _, expected in tests.cases) else 0.0


def line_difference(output: str, expected: str, tolerance: float) -> str | None:
    """Describe the first line that differs. Only space at the end of a line or of the output is ignored."""
    wanted = _lines(expected)
    for number, (line, want) in enumerate(zip_longest(_lines(output, len(wanted)), wanted), 1):
        if line is None or want is None:
            return _TOO_SHORT if line is None else _TOO_LONG
        line, want = line.rstrip(), want.rstrip()
        if line != want and not (tolerance and _lines_match(line, want, tolerance)):
            return f"line {number}: expected {want[:60]!r}, got {line[:60]!r}"
    return None


def word_difference(output: str, expected: str, tolerance: float) -> str | None:
    """Describe the first word that differs, however the words are spaced, as programming contests do."""
    wanted = expected.split()
    words = output.split(maxsplit=len(wanted))
    if words == wanted:
        return None
    for word, want in zip(words, wanted, strict=False):
        if word != want and not (tolerance and _are_close(word, want, tolerance)):
            return f"expected {want[:60]!r}, got {word[:60]!r}"
    if len(words) == len(wanted):
        return None
    return _TOO_SHORT if len(words) < len(wanted) else _TOO_LONG


def _lines(text: str, max_splits: int = -1) -> list[str]:
    text = text.rstrip()
    return text.split("\n", max_splits) if text else []


def _lines_match(line: str, want: str, tolerance: float) -> bool:
    wanted = _SPACES.split(want)
    parts = _SPACES.split(line, maxsplit=len(wanted))
    return len(parts) == len(wanted) and all(
        _parts_match(part, want, tolerance) for part, want in zip(parts, wanted, strict=True)
    )


def _parts_match(part: str, want: str, tolerance: float) -> bool:
    if part == want:
        return True
    if not _are_close(part, want, tolerance):
        return False
    if not (_is_whole(want) or _are_rounded_alike(part, want, tolerance)):
        return True
    try:  # relative to a large whole number or sum of money, the tolerance would admit its neighbours
        return abs(Decimal(part) - Decimal(want)) <= tolerance
    except ArithmeticError:  # an exponent out of range
        return False


def _are_rounded_alike(part: str, want: str, tolerance: float) -> bool:
    """Whether both have the same number of decimal places, too few to show the tolerance."""
    fraction, wanted_fraction = part.partition(".")[2], want.partition(".")[2]
    places = len(wanted_fraction)
    return wanted_fraction.isdigit() and len(fraction) == places and 10.0**-places > tolerance


def _are_close(word: str, want: str, tolerance: float) -> bool:
    if _is_whole(word) and _is_whole(want):
        return False
    try:
        got, wanted = float(word), float(want)
    except ValueError:
        return False
    if math.isinf(wanted) and _DECIMAL.fullmatch(want):  # too large for a float, such as the hash 12e4567
        return False
    return math.isclose(got, wanted, rel_tol=tolerance, abs_tol=tolerance)


def _is_whole(word: str) -> bool:
    return word.lstrip("+-").isdigit()
