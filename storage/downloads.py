"""Published files: each is downloaded once, checked against its SHA-256 and kept in this user's cache."""

import gzip
import hashlib
import os
import zlib
from pathlib import Path

from ..schemas.errors import RunError
from .cache import cache_folder
from .files import atomic_write

MIRROR_VARIABLE = "STAGEWISE_BENCHMARK_MIRROR"
_LARGEST_DOWNLOAD = 16 << 20


def download(url: str, sha256: str) -> Path:
    """Return the cached copy. The checksum is that of the content, after any gunzip."""
    path = cache_folder() / "benchmarks" / url.rpartition("/")[2]
    if has_checksum(path, sha256):
        return path
    from http.client import HTTPException
    from urllib.request import urlopen

    if mirror := os.environ.get(MIRROR_VARIABLE):
        url = f"{mirror.rstrip('/')}/{path.name}"
    try:
        with urlopen(url, timeout=30) as response:
            content = response.read(_LARGEST_DOWNLOAD)
        if _checksum(content, path.name) != sha256:
            raise ValueError("the file has the wrong SHA-256")
        with atomic_write(str(path)) as stream:
            stream.write(content)
    except (OSError, ValueError, HTTPException) as error:
        raise RunError(
            f"Cannot download {url}: {error}. Put that file at {path}, or give it as --benchmark."
        ) from None
    return path


def has_checksum(path: Path, sha256: str) -> bool:
    return path.exists() and _checksum(path.read_bytes(), path.name) == sha256


def _checksum(content: bytes, file_name: str) -> str | None:
    try:
        return hashlib.sha256(gzip.decompress(content) if file_name.endswith(".gz") else content).hexdigest()
    except OSError, EOFError, zlib.error:
        return None
