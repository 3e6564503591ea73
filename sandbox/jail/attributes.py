"""Modes, times and sizes of files in the scratch folder, which `shutil.copy` and `tarfile` set.

Landlock does not confine these calls, so seccomp refuses them. The host sets a mode or a time on request.
"""

import _thread
import errno
import os
import time
from os import fstat, read, stat, write  # bound now, because tests may replace what `os` holds
from typing import Any

from .protocol import ATTRIBUTE_REQUEST, SET_MODE, SET_TIMES


def install(host_fd: int) -> None:
    lock = _thread.allocate_lock()

    def request(path: Any, options: dict[str, Any], change: int, first: int, second: int = 0) -> None:
        file = fstat(path) if isinstance(path, int) else stat(path, **options)
        with lock:
            write(host_fd, ATTRIBUTE_REQUEST.pack(file.st_dev, file.st_ino, change, first, second))
            (error,) = read(host_fd, 1)
        if error:
            raise OSError(error, os.strerror(error), path)

    def chmod(path: Any, mode: int, **options: Any) -> None:
        request(path, options, SET_MODE, mode)

    def utime(path: Any, times: Any = None, *, ns: Any = None, **options: Any) -> None:
        if times is not None:
            ns = [round(seconds * 10**9) for seconds in times]
        request(path, options, SET_TIMES, *(ns or [time.time_ns()] * 2))

    vars(os).update(chmod=chmod, fchmod=chmod, utime=utime, chown=_chown, truncate=_truncate)
    vars(os)["listxattr"] = lambda *_, **__: []


def _chown(path: Any, uid: int, gid: int, **options: Any) -> None:
    """As for an ordinary user, a file can be given only to its owner."""
    file = stat(path, **options)
    if uid not in (-1, file.st_uid) or gid not in (-1, file.st_gid):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM), path)


def _truncate(path: Any, length: int) -> None:
    with open(path, "r+b", closefd=not isinstance(path, int)) as file:
        file.truncate(length)
