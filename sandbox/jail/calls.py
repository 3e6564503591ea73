"""Tests given as argument lists: recorded once for a problem, then replayed against each sample."""

import _pickle
import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

from . import programs
from .equality import reject_fake_equality
from .protocol import Failure

_BATCH_BYTES = 8192
# As in evalplus.
_RELATIVE_TOLERANCE = 1e-7
_FLOAT_TOLERANCE = 1e-6
_TYPES: dict[str, Callable[[Any], Any]] = {"l": list, "t": tuple, "s": lambda items: set(items) or {}}
_NUMBERS: dict[str, Callable[[Any], Any]] = {"f": float, "c": complex}


def restore(value: Any, shape: str) -> Any:
    """Give a JSON value back its types. A shape has one letter for each depth, and `*` repeats the last.

    l is a list, t a tuple, s a set, f a float and c a complex number. In a dict, the values are restored.
    """
    if not shape:
        return value
    if shape[0] in _NUMBERS:
        return _NUMBERS[shape[0]](value)
    if isinstance(value, dict):
        return {key: restore(item, shape) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    inner = shape if shape[1:] == "*" else shape[1:]
    return _TYPES[shape[0]]([restore(item, inner) for item in value])


def record(reference: str, tests: dict[str, Any], entry_point: str) -> bytes:
    """Return a stream of pickles: the rules, then batches of cases, so an early failure reads little."""
    import json

    shapes = tests["shapes"] or ("",)
    inputs = [
        [restore(value, shapes[min(index, len(shapes) - 1)]) for index, value in enumerate(args)]
        for args in json.loads(tests["inputs"])
    ]
    pickled_args = [_pickle.dumps(args) for args in inputs]
    if tests["outputs"] is None:
        solve = programs.function(programs.load(reference, tests["prelude"]), entry_point)
        outputs = (solve(*args) for args in inputs)
    else:
        outputs = json.loads(tests["outputs"])
    rules = (entry_point, tests["accept"], tests["tolerance"], tests["base_count"], tests["prelude"])
    batches: list[list[tuple[bytes, bytes]]] = []
    size = _BATCH_BYTES
    for case in zip(pickled_args, map(_pickle_output, outputs), strict=True):
        if size >= _BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(case)
        size += sum(map(len, case))
    return b"".join(map(_pickle.dumps, (rules, *batches, None)))


def _pickle_output(value: object) -> bytes:
    # A match object cannot be pickled, and the tests that return one ask only whether there was a match.
    return _pickle.dumps(True if type(value).__name__ == "Match" else value)


def run(source: str, recording: int, base_passed: Callable[[], object]) -> None:
    load = partial(_pickle.load, open(recording, "rb"))  # noqa: SIM115 - it closes with the process
    entry_point, rule, tolerance, base_count, prelude = load()
    cases = chain.from_iterable(iter(load, None))
    names = {"same": lambda got, want: _same(got, want, tolerance), "as_json": _as_json}
    accept = eval(f"lambda got, want, args: {rule}", {**names, "math": math, "tolerance": tolerance})
    solve = programs.function(programs.load(source, prelude), entry_point)
    for number, (pickled_args, expected) in enumerate(cases, 1):
        got = reject_fake_equality(solve(*_pickle.loads(pickled_args)))
        want = _pickle.loads(expected)
        try:
            right = bool(accept(got, want, _pickle.loads(pickled_args) if "args" in rule else None))
        except TypeError, ValueError, ArithmeticError:  # a value of quite another kind
            right = False
        if not right:
            raise Failure(
                "wrong answer", f"case {number}: expected {_short_repr(want)}, got {_short_repr(got)}"
            )
        if number == base_count:
            base_passed()


def _same(got: Any, want: Any, tolerance: float) -> bool:
    if got == want:
        return True
    items = want if isinstance(want, (list, tuple)) else [want]
    if not tolerance and items and all(isinstance(item, float) for item in items):
        tolerance = _FLOAT_TOLERANCE
    return bool(tolerance) and type(got) is type(want) and _close(got, want, tolerance)


def _close(got: Any, want: Any, tolerance: float) -> bool:
    if isinstance(want, (list, tuple)):
        if isinstance(got, (str, bytes, dict, set, frozenset)):  # "ab" has the items of ["a", "b"]
            return False
        return len(got) == len(want) and all(_close(a, b, tolerance) for a, b in zip(got, want, strict=True))
    if isinstance(want, dict):
        is_alike = isinstance(got, dict) and got.keys() == want.keys()
        return is_alike and all(_close(got[key], want[key], tolerance) for key in want)
    if got == want or (got != got and want != want):  # both NaN
        return True
    if isinstance(want, int):  # subtracted apart from any fraction, since a float would lose its last digits
        return bool(abs(int(got) - want + (got - int(got))) <= tolerance)
    return bool(abs(want) != math.inf and abs(got - want) <= tolerance + _RELATIVE_TOLERANCE * abs(want))


def _as_json(value: Any) -> Any:
    """Forget what JSON cannot hold, to compare a value with one that came from JSON."""
    if isinstance(value, (list, tuple)):
        return [_as_json(item) for item in value]
    if isinstance(value, dict):
        return {_json_key(key): _as_json(item) for key, item in value.items()}
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        return value.item()
    return value


def _json_key(key: object) -> str:
    if key is None:
        return "null"
    return str(key).lower() if isinstance(key, bool) else str(key)


def _short_repr(value: object) -> str:
    import reprlib

    try:
        return reprlib.repr(value)
    except ValueError:  # an integer too long to print
        return type(value).__name__
