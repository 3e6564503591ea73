"""Catches values that claim to equal anything, which would pass every assert."""

import gc
from collections.abc import Container, Iterable
from types import FunctionType, ModuleType
from typing import Any

from .wire import Failure

_SCALARS = frozenset({int, float, complex, bool, str, bytes, type(None), range})
_CONTAINERS = frozenset({list, tuple, set, frozenset})
# No honest value equals both of a pair. There is a pair for each type, since a fake may be choosy.
_DECOYS = (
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


def vet[T](value: T, allowed: Container[str] = ()) -> T:
    """Return the value unless it, or something inside it, equals everything and is of no `allowed` class."""
    if type(value) in _SCALARS:
        return value
    pending: list[Any] = [value]
    seen: dict[int, object] = {}
    while pending:
        item = pending.pop()
        if id(item) not in seen and type(item).__name__ not in allowed:
            seen[id(item)] = item
            parts = _parts(item)
            if not _SCALARS.issuperset(map(type, parts)):
                pending += [part for part in parts if type(part) not in _SCALARS]
    return value


def _parts(item: Any) -> Iterable[object]:
    """Return what a comparison with the item may look at."""
    kind: Any = type(item)
    if kind in _CONTAINERS:
        return item  # type: ignore[no-any-return]
    if kind is dict:
        return [*item, *item.values()]
    if (
        type(vars(kind).get("__eq__")).__name__ == "MagicProxy"
    ):  # a mock would record each comparison as a call
        return ()
    by_identity = kind.__eq__ is object.__eq__ and kind.__ne__ is object.__ne__
    if by_identity or isinstance(item, (type, ModuleType, FunctionType)):
        return ()
    if kind.__module__ == "numpy":  # its arrays compare element by element
        return list(item.flat) if getattr(item, "dtype", None) == "O" and hasattr(item, "flat") else ()
    if any(_claims(item, first) and _claims(item, second) for first, second in _DECOYS):
        raise Failure("wrong answer", f"returned an object ({kind.__name__}) that equals everything")
    return gc.get_referents(item)


def _claims(item: Any, decoy: object) -> bool:
    try:
        return bool(item == decoy) or not item != decoy  # noqa: SIM202 - a fake may define only __ne__
    except Exception:
        return False
