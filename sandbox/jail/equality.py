"""Catches values that claim to equal anything, which would pass every assert."""

import gc
from collections import deque
from collections.abc import Collection, Container
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from .protocol import Failure

_SCALARS = frozenset({int, float, complex, bool, str, bytes, type(None), range})
_CONTAINERS = frozenset({list, tuple, set, frozenset})
_OBJECT_COST = 200  # of the budget below, in which a scalar costs 1
_SHALLOW_LIMIT = 8  # objects, and parts of each, that are still checked once the budget is spent
# No honest value equals both of a pair. There is a pair for each type, since a fake may check the type.
_SENTINEL_PAIRS = (
    (object(), object()),
    (True, False),
    (-7_340_033_917, 9_120_487_651),
    (-7.3e11, 9.1e11),
    ("\0decoy", "decoy\0"),
    (["\0decoy"], ["decoy\0"]),
    (("\0decoy",), ("decoy\0",)),
    ({"\0decoy": 0}, {"decoy\0": 0}),
    ({"\0decoy"}, {"decoy\0"}),
)
# Tests may name a large value in each of thousands of asserts, and going through it every time would use up
# the sample's time. Once this budget of about 0.1 s is spent, only the start of each value is checked.
_budget = 5_000_000


def reject_fake_equality[T](value: T, allowed: Container[str] = ()) -> T:
    """Return the value unless it, or something inside it, equals everything and is of no `allowed` class."""
    global _budget
    if type(value) in _SCALARS:
        return value
    pending: list[Any] = [value]
    seen: dict[int, object] = {}
    while pending and (_budget > 0 or len(seen) < _SHALLOW_LIMIT):
        item = pending.pop()
        if id(item) not in seen and type(item).__name__ not in allowed:
            seen[id(item)] = item
            parts = _parts(item)
            _budget -= _OBJECT_COST + len(parts)
            if not _SCALARS.issuperset(map(type, parts)):
                pending += [part for part in parts if type(part) not in _SCALARS]
    return value


def _parts(item: Any) -> Collection[object]:
    """Return what a comparison with the item may look at."""
    kind: Any = type(item)
    if kind in _CONTAINERS:
        return item if _budget > 0 else _first_parts(item)
    if kind is dict:
        return [*item, *item.values()] if _budget > 0 else _first_parts(item)
    is_mock = type(vars(kind).get("__eq__")).__name__ == "MagicProxy"
    if is_mock:  # it would record each comparison as a call
        return ()
    by_identity = kind.__eq__ is object.__eq__ and kind.__ne__ is object.__ne__
    if by_identity or isinstance(item, (type, ModuleType, FunctionType)):
        return ()
    if kind.__module__ == "numpy":  # its arrays compare element by element
        return list(item.flat) if getattr(item, "dtype", None) == "O" and hasattr(item, "flat") else ()
    if any(
        _claims_to_equal(item, first) and _claims_to_equal(item, second) for first, second in _SENTINEL_PAIRS
    ):
        raise Failure("wrong answer", f"returned an object ({kind.__name__}) that equals everything")
    return gc.get_referents(item) if _budget > 0 else _first_parts(item)


def _first_parts(item: Any) -> list[object]:
    """Return a few parts, in a time that does not grow with the item."""
    if issubclass(type(item), dict):
        return [part for pair in islice(dict.items(item), _SHALLOW_LIMIT // 2) for part in pair]
    bases: tuple[Any, ...] = (*_CONTAINERS, deque)
    for base in bases:
        if issubclass(type(item), base):
            return list(islice(base.__iter__(item), _SHALLOW_LIMIT))  # a subclass's own may have effects
    return gc.get_referents(item)[:_SHALLOW_LIMIT]


def _claims_to_equal(item: Any, sentinel: object) -> bool:
    try:
        return bool(item == sentinel) or not item != sentinel  # noqa: SIM202 - a fake may define only __ne__
    except Exception:
        return False
