"""Checksums inside the run folder's files. A file without one is accepted unchecked."""

import io
import json
import zlib
from collections.abc import Iterable
from typing import Any

import pyarrow.parquet as pq

_TABLE_KEY = "stagewise.checksum"
_JSON_KEY = "checksum"
_TRAILER_BYTES = 8  # after a Parquet footer: its length, and "PAR1"
_PLACEHOLDER = b"crc32:00000000"  # stands for the checksum while that is computed
_CHUNK_BYTES = 8 << 20


class Mismatch(ValueError):
    def __init__(self) -> None:
        super().__init__("its checksum does not match")


def write_table(stream: Any, schema: Any, parts: Iterable[Any]) -> None:
    """Write batches or tables as Parquet, with a checksum of the whole file in its footer.

    Parquet's own checksums, which other readers can verify, leave out the page headers and the footer.
    """
    pending = io.BytesIO()
    crc = 0
    with pq.ParquetWriter(pending, schema, write_statistics=False, write_page_checksum=True) as writer:
        for part in parts:
            writer.write(part)
            written = pending.getvalue()
            crc = zlib.crc32(written, crc)
            stream.write(written)
            pending.seek(0)
            pending.truncate()
        writer.add_key_value_metadata({_TABLE_KEY: _PLACEHOLDER})
    tail = pending.getvalue()
    before, _, after = tail.rpartition(_PLACEHOLDER)
    stream.write(before + _format_crc(zlib.crc32(tail, crc)) + after)


def open_table(stream: Any) -> Any:
    """Return the `ParquetFile` of an Arrow stream, or raise `Mismatch`."""
    file = pq.ParquetFile(stream, page_checksum_verification=True)
    expected = (file.metadata.metadata or {}).get(_TABLE_KEY.encode())
    if expected is None:
        return file
    footer_start = stream.size() - _TRAILER_BYTES - file.metadata.serialized_size
    crc = 0
    for start in range(0, footer_start, _CHUNK_BYTES):
        crc = zlib.crc32(stream.read_at(min(_CHUNK_BYTES, footer_start - start), start), crc)
    footer = stream.read_at(stream.size() - footer_start, footer_start)
    before, _, after = footer.rpartition(expected)
    if _format_crc(zlib.crc32(before + _PLACEHOLDER + after, crc)) != expected:
        raise Mismatch
    return file


def dump_json(value: dict[str, Any]) -> bytes:
    return json.dumps(value | {_JSON_KEY: _json_checksum(value)}, indent=2).encode() + b"\n"


def load_json(content: bytes) -> dict[str, Any]:
    value = dict(json.loads(content))
    expected = value.pop(_JSON_KEY, None)
    if expected not in (None, _json_checksum(value)):
        raise Mismatch
    return value


def _json_checksum(value: dict[str, Any]) -> str:
    return _format_crc(zlib.crc32(json.dumps(value).encode())).decode()


def _format_crc(crc: int) -> bytes:
    return b"crc32:%08x" % crc
