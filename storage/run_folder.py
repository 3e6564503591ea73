"""The run folder: Parquet parts and small JSON files, each written once and whole."""

import json
import os
import re
import time
import uuid
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from ..schemas import tables
from ..schemas.errors import CannotWrite, InputError, RunError
from ..schemas.keys import digest
from ..schemas.results import Result
from .files import replacing
from .streams import locate

_JOURNALS = {"samples": tables.SAMPLES, "verdicts": tables.VERDICTS, "answers": tables.ANSWERS}
_BATCH_ROWS = 1024
_PART_ROWS = 8192


def open_folder(out: str | Path | None, subject: str | Path) -> RunFolder:
    return RunFolder(folder_name(subject) if out is None else str(out))


def folder_name(subject: str | Path) -> str:
    name = Path(str(subject).partition("?")[0]).name
    return "stagewise-runs/" + re.sub(r"(\.jsonl?|\.gz|\.parquet|\.ya?ml)+$|[*\[\]]", "", name)


def result_name(command: str, *content: object) -> str:
    return f"results/{command}-{digest(*content)[:12]}"


class RunFolder:
    def __init__(self, location: str, writes: bool = True) -> None:
        """One that only reads need not exist."""
        self.location = location
        try:
            if "://" in location:
                self._system, self._root = locate(location)
            else:
                self._system, self._root = fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(location))
            manifest = self.read_json("run")
            self.existed = manifest is not None
            if writes and manifest is None:
                self.write_json("run", {"format": tables.FORMAT})
        except (OSError, ValueError, RunError) as error:
            raise InputError(
                f"Cannot use {location} as a run folder: {error.__cause__ or error}. Give another with --out."
            ) from None
        if manifest is not None and manifest.get("format") != tables.FORMAT:
            raise InputError(
                f"{location}/run.json has format {manifest.get('format')}, and this Stagewise reads format "
                f"{tables.FORMAT}. Upgrade Stagewise, or give another folder with --out."
            )
        self._unsaved: dict[str, list[Sequence[Any]]] = defaultdict(list)
        self._opened = self._saved = time.monotonic()

    def read_json(self, name: str) -> dict[str, Any] | None:
        return self._read(f"{name}.json", lambda content: dict(json.loads(content)))

    def write_json(self, name: str, value: dict[str, Any]) -> None:
        self.write_bytes(f"{name}.json", json.dumps(value, indent=2).encode() + b"\n")

    def read_bytes(self, name: str) -> bytes | None:
        return self._read(name, bytes)

    def write_bytes(self, name: str, content: bytes) -> None:
        with self._writing(name) as stream:
            stream.write(content)

    def remove(self, name: str) -> None:
        with suppress(OSError):
            self._system.delete_file(f"{self._root}/{name}")

    def write_result[Named: Result](self, name: str, result: Named, **more: Any) -> Named:
        """Return the result with that name."""
        command = name.rpartition("/")[2].rpartition("-")[0]
        own = {"command": command, "written": time.time(), "notes": result.notes, **more}
        self.write_json(name, result.to_dict() | own)
        return replace(result, name=name)

    def write_arrow(self, name: str, table: Any) -> None:
        with self._writing(f"{name}.parquet") as stream:
            pq.write_table(table, stream)

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> Any:
        with self._reading(f"{self._root}/{name}.parquet") as stream:
            return pq.ParquetFile(stream).read(columns)

    def read_rows(self, name: str, places: Sequence[int]) -> list[dict[str, Any]]:
        """Read only the row groups that hold these rows, which are in order."""
        with self._reading(f"{self._root}/{name}.parquet") as stream:
            file, found, end = pq.ParquetFile(stream), [], 0
            for group in range(file.num_row_groups):
                start, end = end, end + file.metadata.row_group(group).num_rows
                if own := places[bisect_left(places, start) : bisect_left(places, end)]:
                    found += file.read_row_group(group).take([place - start for place in own]).to_pylist()
            return found

    def write_table(self, name: str, schema: Any, rows: Iterable[Sequence[Any]]) -> None:
        rows = iter(rows)
        with (
            self._writing(f"{name}.parquet") as stream,
            pq.ParquetWriter(stream, schema, write_statistics=False) as writer,
        ):
            while batch := list(islice(rows, _BATCH_ROWS)):
                writer.write_batch(pa.record_batch(list(zip(*batch, strict=True)), schema=schema))

    def names(self, folder: str, ending: str) -> list[str]:
        """Return the names of its files with this ending, in order, as the methods here take them."""
        try:
            found = self._system.get_file_info(
                fs.FileSelector(f"{self._root}/{folder}", allow_not_found=True)
            )
        except OSError as error:
            raise RunError(f"Cannot read the run folder {self.location}: {error}") from error
        own = (file.base_name for file in found if file.extension == ending and file.base_name[0] != ".")
        return sorted(f"{folder}/{name.rpartition('.')[0]}" for name in own)

    def replay(self, journal: str) -> Iterator[tuple[Any, ...]]:
        """Yield the rows that any driver has saved, oldest first. A row may come twice."""
        for name in self.names(journal, "parquet"):
            path = f"{self._root}/{name}.parquet"
            with self._reading(path) as stream:
                columns = _JOURNALS[journal.partition("/")[0]].names
                for batch in pq.ParquetFile(stream).iter_batches(
                    _BATCH_ROWS, columns=columns, use_threads=False
                ):
                    yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)

    def append(self, journal: str, row: Sequence[Any]) -> None:
        self._unsaved[journal].append(row)

    def save_if_due(self) -> None:
        """Save every second at first and less often later, so that a long run makes few files."""
        now = time.monotonic()
        interval = min(max(1.0, (now - self._opened) / 200), 30.0)
        if now - self._saved > interval or any(len(rows) >= _PART_ROWS for rows in self._unsaved.values()):
            self.save()

    def save(self) -> None:
        for journal, rows in self._unsaved.items():
            if rows:
                self.write_table(
                    f"{journal}/{time.time_ns()}-{uuid.uuid4().hex[:8]}",
                    _JOURNALS[journal.partition("/")[0]],
                    rows,
                )
                rows.clear()
        self._saved = time.monotonic()

    def _read[Value](self, name: str, parse: Callable[[bytes], Value]) -> Value | None:
        try:
            if self._system.get_file_info(path := f"{self._root}/{name}").type == fs.FileType.NotFound:
                return None
        except OSError as error:
            raise RunError(f"Cannot read the run folder {self.location}: {error}") from error
        with self._reading(path) as stream:
            return parse(stream.read())

    @contextmanager
    def _reading(self, path: str) -> Iterator[Any]:
        try:
            with self._system.open_input_file(path) as stream:
                yield stream
        except OSError as error:
            raise RunError(f"Cannot read {path}: {error}. If it is damaged, delete it.") from error
        except (ValueError, TypeError) as error:
            raise RunError(
                f"{path} is damaged ({error}). Delete it, and what it held is done again."
            ) from error

    @contextmanager
    def _writing(self, name: str) -> Iterator[Any]:
        try:
            with replacing(f"{self._root}/{name}", self._system) as stream:
                yield stream
        except OSError as error:
            raise CannotWrite(
                f"Cannot write to the run folder {self.location}: {error}. "
                "Mend that, and the same command resumes."
            ) from error
