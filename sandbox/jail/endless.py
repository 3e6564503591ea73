"""Proves that a loop never ends, so that a sample need not burn its whole time limit.

The host sends SIGURG to a sample that has run for a while. If it is then inside a `while` loop that touches
only plain data and pure built-ins, that data is all of the loop's state, so a state that repeats proves the
loop endless. In any other case nothing is concluded, and the time limit decides.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import ast
import builtins
import math
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from .programs import FILE
from .summing import plain_sum

_PURE_NAMES = """abs all any bin bool chr dict divmod enumerate filter float hex int isinstance len
list map max min oct ord pow range reversed round set sorted str sum tuple zip"""
_PURE = {id(vars(builtins)[name]) for name in _PURE_NAMES.split()} | {id(math), id(plain_sum)}
_PURE |= {id(value) for name, value in vars(math).items() if callable(value) and name[0] != "_"}
_UNSUPPORTED_NODES = (
    ast.Import,
    ast.ImportFrom,
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.Global,
    ast.Nonlocal,
    ast.Yield,
    ast.YieldFrom,
    ast.Await,
    ast.AsyncFor,
    ast.With,
    ast.AsyncWith,
    ast.Try,
    ast.TryStar,
    ast.Match,
)
_EXPRESSION_FRAMES = ("<genexpr>", "<lambda>", plain_sum.__name__)
# What one attempt may cost a sample that does end. Copying a value costs 1, and 1 more for each 256 bytes.
_BUDGET = 30_000
_LINE_COST = 10


class _Inconclusive(Exception):
    pass


def watch(source: str, on_proof: Callable[[int], object]) -> None:
    """`on_proof` gets the line of the endless loop, and does not return."""

    def start_tracing(signal: int, frame: FrameType | None) -> None:
        with suppress(RecursionError, MemoryError, SyntaxError):
            # Another thread or a timer could end the loop from outside.
            if _thread._count() or sys.gettrace() or any(_signal.getitimer(timer)[0] for timer in range(3)):
                return
            while frame and frame.f_code.co_name in _EXPRESSION_FRAMES:
                frame = frame.f_back
            if frame and frame.f_code.co_filename == FILE and (loops := _self_contained_loops(source, frame)):
                frame.f_trace = _Tracer(loops, on_proof)
                sys.settrace(lambda *_: None)

    if "while" in source:
        _signal.signal(_signal.SIGURG, start_tracing)


class _Loop:
    def __init__(self, node: ast.While) -> None:
        self.lines = range(node.lineno, (node.body[-1].end_lineno or 0) + 1)
        parts = list(ast.walk(node))
        self.names = Counter(part.id for part in parts if isinstance(part, ast.Name))
        increments = Counter(
            part.target.id
            for part in parts
            if isinstance(part, ast.AugAssign)
            and isinstance(part.op, (ast.Add, ast.Sub))
            and isinstance(part.target, ast.Name)
        )
        # Names that are added to and never read, so their values cannot affect the loop.
        self.counters = {name for name in increments if increments[name] == self.names[name]}
        self.states: set[object] = set()


def _self_contained_loops(source: str, frame: FrameType) -> list[_Loop]:
    loops = [
        _Loop(node)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.While) and _is_self_contained(node)
    ]
    return [
        loop
        for loop in loops
        if frame.f_code.co_firstlineno <= loop.lines[0] and frame.f_lineno in loop.lines
    ]


def _is_self_contained(loop: ast.While) -> bool:
    """Whether the values of the loop's names at its head decide all that it does next."""
    is_one_line = loop.body[0].lineno == loop.lineno
    if is_one_line or any(isinstance(part, ast.comprehension) for part in ast.walk(loop.test)):
        return False  # an iterator could be half spent on that line
    if loop.test.end_lineno != loop.lineno:
        return False  # the line is entered again in mid-condition, with values that no name holds
    for part in ast.walk(loop):
        if isinstance(part, _UNSUPPORTED_NODES) or (isinstance(part, ast.Name) and part.id.startswith("__")):
            return False
        if isinstance(part, ast.Attribute) and (part.attr[0] == "_" or not isinstance(part.ctx, ast.Load)):
            return False
        if isinstance(part, ast.Compare):  # equal numbers and strings may or may not be one object
            for operator, side in zip(part.ops, part.comparators, strict=True):
                is_none = isinstance(side, ast.Constant) and side.value is None
                if isinstance(operator, (ast.Is, ast.IsNot)) and not is_none:
                    return False
    return True


class _Tracer:
    """A trace function that records the state at each loop's head, until one repeats or it gives up."""

    def __init__(self, loops: list[_Loop], on_proof: Callable[[int], object]) -> None:
        self._loops = loops
        self._on_proof = on_proof
        self._budget = _BUDGET

    def __call__(self, frame: FrameType, event: str, argument: object) -> _Tracer | None:
        with suppress(_Inconclusive, RecursionError, MemoryError):
            self._spend(_LINE_COST)
            self._loops = [loop for loop in self._loops if event == "line" and frame.f_lineno in loop.lines]
            for loop in self._loops:
                if frame.f_lineno == loop.lines[0]:
                    state = self._state(loop, frame)
                    if state in loop.states:
                        self._on_proof(frame.f_lineno)
                    loop.states.add(state)
            if self._loops:
                return self
        sys.settrace(None)
        frame.f_trace = None
        return None

    def _state(self, loop: _Loop, frame: FrameType) -> object:
        scopes = frame.f_locals, frame.f_globals, frame.f_builtins
        containers: dict[int, int] = {}
        state: list[object] = [frame.f_lasti]
        for name in loop.names:
            for depth, scope in enumerate(scopes):
                if name in scope:
                    is_counter = name in loop.counters and type(scope[name]) in (int, float)
                    value = type(scope[name]) if is_counter else self._snapshot(scope[name], containers)
                    state.append((name, depth, value))
                    break
        return tuple(state)

    def _snapshot(self, value: Any, containers: dict[int, int]) -> object:
        """Return a value that is equal only for data of the same types, order and sharing."""
        self._spend(1)
        kind = type(value)
        if kind in (int, bool, str, type(None), range) or id(value) in _PURE:
            self._spend(sys.getsizeof(value) >> 8)
            return kind, repr(value) if kind is range else value
        if kind is float and value == value:
            return kind, value.hex()
        if kind not in (tuple, list, dict):  # a set too, since its order depends on its history
            raise _Inconclusive
        if kind is not tuple:
            if id(value) in containers:
                return containers[id(value)]
            containers[id(value)] = len(containers)
        items = (part for pair in value.items() for part in pair) if kind is dict else value
        return kind, *(self._snapshot(item, containers) for item in items)

    def _spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise _Inconclusive
