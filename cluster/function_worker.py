"""Runs a function on a cluster's CPUs, as one Ray task for each request. Ray runs a lost task again."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ..schemas.errors import InputError, first_line
from .faults import to_user_error
from .remote_map import task_starter
from .resources import Resources

_TASKS_PER_CPU = 8  # in flight, so that no CPU waits for the driver


class FunctionWorker:
    def __init__(self, resources: Resources, function: Callable[[Any], Any]) -> None:
        resources.require_cpus()
        self.capacity = _TASKS_PER_CPU * max(1, round(sum(node.cpus for node in resources.nodes)))
        try:
            self._start_task = task_starter(function)
        except TypeError as error:
            raise InputError(
                f"The scorer cannot be sent to the cluster ({first_line(error.__cause__ or error)}). "
                "Put it in a file, and give FILE.py:FUNCTION."
            ) from None

    def submit(self, request: object) -> Future[Any]:
        answer: Future[Any] = Future()

        def finish(task: Future[Any]) -> None:
            if error := task.exception():
                answer.set_exception(to_user_error("scorer", error))
            else:
                answer.set_result(task.result())

        self._start_task(request).future().add_done_callback(finish)
        return answer

    def close(self) -> None:
        pass
