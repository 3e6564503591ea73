"""The Ray actor class of every pool. It wraps one worker: a model replica or a sandbox.

Requests arrive and responses leave in batches, because a Ray call for every request would cost too much.
"""

import math
import pickle
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import ray

from .progress_probes import resident_and_written_bytes

# Run requests up to this share of the worker's capacity. The rest stay queued, so that the pool can still
# move them to an idle actor.
RUNNING_SHARE = 0.6
HEALTH_CHECK_GROUP = "health_check"  # a concurrency group, so that slow calls cannot delay a health check

# Responses go out once there is one for every three requests that can run at once, or after a short wait.
_RUNNING_PER_RESPONSE = 3
_BATCH_WAIT_SECONDS = 0.25
_BUSY_BATCH_WAIT_SECONDS = 0.75  # with requests still queued, a later refill leaves the worker no less busy
_IDLE_DRIFT_BYTES = 8 << 20  # an idle actor's memory use changes by less than this

type QueuedRequest = tuple[int, int, Any]  # the request's id, its weight and the request


class Failure(NamedTuple):
    """The response to a request that raised."""

    error: BaseException


class WorkerActor:
    def __init__(self) -> None:
        self._worker: Any = None
        self._creation_lock = threading.Lock()
        self._lock = threading.RLock()
        self._can_run_request = threading.Condition(self._lock)
        self._has_responses = threading.Condition(self._lock)
        self._queue: deque[QueuedRequest] = deque()
        self._responses: list[tuple[int, Any]] = []
        self._running_weight = 0
        self._max_running_weight = 0
        self._reported_bytes = 0
        threading.Thread(target=self._run_queued_requests, daemon=True).start()

    def node_id(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def call(self, make_worker: Callable[[], Any], function: Callable[[Any], Any]) -> Any:
        """Return `function(worker)`. The first call creates the worker."""
        with self._creation_lock:
            if self._worker is None:
                self._worker = make_worker()
        return function(self._worker)

    def check_health(self, read_progress: Callable[[Any], object]) -> object:
        """Return a value that changes as long as the worker makes progress, also while it is created."""
        current_bytes = resident_and_written_bytes()
        if abs(current_bytes - self._reported_bytes) > _IDLE_DRIFT_BYTES:
            self._reported_bytes = current_bytes
        progress = None if self._worker is None else read_progress(self._worker)
        return self._reported_bytes, progress

    def close(self) -> None:
        self._worker.close()

    def submit(self, batch: bytes) -> None:
        """Queue a pickled list of `QueuedRequest`. Plain pickle is three times as fast as Ray's."""
        requests = pickle.loads(batch)
        with self._lock:
            self._max_running_weight = max(1, int(RUNNING_SHARE * self._worker.capacity))
            self._queue.extend(requests)
            self._can_run_request.notify()

    def drop_queued(self, share: float) -> list[int]:
        """Remove this share of the queued requests, newest first, and return their ids."""
        request_ids = []
        with self._lock:
            for _ in range(math.ceil(share * len(self._queue))):
                request_id, _weight, _request = self._queue.pop()
                request_ids.append(request_id)
        return request_ids

    def collect(self) -> bytes:
        """Wait for a batch of responses. Return it as a pickled list of (request id, response)."""
        with self._lock:
            self._has_responses.wait_for(lambda: self._responses)
            timeout = _BUSY_BATCH_WAIT_SECONDS if self._queue else _BATCH_WAIT_SECONDS
            self._has_responses.wait_for(self._is_batch_complete, timeout)
            responses = self._responses
            self._responses = []
        return pickle.dumps(responses)

    def _is_batch_complete(self) -> bool:
        if not self._running_weight:
            return True
        return _RUNNING_PER_RESPONSE * len(self._responses) >= self._max_running_weight

    def _run_queued_requests(self) -> None:
        def can_run_request() -> bool:
            return bool(self._queue) and self._running_weight < self._max_running_weight

        while True:
            with self._lock:
                self._can_run_request.wait_for(can_run_request)
                request_id, weight, request = self._queue.popleft()
                self._running_weight += weight
            try:
                future = self._worker.submit(request)
            except Exception as error:
                future = Future()
                future.set_exception(error)
            future.add_done_callback(partial(self._on_request_done, request_id, weight))

    def _on_request_done(self, request_id: int, weight: int, future: Future[Any]) -> None:
        error = future.exception()
        response = Failure(_picklable(error)) if error else future.result()
        with self._lock:
            self._running_weight -= weight
            self._responses.append((request_id, response))
            if self._queue:
                self._can_run_request.notify()
            if len(self._responses) == 1 or self._is_batch_complete():
                self._has_responses.notify()


def _picklable(error: BaseException) -> BaseException:
    """Turn another library's error into a RuntimeError, since the driver may not have that library."""
    package = type(error).__module__.partition(".")[0]
    if package in ("builtins", "stagewise"):
        return error
    return RuntimeError(f"{type(error).__name__}: {error}")
