"""One forked child: read the job, set its limits, do it and report."""

import errno
import marshal
import os
import resource
from collections.abc import Callable
from os import _exit, write  # bound now, because a sample may replace what `os` holds
from typing import Any

from . import calls, extract, kernel, probe, programs, suites
from .wire import BASE_PASSED, FAILURE, PID, STARTED, VALUE, Failure

_REASON_LENGTH = 200

_JOBS: dict[str, Callable[..., bytes | None]] = {
    "probe": probe.breaches,
    "extract": extract.program_bytes,
    "compile_tests": suites.compile_tests,
    "run_tests": suites.run_tests,
    "record_calls": calls.record,
    "run_calls": calls.run,
    "run_script": programs.run_script,
}


def work(job: int, report: int, *streams: int) -> None:
    token, memory, file_size, name, arguments = marshal.loads(os.pread(job, os.fstat(job).st_size, PID.size))
    os.close(job)
    for target, fd in enumerate(streams):
        os.dup2(fd, target)
        os.close(fd)
    kernel.limit(resource.RLIMIT_AS, memory)
    kernel.limit(resource.RLIMIT_FSIZE, file_size)
    extra: dict[str, Any] = {}
    if name == "run_calls":
        extra["base_passed"] = lambda: write(report, token + BASE_PASSED)
    write(report, token + STARTED)
    spare = bytes(1 << 18)  # untouched room, given back to describe a MemoryError
    try:
        frame = VALUE + (_JOBS[name](*arguments, **extra) or b"")
    except BaseException as error:
        del spare
        kind, reason = _describe(error)
        frame = FAILURE + f"{kind}\n{reason[:_REASON_LENGTH]}".encode(errors="backslashreplace")
    write(report, token + frame)
    _exit(0)


def _describe(error: BaseException) -> tuple[str, str]:
    if isinstance(error, Failure):
        return error.args[0], error.args[1]
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return "out of memory", "reached the memory limit"
    if isinstance(error, SystemExit):
        return "early exit", "called exit before the tests ended"
    return "runtime error", programs.summary(error)
