"""`map` on a cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray

from .faults import explained
from .resources import Resources
from .shipping import shipping


def spread[Given, Made](function: Callable[[Given], Made], inputs: Iterable[Given]) -> Iterator[Made]:
    """Ray itself runs a lost task again."""
    resources = Resources.now()
    resources.require_cpus()
    task: Any = ray.remote(lambda function, given: function(given)).options(**shipping())
    stored = ray.put(function)  # it may hold a large index
    under_way: deque[Any] = deque()
    try:
        for given in inputs:
            under_way.append(task.remote(stored, given))
            if len(under_way) > 16 + 4 * sum(node.cpus for node in resources.nodes):
                yield ray.get(under_way.popleft())
        yield from ray.get(list(under_way))
    except ray.exceptions.RayError as error:
        raise explained("worker", error) from None
