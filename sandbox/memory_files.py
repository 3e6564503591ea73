"""Files that exist only in memory: all that passes into or out of a jail."""

import fcntl
import os
import weakref

from .jail import kernel

# Pythons from conda and uv are built against an old C library, and so lack `os.memfd_create` and these names.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS = 1033
_F_SEAL_SHRINK, _F_SEAL_GROW, _F_SEAL_WRITE = 2, 4, 8


def create(content: bytes) -> int:
    fd = kernel.call("memfd_create", b"stagewise", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if content and os.pwrite(fd, content, 0) < len(content):
        os.close(fd)
        raise OSError("a job does not fit in memory, or in this process's file size limit")
    return fd


def read(fd: int) -> bytes:
    return os.pread(fd, os.fstat(fd).st_size, 0)


class SharedFile:
    """A sealed file in memory, which many samples can read without a copy and none can change."""

    def __init__(self, content: bytes) -> None:
        self._fd = create(content)
        weakref.finalize(self, os.close, self._fd)
        fcntl.fcntl(self._fd, _F_ADD_SEALS, _F_SEAL_WRITE | _F_SEAL_GROW | _F_SEAL_SHRINK)

    def open(self) -> int:
        """Return a descriptor with a position of its own."""
        return os.open(f"/proc/self/fd/{self._fd}", os.O_RDONLY)
