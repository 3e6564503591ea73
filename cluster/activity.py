"""Signs that an actor's processes are at work, read on its node."""

from contextlib import suppress
from typing import Any

import psutil


def counted_progress(worker: Any) -> object:
    return getattr(worker, "progress", None)


def children_progress(worker: Any) -> object:
    """Return what changes when a child process starts, ends or uses the CPU."""
    times = {}
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # it has just ended
            times[child.pid] = tuple(child.cpu_times())
    return times


def footprint() -> int:
    """Return the bytes that this process and its children hold in memory and have written.

    Downloading, loading, merging and compiling all move it. CPU time would not do: a hung GPU call spins.
    """
    total, actor = 0, psutil.Process()
    for process in actor, *actor.children(recursive=True):
        with suppress(psutil.Error, AttributeError, ValueError):  # not every kernel counts writes
            total += process.memory_info().rss
            total += process.io_counters().write_chars
    return total
