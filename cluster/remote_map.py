"""`map` with Ray tasks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray

from .faults import to_user_error
from .resources import Resources
from .runtime_env import runtime_env_options

# Enough tasks in flight to keep every CPU busy, and to make a cluster with no workers yet grow.
_BASE_TASKS = 16
_TASKS_PER_CPU = 4


def task_starter(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return what starts a Ray task of the function on an argument, and gives that task's reference."""
    apply: Any = ray.remote(lambda function, argument: function(argument)).options(**runtime_env_options())
    function_ref = ray.put(function)  # it may hold a large index, so it is sent only once
    return lambda argument: apply.remote(function_ref, argument)


def remote_map[Input, Output](
    function: Callable[[Input], Output], inputs: Iterable[Input]
) -> Iterator[Output]:
    """Yield the results in order. Ray itself retries a task whose worker is lost."""
    resources = Resources.now()
    resources.require_cpus()
    max_in_flight = _BASE_TASKS + _TASKS_PER_CPU * sum(node.cpus for node in resources.nodes)
    start_task = task_starter(function)
    in_flight: deque[Any] = deque()
    try:
        for argument in inputs:
            in_flight.append(start_task(argument))
            if len(in_flight) > max_in_flight:
                yield ray.get(in_flight.popleft())
        yield from ray.get(list(in_flight))
    except ray.exceptions.RayError as error:
        raise to_user_error("worker", error) from None
