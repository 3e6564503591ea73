"""Ways to see that an actor is making progress. They run inside the actor, during a health check."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import psutil


def progress_counter(worker: Any) -> object:
    return getattr(worker, "progress", None)


def child_cpu_times(worker: Any) -> object:
    """Return a value that changes when a child process starts, ends or uses the CPU."""
    times = {}
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # the child has just ended
            times[child.pid] = tuple(child.cpu_times())
    return times


class ProgressProbe(NamedTuple):
    """How to tell that one kind of worker is making progress."""

    read: Callable[[Any], object] = progress_counter  # takes the worker; its result changes with progress
    grace_seconds: float = 0.0  # extra time for which a healthy worker may show no progress


def resident_and_written_bytes() -> int:
    """Return the bytes that this process and its children hold in memory, plus those they have written.

    This shows progress while a model downloads, loads, merges or compiles. CPU time would not, because a
    hung GPU call keeps using the CPU.
    """
    actor_process = psutil.Process()
    total = 0
    for process in [actor_process, *actor_process.children(recursive=True)]:
        with suppress(psutil.Error, AttributeError, ValueError):  # not every kernel counts writes
            total += process.memory_info().rss
            total += process.io_counters().write_chars
    return total
