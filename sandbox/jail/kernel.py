"""Kernel calls that the standard library does not wrap, and limits on this process."""

import ctypes
import os
import resource
from collections.abc import Callable
from functools import partial

# PyDLL keeps the interpreter lock, which a fork needs.
libc = ctypes.PyDLL(None, use_errno=True)

PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS = 1, 4, 22, 38
_CAPABILITY_VERSION_3 = 0x20080522


def call(name: str, *args: int | bytes | None, label: str = "") -> int:
    """Call a libc function with word-sized arguments, and raise OSError if it fails."""
    c_args = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    result: int = getattr(libc, name)(*c_args)
    if result < 0:
        errno = ctypes.get_errno()
        raise OSError(errno, f"{label or name}: {os.strerror(errno)}")
    return result


def prctl(option: int, value: int, pointer: int = 0) -> None:
    call("prctl", option, value, pointer, 0, 0)


def prepared_prctl(option: int, value: int, pointer: int = 0) -> Callable[[], int]:
    """Return a ready call that gives -1 if it fails. A forked child copies fewer pages for it."""
    return partial(libc.prctl, *map(ctypes.c_long, (option, value, pointer, 0, 0)))


def drop_capabilities() -> None:
    header = bytes((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0))  # pid 0 is this process
    empty_sets = bytes(24)  # effective, permitted and inheritable, of 64 bits each
    call("capset", header, empty_sets)


def limit(kind: int, value: int) -> None:
    """Set a limit for good. A lower hard limit of the host stands."""
    hard = resource.getrlimit(kind)[1]
    if hard != resource.RLIM_INFINITY:
        value = min(value, hard)
    resource.setrlimit(kind, (value, value))
