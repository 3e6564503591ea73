"""Files that exist only in memory: all that passes into or out of a jail."""

import fcntl
import os
import weakref


def create(content: bytes) -> int:
    fd = os.memfd_create("stagewise", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    if content and os.pwrite(fd, content, 0) < len(content):
        os.close(fd)
        raise OSError("a job does not fit in memory, or in this process's file size limit")
    return fd


def read(fd: int) -> bytes:
    return os.pread(fd, os.fstat(fd).st_size, 0)


class SharedFile:
    """Content that many samples read as far as they need, with no copy for each, and that none can change."""

    def __init__(self, content: bytes) -> None:
        self._fd = create(content)
        weakref.finalize(self, os.close, self._fd)
        fcntl.fcntl(self._fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK)

    def open(self) -> int:
        """Return a descriptor with a position of its own."""
        return os.open(f"/proc/self/fd/{self._fd}", os.O_RDONLY)
