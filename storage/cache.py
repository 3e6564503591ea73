"""This user's cache of what is slow to work out. Without it, things are only slower."""

import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .files import replacing


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stagewise")


@dataclass(frozen=True)
class DiskCache:
    """It finds its folder when it is used, so it can be sent to another node."""

    name: str

    def get(self, key: str) -> bytes | None:
        with suppress(OSError), open(cache_folder() / self.name / key, "rb", buffering=0) as file:
            checksum, value = file.read(4), file.read()
            if checksum == _checksum(value):
                return value
        return None

    def put(self, key: str, value: bytes) -> None:
        with suppress(OSError), replacing(str(cache_folder() / self.name / key)) as stream:
            stream.write(_checksum(value))
            stream.write(value)


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value).to_bytes(4)
