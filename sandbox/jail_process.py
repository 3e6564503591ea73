"""One jail, seen from outside: starts its parent process, sends it jobs and reads how they ended."""

import marshal
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

from ..schemas.grading import Kind
from . import memory_files, monitor, scratch
from .attributes import AttributeSetter
from .jail import protocol
from .visibility import visible_files

_SLOW_SECONDS = 0.25  # a job that takes longer gives its worker slot to the next program
_TOKEN_BYTES = 16
_MAX_GREETING_BYTES = 4096
_MAX_FAILURE_BYTES = 2000
_FAILURE_KINDS = frozenset(get_args(Kind)) - {"passed"}
_BOOT = "import sys; sys.path.append(sys.argv[1]); from jail.parent import main; sys.path.pop(); main({}, {})"
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "TZ": "UTC",
    "MPLBACKEND": "Agg",
    "MALLOC_ARENA_MAX": "1",  # each further arena would take 64 MB of the memory limit
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
}


class JailFault(Exception):
    """The jail failed, through no doing of the sample."""


class Job(NamedTuple):
    name: str  # see jail/child.py
    arguments: tuple[Any, ...]
    cpu_seconds: float
    memory_bytes: int
    file_bytes: int = protocol.SCRATCH_BYTES
    stdin: bytes | None = None  # with it, standard output is kept
    shared: memory_files.SharedFile | None = None
    adaptations: tuple[str, ...] = ()  # see jail/adaptations.py


class Outcome(NamedTuple):
    kind: Kind
    reason: str
    cpu_seconds: float
    value: bytes = b""  # what the job returned, or its standard output
    base_passed: bool = False


class JailProcess:
    """A running jail. It dies with the thread that started it, so a killed driver leaves none behind."""

    def __init__(self, layers: tuple[str, ...], packages: tuple[str, ...] = ()) -> None:
        files = vars(visible_files(packages))
        with ExitStack() as cleanup:
            folder = os.path.realpath(tempfile.mkdtemp(prefix="stagewise-"))
            cleanup.callback(shutil.rmtree, folder)  # with namespaces, what packages wrote as they loaded
            self._control, jail_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
            cleanup.enter_context(self._control)
            with jail_end:
                config = {"layers": layers, "scratch": folder, **files}
                self._parent = _start(jail_end.fileno(), config, folder)
            cleanup.callback(self._parent.wait)
            cleanup.callback(self._parent.kill)
            greeting, fds, _, _ = socket.recv_fds(self._control, _MAX_GREETING_BYTES, maxfds=1)
            if greeting != protocol.READY:
                raise JailFault(greeting.decode() or f"its Python ended with status {self._parent.wait()}")
            self._scratch = fds[0]
            cleanup.callback(os.close, self._scratch)
            cleanup.callback(scratch.empty, self._scratch)
            scratch.empty(self._scratch)
            self.close = cleanup.pop_all().close
        self._poll = select.poll()
        self._poll.register(self._control, select.POLLIN)

    def run(self, job: Job, on_slow: Callable[[], None] = lambda: None) -> Outcome:
        """Run a job to its end. Once it is slow, each tick calls `on_slow`, which may raise to abandon it."""
        token = os.urandom(_TOKEN_BYTES)
        request = marshal.dumps(
            (token, job.memory_bytes, job.file_bytes, job.adaptations, job.name, job.arguments)
        )
        contents = [bytes(protocol.PID.size) + request, b""]  # the job's file and the report's
        if job.stdin is not None:
            contents += [job.stdin, b""]  # standard input and output
        fds: list[int] = []
        setter = None
        try:
            fds.extend(map(memory_files.create, contents))
            job_fd, report_fd, *stream_fds = fds
            if job.shared:
                fds.append(job.shared.open())
            if protocol.FILE_ATTRIBUTES in job.adaptations:
                setter = AttributeSetter(self._scratch, self._control)
                fds.append(setter.sample_fd)
            socket.send_fds(self._control, [b"."], fds)
            ends_within = setter.serve if setter else self._ends_within
            violation, status, seconds = self._wait(job, job_fd, ends_within, on_slow)
            frames = {frame[:1]: frame[1:] for frame in memory_files.read(report_fd).split(token)[1:]}
            output = memory_files.read(stream_fds[1]) if stream_fds else None
            if os.listdir(self._scratch):
                if not violation and scratch.overfull(self._scratch):
                    violation = monitor.OVERFULL
                scratch.empty(self._scratch)
        except OSError as error:
            raise JailFault(str(error)) from error
        finally:
            for fd in fds:
                os.close(fd)
            if setter:
                setter.close()
        if seconds > job.cpu_seconds:
            violation = monitor.out_of_time(job.cpu_seconds)
        kind, reason = violation or _verdict(frames, os.waitstatus_to_exitcode(status), output is not None)
        value = frames.get(protocol.VALUE, b"") if output is None else output
        return Outcome(kind, reason, seconds, value, protocol.BASE_PASSED in frames)

    def _ends_within(self, seconds: float) -> bool:
        return bool(self._poll.poll(1000 * seconds))

    def _wait(
        self, job: Job, job_fd: int, ends_within: Callable[[float], bool], on_slow: Callable[[], None]
    ) -> tuple[monitor.Violation | None, int, float]:
        """Wait, and kill the job if it breaks a limit. Return the violation, wait status and CPU time."""
        limits = monitor.Monitor(job.cpu_seconds, self._scratch)
        violation = None
        pid = 0  # until the parent has forked
        slow_from = time.monotonic() + _SLOW_SECONDS
        try:
            while not violation and not ends_within(monitor.TICK):
                (pid,) = protocol.PID.unpack(os.pread(job_fd, protocol.PID.size, 0))
                violation = limits.check(pid) if pid else None
                if pid and time.monotonic() > slow_from:
                    on_slow()
        finally:
            if pid and not self._ends_within(0):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            exit_report = self._control.recv(protocol.EXIT_REPORT.size)  # sent once the sample is gone
        if not exit_report:
            raise JailFault("its parent process died or could not fork")
        status, seconds = protocol.EXIT_REPORT.unpack(exit_report)
        return violation, status, seconds


