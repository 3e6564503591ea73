"""`map` for work that needs no model: in this process, on its threads, or on a cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from ..schemas.workers import Mapper

_MAX_THREADS = 8  # every thread holds an input and its result in memory


@contextmanager
def open_mapper(address: str | None, threads: bool = False) -> Iterator[Mapper]:
    """Yield a `map`. Without an address it stays in this process, where threads help numpy-heavy work."""
    if address is None:
        yield _threaded_map if threads else map
        return
    from .remote_map import remote_map
    from .startup import connected

    with connected(address):
        yield remote_map


def _threaded_map(function: Callable[[Any], Any], inputs: Iterable[Any]) -> Iterator[Any]:
    """Unlike `ThreadPoolExecutor.map`, this reads only a few inputs ahead."""
    thread_count = min(_MAX_THREADS, len(os.sched_getaffinity(0)))
    in_flight: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(thread_count) as executor:
        for argument in inputs:
            in_flight.append(executor.submit(function, argument))
            if len(in_flight) > thread_count:
                yield in_flight.popleft().result()
        for future in in_flight:
            yield future.result()
