"""Knows a file by its content, without reading it each time."""

import hashlib
from pathlib import Path

from ..schemas.keys import digest
from .cache import DiskCache
from .streams import explaining, locate


def fingerprint(path: str) -> str:
    with explaining(path):
        return _remote(path) if "://" in path else _local(Path(path).expanduser())


def _remote(uri: str) -> str:
    system, path = locate(uri)
    with system.open_input_file(path) as file:
        tags = file.metadata()
        return digest(
            file.size(), str(tags.get("ETag") or tags.get("crc32c") or system.get_file_info(path).mtime_ns)
        )


def _local(file: Path) -> str:
    # The change time is there because `cp -p` and `rsync -t` put new bytes under an old modification time.
    stat = file.stat()
    memo, key = (
        DiskCache("hashes"),
        digest(str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns),
    )
    if (value := memo.get(key)) is None:
        with file.open("rb") as content:
            memo.put(key, value := hashlib.file_digest(content, "sha256").digest())
    return value.hex()
