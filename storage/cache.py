"""This user's disk cache of slow results and of models. Losing it only costs time."""

import fcntl
import os
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from .files import atomic_write

_SPARE_BYTES = 2 << 30  # of the disk, which the model cache leaves free
_CHECKSUM_BYTES = 4


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stagewise")


@dataclass(frozen=True)
class DiskCache:
    """Checksummed bytes by key. Its folder is looked up at each use, so it can be sent to another node."""

    name: str

    def get(self, key: str) -> bytes | None:
        with suppress(OSError), open(cache_folder() / self.name / key, "rb", buffering=0) as file:
            checksum = file.read(_CHECKSUM_BYTES)
            value = file.read()
            if checksum == _checksum(value):
                return value
        return None

    def put(self, key: str, value: bytes) -> None:
        with suppress(OSError), atomic_write(str(cache_folder() / self.name / key)) as stream:
            stream.write(_checksum(value))
            stream.write(value)


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value).to_bytes(_CHECKSUM_BYTES)


def model_folder(
    name: str, size: Callable[[], int], write: Callable[[Path], object], part: str = "all"
) -> Path:
    """Return the folder `name` in this node's model cache. The first to ask fills it, and the others wait.

    `write` adds about `size()` bytes, and may find there what an interrupted call left. A folder that is
    filled in steps has a `part` for each. It can be evicted at any time but while it is being filled.
    """
    folder = cache_folder() / "models" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(_lock_path(folder), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lock.truncate(0)
        marker = folder / f".{part}.complete"
        if not marker.exists():
            folder.mkdir(exist_ok=True)
            print(size(), file=lock, flush=True)  # so that other writers leave room for it
            _make_room(folder.parent)
            write(folder)
            marker.touch()
        os.utime(lock.fileno())
    return folder


def _lock_path(folder: Path) -> Path:
    """The lock lies beside the folder and survives its eviction, so all waiters lock the same file."""
    return folder.with_name(f"{folder.name}.lock")


def _make_room(models: Path) -> None:
    """Evict the folders that were used longest ago, until all that are being written will fit."""
    needed = _SPARE_BYTES
    last_used = {}
    for folder in filter(Path.is_dir, models.iterdir()):
        with open(_lock_path(folder), "a+") as lock:
            if _try_lock(lock):
                last_used[folder] = os.path.getmtime(lock.fileno())
            else:
                lock.seek(0)
                needed += int(lock.read() or 0)
    for folder in sorted(last_used, key=last_used.__getitem__):
        if shutil.disk_usage(models).free >= needed:
            return
        with open(_lock_path(folder), "a") as lock:
            if _try_lock(lock):
                for marker in folder.glob(".*.complete"):  # first, in case this process is ended midway
                    marker.unlink()
                shutil.rmtree(folder, ignore_errors=True)


def _try_lock(file: TextIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
