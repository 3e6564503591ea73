"""The outside of one jail: start its warm parent, hand it jobs and read how they ended."""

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
from . import memory_files, scratch, watch
from .attributes import AttributeSetter
from .jail import wire
from .visibility import view

_SLOW_SECONDS = 0.25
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
    file_bytes: int = wire.SCRATCH_BYTES
    stdin: bytes | None = None  # with it, standard output is kept
    shared: memory_files.SharedFile | None = None
    adaptations: tuple[str, ...] = ()  # see jail/adaptations.py


class Outcome(NamedTuple):
    kind: Kind
    reason: str
    cpu_seconds: float
    value: bytes = b""  # what the job returned, or its standard output
    base_passed: bool = False


class Keeper:
    """The jail dies with the thread that made this, so that a killed driver leaves nothing running."""

    def __init__(self, layers: tuple[str, ...], packages: tuple[str, ...] = ()) -> None:
        files = vars(view(packages))
        with ExitStack() as cleanup:
            folder = os.path.realpath(tempfile.mkdtemp(prefix="stagewise-"))
            cleanup.callback(shutil.rmtree, folder)  # with namespaces, what packages wrote as they loaded
            self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            cleanup.enter_context(self._control)
            with theirs:
                self._parent = _start(theirs.fileno(), {"layers": layers, "scratch": folder, **files}, folder)
            cleanup.callback(self._parent.wait)
            cleanup.callback(self._parent.kill)
            greeting, fds, _, _ = socket.recv_fds(self._control, 4096, 1)
            if greeting != wire.READY:
                raise JailFault(greeting.decode() or f"its Python ended with status {self._parent.wait()}")
            self._scratch = fds[0]
            cleanup.callback(os.close, self._scratch)
            cleanup.callback(scratch.empty, self._scratch)
            scratch.empty(self._scratch)
            self.close = cleanup.pop_all().close
        self._poll = select.poll()
        self._poll.register(self._control, select.POLLIN)

    def run(self, job: Job, on_slow: Callable[[], None] = lambda: None) -> Outcome:
        """`on_slow` is called at every look at a job that has run long. It may raise to abandon the job."""
        token = os.urandom(16)
        order = marshal.dumps(
            (token, job.memory_bytes, job.file_bytes, job.adaptations, job.name, job.arguments)
        )
        contents = [bytes(wire.PID.size) + order, b""] + ([] if job.stdin is None else [job.stdin, b""])
        fds: list[int] = []
        setter = None
        try:
            fds.extend(map(memory_files.create, contents))
            if job.shared:
                fds.append(job.shared.open())
            if wire.FILE_ATTRIBUTES in job.adaptations:
                setter = AttributeSetter(self._scratch, self._control)
                fds.append(setter.sample_fd)
            socket.send_fds(self._control, [b"."], fds)
            breach, status, seconds = self._wait(
                job, fds[0], setter.serve if setter else self._ends_in, on_slow
            )
            frames = {frame[:1]: frame[1:] for frame in memory_files.read(fds[1]).split(token)[1:]}
            output = None if job.stdin is None else memory_files.read(fds[3])
            if os.listdir(self._scratch):
                breach = breach or (watch.OVERFULL if scratch.overfull(self._scratch) else None)
                scratch.empty(self._scratch)
        except OSError as error:
            raise JailFault(str(error)) from error
        finally:
            for fd in fds:
                os.close(fd)
            if setter:
                setter.close()
        if seconds > job.cpu_seconds:
            breach = watch.out_of_time(job.cpu_seconds)
        kind, reason = breach or _ending(frames, os.waitstatus_to_exitcode(status), output is not None)
        value = frames.get(wire.VALUE, b"") if output is None else output
        return Outcome(kind, reason, seconds, value, wire.BASE_PASSED in frames)

    def _ends_in(self, seconds: float) -> bool:
        return bool(self._poll.poll(1000 * seconds))

    def _wait(
        self, job: Job, job_fd: int, ends_in: Callable[[float], bool], on_slow: Callable[[], None]
    ) -> tuple[watch.Breach | None, int, float]:
        limits, breach, pid = watch.Watch(job.cpu_seconds, self._scratch), None, 0
        slow_from = time.monotonic() + _SLOW_SECONDS
        try:
            while not breach and not ends_in(watch.TICK):
                (pid,) = wire.PID.unpack(os.pread(job_fd, wire.PID.size, 0))
                breach = limits.breach(pid) if pid else None
                if pid and time.monotonic() > slow_from:
                    on_slow()
        finally:
            if pid and not self._ends_in(0):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            ending = self._control.recv(wire.ENDING.size)  # sent once the sample is gone
        if not ending:
            raise JailFault("its parent process died or could not fork")
        status, seconds = wire.ENDING.unpack(ending)
        return breach, status, seconds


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


def _ending(frames: dict[bytes, bytes], exit_code: int, is_script: bool) -> watch.Breach:
    if exit_code == -signal.SIGKILL:  # seccomp keeps a sample from doing this to itself
        raise JailFault("the host killed a sample, probably for lack of memory; try fewer --workers")
    if wire.FAILURE in frames:
        kind, _, reason = frames[wire.FAILURE][:2000].decode(errors="replace").partition("\n")
        return cast(Kind, kind) if kind in get_args(Kind)[1:] else "runtime error", reason
    if wire.VALUE in frames or (is_script and exit_code == 0):
        return "passed", ""
    if exit_code < 0:
        return "runtime error", f"crashed: {signal.strsignal(-exit_code)}"
    if exit_code == wire.NOT_STARTED and wire.STARTED not in frames:
        raise JailFault("a forked child could not lock itself in")
    if is_script:
        return "runtime error", f"exit status {exit_code}"
    return "early exit", f"left with status {exit_code} before the tests ended"
