"""One forked child: read the job, set its limits, do it and report."""

import errno
import marshal
import os
import resource
from collections.abc import Callable
from os import _exit, write  # bound now, because a sample may replace what `os` holds
from typing import NoReturn

from . import adaptations, calls, compiling, endless, extract, kernel, probe, programs, suites
from .protocol import BASE_PASSED, FAILURE, PID, STARTED, VALUE, Failure

_REASON_LENGTH = 200

_JOBS: dict[str, Callable[..., bytes | None]] = {
    "probe": probe.breaches,
    "extract": extract.program_bytes,
    "compile_tests": compiling.compile_tests,
    "run_tests": suites.run_tests,
    "record_calls": calls.record,
    "run_calls": calls.run,
    "run_script": programs.run_script,
}


def run_job(fds: list[int]) -> None:
    job_fd, report_fd, *files = fds
    request = os.pread(job_fd, os.fstat(job_fd).st_size, PID.size)
    token, memory, file_size, adaptation_names, name, arguments = marshal.loads(request)
    os.close(job_fd)
    if adaptation_names:
        adaptations.apply(adaptation_names, arguments[0], files)
    if name == "run_calls":
        arguments += (*files, lambda: write(report_fd, token + BASE_PASSED))
    else:
        for stream, fd in enumerate(files):  # standard input and output
            os.dup2(fd, stream)
            os.close(fd)
    kernel.limit(resource.RLIMIT_AS, memory)
    kernel.limit(resource.RLIMIT_FSIZE, file_size)

    def end(frame: bytes) -> NoReturn:
        write(report_fd, token + frame)
        _exit(0)

    if name.startswith("run_"):  # these jobs run a sample, whose source is their first argument
        endless.watch(
            arguments[0], lambda line: end(_failure("timeout", f"the loop at line {line} never ends"))
        )
    out_of_memory = token + _OUT_OF_MEMORY  # made now, while there is memory to make it
    write(report_fd, token + STARTED)
    try:
        end(VALUE + (_JOBS[name](*arguments) or b""))
    except MemoryError:
        write(report_fd, out_of_memory)
        _exit(0)
    except BaseException as error:
        end(_describe(error))


def _failure(kind: str, reason: str) -> bytes:
    return FAILURE + f"{kind}\n{reason[:_REASON_LENGTH]}".encode(errors="backslashreplace")


_OUT_OF_MEMORY = _failure("out of memory", "reached the memory limit")


def _describe(error: BaseException) -> bytes:
    if isinstance(error, Failure):
        return _failure(*error.args)
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return _OUT_OF_MEMORY
    if isinstance(error, SystemExit):
        return _failure("early exit", "called exit before the tests ended")
    return _failure("runtime error", programs.summary(error))