def _start(control: int, config: dict[str, object], folder: str) -> subprocess.Popen[bytes]:
    config_fd = memory_files.create(marshal.dumps(config))
    inherited = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    try:
        return subprocess.Popen(
            [sys.executable, "-SP", "-c", _BOOT.format(control, config_fd), str(Path(__file__).parent)],
            env={**_ENVIRONMENT, **inherited, "HOME": folder, "TMPDIR": folder},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=(control, config_fd),
            start_new_session=True,  # Ctrl-C must not reach a sample and become its verdict
        )
    finally:
        os.close(config_fd)


def _verdict(frames: dict[bytes, bytes], exit_code: int, is_script: bool) -> tuple[Kind, str]:
    """Return the kind and the reason of a job's outcome, from what the child reported and how it exited."""
    if exit_code == -signal.SIGKILL:  # seccomp keeps a sample from doing this to itself
        raise JailFault("the host killed a sample, probably for lack of memory; try fewer --workers")
    if protocol.FAILURE in frames:
        kind, _, reason = (
            frames[protocol.FAILURE][:_MAX_FAILURE_BYTES].decode(errors="replace").partition("\n")
        )
        if kind not in _FAILURE_KINDS:
            kind = "runtime error"
        return cast(Kind, kind), reason
    if protocol.VALUE in frames or (is_script and exit_code == 0):
        return "passed", ""
    if exit_code < 0:
        return "runtime error", f"crashed: {signal.strsignal(-exit_code)}"
    if exit_code == protocol.NOT_STARTED and protocol.STARTED not in frames:
        raise JailFault("a forked child could not lock itself in")
    if is_script:
        return "runtime error", f"exit status {exit_code}"
    return "early exit", f"left with status {exit_code} before the tests ended"
