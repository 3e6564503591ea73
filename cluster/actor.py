"""The one Ray actor. It hosts any worker, and tasks come and answers go in batches to share Ray's costs."""

import math
import pickle
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import ray

from . import activity

# Of a worker's capacity. The other tasks wait here, where another actor can still have them.
BEGUN_SHARE = 0.6
_LINGER_SECONDS = 0.25
_NOTICEABLE_BYTES = 8 << 20  # more than the footprint of an idle actor drifts


class Failure(NamedTuple):
    error: BaseException


class Host:
    def __init__(self) -> None:
        self._worker: Any = None
        self._starting, self._change = threading.Lock(), threading.RLock()
        self._can_begin, self._has_answers = (threading.Condition(self._change) for _ in range(2))
        self._held: deque[tuple[int, int, Any]] = deque()
        self._answers: list[tuple[int, Any]] = []
        self._begun = self._room = self._footprint = 0
        threading.Thread(target=self._feed, daemon=True).start()

    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def call(self, factory: Callable[[], Any], step: Callable[[Any], Any]) -> Any:
        """Make the worker if it is not there yet, and give it to `step`."""
        with self._starting:
            self._worker = self._worker or factory()
        return step(self._worker)

    def pulse(self, progress: Callable[[Any], object]) -> object:
        """Return a value that changes as long as the worker, or the making of it, gets anywhere."""
        footprint = activity.footprint()
        if abs(footprint - self._footprint) > _NOTICEABLE_BYTES:
            self._footprint = footprint
        return self._footprint, self._worker and progress(self._worker)

    def close(self) -> None:
        self._worker.close()

    def submit(self, batch: bytes) -> None:
        """Each task comes with its number and its weight. Plain pickle is thrice as fast as Ray's."""
        tasks = pickle.loads(batch)
        with self._change:
            self._room = max(1, int(BEGUN_SHARE * self._worker.capacity))
            self._held.extend(tasks)
            self._can_begin.notify()

    def give_back(self, share: float) -> list[int]:
        """Give up the last of the tasks that have not begun."""
        with self._change:
            return [self._held.pop()[0] for _ in range(math.ceil(share * len(self._held)))]

    def collect(self) -> bytes:
        with self._change:
            self._has_answers.wait_for(lambda: self._answers)
            self._has_answers.wait_for(self._is_due, _LINGER_SECONDS * (3 if self._held else 1))
            answers, self._answers = self._answers, []
        return pickle.dumps(answers)

    def _is_due(self) -> bool:
        return not self._begun or 3 * len(self._answers) >= self._room

    def _feed(self) -> None:
        while True:
            with self._change:
                self._can_begin.wait_for(lambda: self._held and self._begun < self._room)
                number, weight, task = self._held.popleft()
                self._begun += weight
            try:
                future = self._worker.submit(task)
            except Exception as error:
                (future := Future()).set_exception(error)
            future.add_done_callback(partial(self._answered, number, weight))

    def _answered(self, number: int, weight: int, future: Future[Any]) -> None:
        error = future.exception()
        with self._change:
            self._begun -= weight
            self._answers.append((number, Failure(_portable(error)) if error else future.result()))
            if self._held:
                self._can_begin.notify()
            if len(self._answers) == 1 or self._is_due():
                self._has_answers.notify()


def _portable(error: BaseException) -> BaseException:
    """The driver may lack the library whose error this is."""
    is_known = type(error).__module__.partition(".")[0] in ("builtins", "stagewise")
    return error if is_known else RuntimeError(f"{type(error).__name__}: {error}")
