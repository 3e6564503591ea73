"""Opens a user's file: local or in an object store, plain or compressed."""

import io
import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TextIO

from ..schemas.encodings import encoding_of
from ..schemas.errors import InputError, is_out_of_memory

MAX_LINE = 256 << 20  # characters in one line; a few APPS problems have tens of millions
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}


def split_name(path: str) -> tuple[str, str]:
    """Return a file's name without its endings, and the ending that tells its format."""
    stem, ending = os.path.splitext(_file_name(path))
    if ending.lower() in _CODECS:
        stem, ending = os.path.splitext(stem)
    return stem, ending.lower()


def _file_name(path: str) -> str:
    return os.path.basename(path.partition("?")[0] if "://" in path else path)


def codec_of(path: str) -> str | None:
    return _CODECS.get(os.path.splitext(_file_name(path))[1].lower())


def locate(uri: str) -> tuple[Any, str]:
    """Return pyarrow's file system for a URI, and the path within it."""
    from pyarrow import fs

    system, path = fs.FileSystem.from_uri(uri)
    return system, path


@contextmanager
def open_bytes(path: str) -> Iterator[Any]:
    with ExitStack() as stack:
        if "://" in path:
            system, path_in_store = locate(path)
            stream = stack.enter_context(system.open_input_file(path_in_store))
        else:
            stream = stack.enter_context(open(os.path.expanduser(path), "rb"))
        codec = codec_of(path)
        if codec == "xz":
            import lzma

            stream = stack.enter_context(lzma.open(stream))
        elif codec:
            import pyarrow as pa

            stream = stack.enter_context(pa.CompressedInputStream(stream, codec))
        yield stream


@contextmanager
def open_text(path: str, encoding: str) -> Iterator[TextIO]:
    """`encoding` is the whole setting, which may give each file its own."""
    encoding = encoding_of(path, encoding)
    with open_bytes(path) as stream:
        file = io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)
        # Read in large chunks, because after each read this thread must wait for the GIL.
        file._CHUNK_SIZE = 1 << 18  # type: ignore[attr-defined]
        yield file


def numbered_lines(path: str, file: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
        if len(line) > MAX_LINE:
            raise InputError(f"{path}, line {number} is longer than the limit of {MAX_LINE >> 20} MB")
        yield number, line


@contextmanager
def explaining(path: str, encoding: str = "utf-8") -> Iterator[None]:
    """Turn an error in reading this file into an InputError that names the file and the cause."""
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding_of(path, encoding)} text. Name its encoding, such as gbk or utf-16, "
            f"as in --encoding {shlex.quote(f'{path}=gbk')}."
        ) from None
    except InputError:
        raise
    except Exception as error:  # each format's and each codec's library has errors of its own
        if is_out_of_memory(error):
            raise
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(f"Cannot read {path}: {cause}") from None
