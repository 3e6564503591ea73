"""`map` for work that needs no model: in this process, on its threads, or on a cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from ..schemas.workers import Mapper


@contextmanager
def mapping(address: str | None, threads: bool = False) -> Iterator[Mapper]:
    """Threads help where most of the work is numpy's."""
    if address is None:
        yield _threaded if threads else map
        return
    from .startup import connected
    from .tasks import spread

    with connected(address):
        yield spread


def _threaded(function: Callable[[Any], Any], inputs: Iterable[Any]) -> Iterator[Any]:
    """Unlike a pool's own `map`, it reads only a little ahead."""
    count = min(8, len(os.sched_getaffinity(0)))
    under_way: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(count) as pool:
        for given in inputs:
            under_way.append(pool.submit(function, given))
            if len(under_way) > count:
                yield under_way.popleft().result()
        yield from (future.result() for future in under_way)
