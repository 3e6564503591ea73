"""The one folder that a sample may write, seen from outside through a descriptor."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from .jail.protocol import SCRATCH_BYTES

MAX_ENTRIES = 256


def overfull(folder: int) -> bool:
    def raise_if_unreadable(error: OSError) -> None:
        if isinstance(error, PermissionError):
            raise error

    entries = size = 0
    try:
        for _, folders, files, fd in os.fwalk(dir_fd=folder, onerror=raise_if_unreadable):
            entries += len(folders) + len(files)
            size += sum(_size(name, fd) for name in files[:MAX_ENTRIES])
            if entries > MAX_ENTRIES or size > SCRATCH_BYTES:
                return True
    except PermissionError:  # a folder made to hide its size
        return True
    return False


def _size(name: str, folder: int) -> int:
    try:
        return os.lstat(name, dir_fd=folder).st_size
    except FileNotFoundError:  # the sample is still running
        return 0


@contextmanager
def opened(folder: int, device: int, inode: int) -> Iterator[int]:
    """Find an entry by its inode and open it as a path. No link is followed, whatever the sample renames."""
    for parent, name in _entries(folder):
        try:
            fd = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
        except FileNotFoundError:  # another of the sample's threads has removed it
            continue
        try:
            status = os.fstat(fd)
            if (status.st_dev, status.st_ino) == (device, inode):
                yield fd
                return
        finally:
            os.close(fd)
    raise FileNotFoundError


def _entries(folder: int) -> Iterator[tuple[int, str]]:
    walk = os.fwalk(dir_fd=folder)
    return islice(((fd, name) for _, folders, files, fd in walk for name in folders + files), MAX_ENTRIES)


def empty(folder: int) -> None:
    """Remove everything, whatever its permissions. Contents move to the top, so depth needs no recursion."""
    while names := os.listdir(folder):
        for name in names:
            if not _unlock(name, folder):
                os.unlink(name, dir_fd=folder)
                continue
            inner = os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=folder)
            for child in os.listdir(inner):
                _unlock(child, inner)
                os.rename(child, os.urandom(8).hex(), src_dir_fd=inner, dst_dir_fd=folder)
            os.close(inner)
            os.rmdir(name, dir_fd=folder)


def _unlock(name: str, folder: int) -> bool:
    """If the entry is a folder, give its owner all permissions. Return whether it is one."""
    is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode)
    if is_folder:
        os.chmod(name, 0o700, dir_fd=folder)
    return is_folder
