"""Enforces the limits on a running sample that no rlimit can express."""

import os
import signal
import time
from contextlib import suppress

from ..schemas.grading import Kind
from . import scratch
from .jail.protocol import SCRATCH_BYTES

TICK = 0.025  # seconds between checks
_STATE, _USER_TIME, _SYSTEM_TIME, _THREAD_COUNT = 0, 11, 12, 17  # in /proc/PID/stat, after the name
_BUSY_STATES = b"RD"  # running or waiting for a CPU, and waiting for the disk
# A sample is checked for an endless loop after this much CPU time, and then ever more rarely.
_FIRST_LOOP_CHECK_SECONDS = 0.05
_LOOP_CHECK_BACKOFF = 4
_MAX_THREADS = 128
_CLOCK_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")

Violation = tuple[Kind, str]
OVERFULL: Violation = (
    "runtime error",
    f"wrote more than its scratch folder holds ({SCRATCH_BYTES >> 20} MB, {scratch.MAX_ENTRIES} entries)",
)


def out_of_time(seconds: float) -> Violation:
    return "timeout", f"used more than {seconds:.3g} s of CPU time"


class Monitor:
    """Time spent waiting for a CPU counts toward nothing, so the machine's load changes no verdict."""

    def __init__(self, seconds: float, folder: int) -> None:
        self._seconds = seconds
        self._folder = folder
        self._asleep_seconds = 0.0
        self._last_check = time.monotonic()
        self._next_loop_check = _FIRST_LOOP_CHECK_SECONDS

    def check(self, pid: int) -> Violation | None:
        """Return the limit that the sample has broken, if any."""
        now = time.monotonic()
        elapsed = min(now - self._last_check, 2 * TICK)  # a late check must not count against the sample
        self._last_check = now
        with suppress(FileNotFoundError, ProcessLookupError):  # it, or one of its threads, has just ended
            fields = _stat(f"/proc/{pid}")
            cpu_seconds = (int(fields[_USER_TIME]) + int(fields[_SYSTEM_TIME])) / _CLOCK_TICKS_PER_SECOND
            if cpu_seconds > self._seconds:
                return out_of_time(self._seconds)
            if cpu_seconds >= self._next_loop_check and fields[_STATE] == b"R":
                self._next_loop_check *= _LOOP_CHECK_BACKOFF
                os.kill(pid, signal.SIGURG)  # see jail/endless.py; a process with no handler ignores it
            if int(fields[_THREAD_COUNT]) > _MAX_THREADS:
                return "runtime error", f"started more than {_MAX_THREADS} threads"
            if fields[_STATE] not in _BUSY_STATES and not _any_thread_runs(pid):
                self._asleep_seconds += elapsed
        if self._asleep_seconds > self._seconds:
            return "timeout", f"slept or waited for more than {self._seconds:.3g} s"
        return OVERFULL if scratch.overfull(self._folder) else None


def _any_thread_runs(pid: int) -> bool:
    threads = os.listdir(f"/proc/{pid}/task")
    return any(_stat(f"/proc/{pid}/task/{thread}")[_STATE] in _BUSY_STATES for thread in threads)


def _stat(folder: str) -> list[bytes]:
    with open(f"{folder}/stat", "rb", buffering=0) as file:
        return file.read(1024).rpartition(b") ")[2].split()
