"""Grades replies with the user's own function: `grade(item, reply)`."""

import copy
import inspect
import json
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from decimal import Decimal
from functools import partial
from numbers import Real
from types import CodeType
from typing import Any, NamedTuple

from ...schemas.errors import InputError
from ...schemas.evaluation import Output, Score
from ...schemas.items import Item
from ...schemas.keys import digest, text_key
from ...schemas.rows import as_text
from ...schemas.workers import Worker
from .user_file import ScorerFile
from .user_modules import load_function

_TEXT_KEYS = ("prediction", "reason")
# These keys of an item line are not the scorer's to set, and `average` is that of a suite.
_RESERVED_KEYS = ("scorer", "reply", "truncated", "category", "average")
_RETURNS = "It must return a bool, a number, or a dict of them; only `prediction` and `reason` may be text."
_LARGEST_VALUE = 1e100  # so that sums of squares stay finite

_to_json = json.JSONEncoder(default=str).encode


class _Request(NamedTuple):
    item_name: str
    fields: dict[str, Any]
    reply: str


class UserFunction:
    progress_label = "scored"

    def __init__(self, source: str | Callable[..., Any]) -> None:
        """Take FILE.py:FUNCTION or the function itself."""
        self._file: ScorerFile | None = None
        self._function: Callable[..., Any] | None = None
        if isinstance(source, str):
            self.name = source
            self._file = ScorerFile.read(source)
            self._function = self._load()
        else:
            self.name = getattr(source, "__name__", type(source).__name__)
            self._function = source
        if inspect.iscoroutinefunction(self._function):
            raise InputError(
                f"The scorer {self.name} is async. Give a plain function, which may call asyncio.run."
            )
        self.files = self._file.files if self._file else []
        self.source_key = self._file.key if self._file else digest(_code_parts(source))
        # A function's source does not show the state that it closes over, so its scores are never reused.
        self.journal: str | None = "scores" if self._file and not self._file.has_unseen_code else None
        self.open_worker: Callable[[Callable[[Any], Any]], Worker[Any, Any]] = _InThisThread

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's worker loads a file again, since what it has set up may not be picklable."""
        return vars(self) | {"open_worker": None, "_function": None if self._file else self._function}

    def key(self, item: Item, output: Output) -> str:
        return text_key(_to_json([self.source_key, item.fields_for(output), output.text]))

    def request(self, item: Item, output: Output) -> _Request:
        name = f"{item.place} (id {item.id})" if item.id else item.place
        return _Request(name, item.fields_for(output), output.text)

    def start(self) -> Worker[Any, Any]:
        return self.open_worker(self._grade)

    def wait_until_ready(self) -> None:
        pass

    def decode(self, answer: tuple[Any, ...]) -> Score:
        value, metric, correct, prediction, reason, values = answer
        return Score(value, metric, correct, prediction, reason, json.loads(values))

    def describe(self) -> dict[str, Any]:
        return {}

    def _grade(self, request: _Request) -> tuple[Any, ...]:
        if self._function is None:
            self._function = self._load()
        try:
            returned = self._function(copy.deepcopy(request.fields), request.reply)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The scorer failed on {request.item_name}: {self._explain(error)}. Nothing is counted as "
                "wrong, and the replies are kept: mend the scorer and run the command again."
            ) from error
        try:
            score = _as_score(returned)
        except ValueError as error:
            raise InputError(f"On {request.item_name}, the scorer {self.name} {error}") from None
        return *score[:-1], json.dumps(score.values)

    def _load(self) -> Callable[..., Any]:
        assert self._file
        try:
            return load_function(self._file)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"Cannot load the scorer: {self._explain(error)}") from error

    def _explain(self, error: BaseException) -> str:
        """Name the last line of the user's code that ran, and what was raised."""
        frames = traceback.extract_tb(error.__traceback__)[1:]  # the first is the one that caught it
        user_files = self._file.files if self._file else [frame.filename for frame in frames[:1]]
        lines = [f"{frame.filename}, line {frame.lineno}" for frame in frames if frame.filename in user_files]
        where = lines[-1] if lines else f"calling {self.name}(item, reply)"
        return f"{where}: {type(error).__name__}: {error!s:.300}"


