"""Holds a running sample to the limits that no rlimit expresses."""

import os
import signal
import time
from contextlib import suppress

from ..schemas.grading import Kind
from . import scratch
from .jail.wire import SCRATCH_BYTES

TICK = 0.025
_THREADS = 128
_CLOCK = os.sysconf("SC_CLK_TCK")

Breach = tuple[Kind, str]
OVERFULL: Breach = (
    "runtime error",
    f"wrote more than its scratch folder holds ({SCRATCH_BYTES >> 20} MB, {scratch.MOST_ENTRIES} entries)",
)


def out_of_time(seconds: float) -> Breach:
    return "timeout", f"used more than {seconds:.3g} s of CPU time"


class Watch:
    """Time spent waiting for a CPU counts toward nothing, so the machine's load changes no verdict."""

    def __init__(self, seconds: float, folder: int) -> None:
        self._seconds, self._folder = seconds, folder
        self._asleep, self._last_look = 0.0, time.monotonic()
        self._next_loop_check = 0.05

    def breach(self, pid: int) -> Breach | None:
        now = time.monotonic()
        elapsed, self._last_look = min(now - self._last_look, 2 * TICK), now
        with suppress(FileNotFoundError, ProcessLookupError):  # it, or one of its threads, has just ended
            fields = _stat(f"/proc/{pid}")
            used = (int(fields[11]) + int(fields[12])) / _CLOCK
            if used > self._seconds:
                return out_of_time(self._seconds)
            if used >= self._next_loop_check and fields[0] == b"R":
                self._next_loop_check *= 4
                os.kill(pid, signal.SIGURG)  # see jail/endless.py; a process with no handler ignores it
            if int(fields[17]) > _THREADS:
                return "runtime error", f"started more than {_THREADS} threads"
            if fields[0] not in b"RD" and not _any_thread_runs(pid):
                self._asleep += elapsed
        if self._asleep > self._seconds:
            return "timeout", f"slept or waited for more than {self._seconds:.3g} s"
        return OVERFULL if scratch.overfull(self._folder) else None


def _any_thread_runs(pid: int) -> bool:
    return any(_stat(f"/proc/{pid}/task/{thread}")[0] in b"RD" for thread in os.listdir(f"/proc/{pid}/task"))


def _stat(folder: str) -> list[bytes]:
    with open(f"{folder}/stat", "rb", buffering=0) as file:
        return file.read(1024).rpartition(b") ")[2].split()
