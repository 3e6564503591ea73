"""Identifies a file by its content, without reading it every time."""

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
        metadata = file.metadata()
        version = metadata.get("ETag") or metadata.get("crc32c") or system.get_file_info(path).mtime_ns
        return digest(file.size(), str(version))


def _local(file: Path) -> str:
    stat = file.stat()
    # The change time is there because `cp -p` and `rsync -t` put new bytes under an old modification time.
    key = digest(str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    cache = DiskCache("hashes")
    sha256 = cache.get(key)
    if sha256 is None:
        with file.open("rb") as content:
            sha256 = hashlib.file_digest(content, "sha256").digest()
        cache.put(key, sha256)
    return sha256.hex()