def with_one_main_metric(scores: list[Score], item_name: Callable[[int], str]) -> list[Score]:
    """Return the scores as values of one metric. A function may return False here and 0.5 there."""
    first_by_metric: dict[str, int] = {}
    for index, score in enumerate(scores):
        first_by_metric.setdefault(score.metric, index)
    if len(first_by_metric) == 1:
        return scores
    if first_by_metric.keys() == {"accuracy", "score"}:
        if all(score.correct is not None for score in scores):
            scores = [
                score._replace(values={**score.values, "correct": bool(score.correct)}) for score in scores
            ]
        return [score._replace(metric="score") for score in scores]
    (one, here), (other, there), *_ = first_by_metric.items()
    raise InputError(
        f"The scorer's main value is `{one}` for {item_name(here)}, but `{other}` for {item_name(there)}. "
        "Return a `score` or a `correct` for every reply."
    )


class _InThisThread:
    """A worker that answers at once. In the main thread, a scorer may use signals for its time limits."""

    capacity = 1

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def submit(self, request: object) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(self._function(request))
        return future

    def close(self) -> None:
        pass


def _code_parts(value: Any) -> object:
    """Tell functions apart by their code and defaults, so that `compare` sees two different scorers."""
    if isinstance(value, partial):
        return list(map(_code_parts, [value.func, *value.args, *sorted(value.keywords.items())]))
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, _code_parts(value.co_consts)]
    if isinstance(value, tuple):
        return list(map(_code_parts, value))
    if isinstance(value, frozenset):  # its order differs from process to process
        return sorted(map(repr, value))
    if value is None or isinstance(value, (str, int, float)):
        return repr(value)
    function = inspect.unwrap(value) if callable(value) else value
    if hasattr(function, "__code__"):
        return _code_parts((function.__code__, function.__defaults__))
    return type(value).__name__


def _as_score(returned: object) -> Score:
    """A dict's main value is its `score`, else its `correct`, else its first."""
    if not isinstance(returned, Mapping):
        value = _as_number(returned, f"{returned!r:.60}")
        if isinstance(value, bool):
            return Score(float(value), "accuracy", correct=value, values={})
        return Score(value, "score", values={})
    values = {}
    for name, value in returned.items():
        if not isinstance(name, str) or name in _RESERVED_KEYS:
            raise ValueError(f"returned a value named {name!r}. Give it another name.")
        if name not in _TEXT_KEYS:
            values[name] = _as_number(value, f"{value!r:.60} as `{name}`")
    if not values:
        raise ValueError(f"returned a dict with no score. {_RETURNS}")
    if {"correct", "accuracy"} <= values.keys():
        raise ValueError("returned both `correct` and `accuracy`, which is the mean of `correct`. Rename it.")
    main = next(name for name in ("score", "correct", *values) if name in values)
    correct = values.get("correct", values[main])
    if "correct" in values and correct not in (0, 1):
        raise ValueError(f"returned {correct} as `correct`, which must be True or False")
    says_right_or_wrong = "correct" in values or isinstance(correct, bool)
    prediction, reason = returned.get("prediction"), returned.get("reason")
    return Score(
        float(values[main]),
        "accuracy" if main == "correct" else main,
        bool(correct) if says_right_or_wrong else None,
        None if prediction is None else as_text(prediction),
        "" if reason is None else as_text(reason),
        {name: value for name, value in values.items() if name != main},
    )


def _as_number(value: Any, shown: str) -> float:
    """Return a bool or a float."""
    if getattr(value, "shape", None) == ():  # a scalar of numpy or torch
        value = value.item()
    if isinstance(value, bool):
        return value
    if not isinstance(value, (Real, Decimal)):
        raise ValueError(f"returned {shown}. {_RETURNS}")
    if not abs(float(value)) <= _LARGEST_VALUE:
        raise ValueError(f"returned {shown}, which is too large or not a number")
    return float(value)
