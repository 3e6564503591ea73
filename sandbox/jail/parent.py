"""A jail's parent process, a fork server: it confines itself once, then forks a child for each job.

A job arrives as file descriptors that only the child reads, so this process never holds a sample, a test or
a reference solution that a later child could find in its memory.
"""

import _socket
import gc
import marshal
import os
import resource
import struct
import sys
from typing import Any

from . import child, interpreter, kernel, landlock, namespaces, seccomp, warm_up
from .protocol import EXIT_REPORT, NOT_STARTED, OPEN_FILES, PID, READY, SCRATCH_BYTES

_STACK_BYTES = 128 << 20
_SIGKILL = 9
_MAX_FDS = 5  # of one job


def main(control_fd: int, config_fd: int) -> None:
    control = _socket.socket(fileno=control_fd)
    with open(config_fd, "rb") as file:
        config = marshal.load(file)
    try:
        interpreter.set_up(config["folders"], config["preload"])
        _confine(config, control)
    except Exception as error:
        control.send(str(error).encode(errors="replace"))
        return
    warm_up.grade_example()
    # Samples must not be able to import the jail's modules.
    for name in [name for name in sys.modules if name.partition(".")[0] == __package__]:
        del sys.modules[name]
    sample_filter = seccomp.sample_filter(os.uname().machine)
    _fillers = interpreter.fill_heap_gaps()
    gc.freeze()  # a collection in a child would otherwise copy all of the parent's objects
    _serve(control, sample_filter)


def _confine(config: dict[str, Any], control: _socket.socket) -> None:
    visible, hidden, scratch = config["visible"], config["hidden"], config["scratch"]
    with open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")  # when the host runs out of memory, a sample dies before a model does
    kernel.limit(resource.RLIMIT_STACK, _STACK_BYTES)
    interpreter.measure_stack()
    if "namespaces" in config["layers"]:
        namespaces.confine(visible, hidden, scratch, 2 * SCRATCH_BYTES)
    os.chdir(scratch)
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    if "landlock" in config["layers"]:
        landlock.confine(visible, hidden, scratch)
    kernel.drop_capabilities()
    kernel.prctl(kernel.PR_SET_PDEATHSIG, _SIGKILL)
    kernel.limit(resource.RLIMIT_NOFILE, OPEN_FILES)
    kernel.limit(resource.RLIMIT_CORE, 0)
    folder = os.open(".", os.O_RDONLY)
    control.sendmsg([READY], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", folder))])
    os.close(folder)
    seccomp.parent_filter(os.uname().machine).install()


def _serve(control: _socket.socket, sample_filter: seccomp.Filter) -> None:
    # os.fork would run the at-fork hooks, which reseed `random` and touch many pages.
    fork = kernel.libc.fork
    ancillary_size = _socket.CMSG_SPACE(struct.calcsize("i") * _MAX_FDS)
    parent_pid = os.getpid()
    die_with_parent = kernel.prepared_prctl(kernel.PR_SET_PDEATHSIG, _SIGKILL)
    never_dump = kernel.prepared_prctl(kernel.PR_SET_DUMPABLE, 0)  # RLIMIT_CORE does not stop a piped dump
    while ancillary := control.recvmsg(1, ancillary_size)[1]:
        fds = memoryview(ancillary[0][2]).cast("i").tolist()
        pid = fork()
        if pid == 0:
            try:
                control.close()
                if die_with_parent() == 0 and never_dump() == 0 and os.getppid() == parent_pid:
                    sample_filter.install()
                    child.run_job(fds)
            finally:
                os._exit(NOT_STARTED)
        if pid < 0:
            return
        os.pwrite(fds[0], PID.pack(pid), 0)
        for fd in fds:
            os.close(fd)
        _, status, usage = os.wait4(pid, 0)
        control.send(EXIT_REPORT.pack(status, usage.ru_utime + usage.ru_stime))
