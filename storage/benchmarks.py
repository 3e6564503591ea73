"""Benchmarks by name: where each comes from, its checksum, and its cached copy."""

import gzip
import hashlib
import os
import re
import zlib
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ..schemas.errors import InputError, RunError
from ..schemas.rows import Row
from .cache import cache_folder
from .files import replacing
from .reader import held, read_rows

MIRROR_VARIABLE = "STAGEWISE_BENCHMARK_MIRROR"
_LARGEST_DOWNLOAD = 16 << 20


class Source(NamedTuple):
    url: str
    sha256: str  # of the content, after any gunzip
    test_ids: range | None = None  # where the file holds other splits too


_GOOGLE = "https://github.com/google-research/google-research/raw/master/mbpp"
_EVALPLUS = "https://github.com/evalplus"
_HUMANEVAL_SHA256 = "1d49078ba3e2b196b9344535bef34a43021f038fad9561d6ee7c53450609a6a2"
SOURCES = {
    "humaneval+": Source(
        f"{_EVALPLUS}/humanevalplus_release/releases/download/v0.1.10/HumanEvalPlus.jsonl.gz",
        "42526ec0e7d5f3ee0b06d6ced98f8c8bae3d76519151bfb3d36f79010645bd7f",
    ),
    "mbpp": Source(
        f"{_GOOGLE}/mbpp.jsonl",
        "ccf64ceae9c5403bf50a044cb6d505bfd2a2963ee58338ba268fd65beab92a9f",
        range(11, 511),
    ),
    "mbpp-sanitized": Source(
        f"{_GOOGLE}/sanitized-mbpp.json",
        "ca95deaa9a01ef0a6f439f88bcf0dd3db3563d22f22aad6cae04ebb9a8d8c8e9",
        range(11, 511),
    ),
    "mbpp+": Source(
        f"{_EVALPLUS}/mbppplus_release/releases/download/v0.2.0/MbppPlus.jsonl.gz",
        "b54e762755248ca411b523c917fa9f93c07b5ff2966bf60b3917b853926a3dad",
    ),
}


def read_benchmark(name_or_path: str, encoding: str) -> tuple[list[Row], list[Row]]:
    """Return the rows to evaluate, and the rows that its publishers set aside for examples and training."""
    name = _known_name(name_or_path)
    if name is None:
        if not os.path.exists(os.path.expanduser(name_or_path)):
            names = ", ".join(["humaneval", *SOURCES])
            raise InputError(f"The benchmark {name_or_path} is neither a file nor one of {names}")
        return held(read_rows(name_or_path, encoding)), []
    if name == "humaneval":
        return list(read_rows(str(_humaneval()))), []
    source = SOURCES[name]
    tested: list[Row] = []
    spare: list[Row] = []
    for row in read_rows(str(_fetch(name, source))):
        (tested if source.test_ids is None or row.get("task_id") in source.test_ids else spare).append(row)
    return tested, spare


def is_named(text: str) -> bool:
    return _known_name(text) is not None


def _known_name(text: str) -> str | None:
    def letters(name: str) -> str:
        return re.sub(r"[-_ ]", "", name.lower().replace("+", "plus"))

    names = {letters(name): name for name in ("humaneval", *SOURCES)} | {"sanitizedmbpp": "mbpp-sanitized"}
    return None if os.path.isfile(text) else names.get(letters(text))


def _humaneval() -> Path:
    package = find_spec("human_eval")
    folders = (package and package.submodule_search_locations) or ()
    for path in (Path(folder, "data", "HumanEval.jsonl.gz") for folder in folders):
        if path.exists() and _checksum(path.read_bytes(), path.name) == _HUMANEVAL_SHA256:
            return path
    raise RunError(
        "The human-eval package, which holds HumanEval, is missing or its data file has the wrong SHA-256. "
        "Run: pip install --force-reinstall human-eval==1.0.3"
    )


def _fetch(name: str, source: Source) -> Path:
    path = cache_folder() / "benchmarks" / source.url.rpartition("/")[2]
    if path.exists() and _checksum(path.read_bytes(), path.name) == source.sha256:
        return path
    from http.client import HTTPException
    from urllib.request import urlopen

    mirror = os.environ.get(MIRROR_VARIABLE)
    url = f"{mirror.rstrip('/')}/{path.name}" if mirror else source.url
    try:
        with urlopen(url, timeout=30) as response:
            content = response.read(_LARGEST_DOWNLOAD)
        if _checksum(content, path.name) != source.sha256:
            raise ValueError("the file has the wrong SHA-256")
        with replacing(str(path)) as stream:
            stream.write(content)
    except (OSError, ValueError, HTTPException) as error:
        raise RunError(
            f"Cannot download {name} from {url}: {error}. Put that file at {path}, or give it as --benchmark."
        ) from None
    return path


def _checksum(content: bytes, file_name: str) -> str | None:
    try:
        return hashlib.sha256(gzip.decompress(content) if file_name.endswith(".gz") else content).hexdigest()
    except OSError, EOFError, zlib.error:
        return None
