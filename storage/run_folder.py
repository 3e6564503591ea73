"""The run folder: Parquet parts and small JSON files, each written once and whole."""

import json
import logging
import os
import time
import uuid
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from ..schemas import tables
from ..schemas.errors import CannotWrite, Damaged, InputError, RunError
from ..schemas.keys import digest
from ..schemas.results import Result
from . import checksums
from .files import atomic_write
from .layout import SAVED_WORK, folder_name
from .streams import locate

_JOURNALS = {
    "samples": tables.SAMPLES,
    "verdicts": tables.VERDICTS,
    "answers": tables.ANSWERS,
    "scores": tables.USER_SCORES,
}
_MANIFEST = json.dumps({"format": tables.FORMAT})
_BATCH_ROWS = 1024
_PART_ROWS = 8192

_log = logging.getLogger(__name__)


def open_folder(out: str | Path | None, subject: str | Path) -> RunFolder:
    return RunFolder(folder_name(subject) if out is None else str(out))


def result_name(command: str, *content: object) -> str:
    return f"results/{command}-{digest(*content)[:12]}"


class RunFolder:
    def __init__(self, location: str, writes: bool = True) -> None:
        """With `writes` off, the folder is not made, and need not exist."""
        self.location, self._writes = location, writes
        try:
            if "://" in location:
                self._system, self._root = locate(location)
            else:
                self._system, self._root = fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(location))
            try:
                manifest = self.read_json("run")
            except Damaged:
                manifest = {}
            self.existed = manifest is not None
            if writes and manifest is None:
                self.write_bytes("run.json", _MANIFEST.encode() + b"\n")
        except (OSError, ValueError, RunError) as error:
            raise InputError(
                f"Cannot use {location} as a run folder: {error.__cause__ or error}. Give another with --out."
            ) from None
        if manifest is not None and "format" not in manifest:
            raise InputError(
                f"{location}/run.json is damaged, or another program's. If Stagewise made this folder, write "
                f"{_MANIFEST} in that file. If not, give another folder."
            )
        if manifest is not None and manifest["format"] != tables.FORMAT:
            raise InputError(
                f"{location}/run.json has format {manifest['format']}, and this Stagewise reads format "
                f"{tables.FORMAT}. Upgrade Stagewise, or give another folder with --out."
            )
        self._unsaved: dict[str, list[Sequence[Any]]] = defaultdict(list)
        self._opened = self._saved = time.monotonic()

    def read_json(self, name: str) -> dict[str, Any] | None:
        """Return None if it is not there, or if it is saved work that is damaged."""
        if (content := self.read_bytes(f"{name}.json")) is None:
            return None
        try:
            with self._decoding(f"{name}.json"):
                return checksums.load_json(content)
        except Damaged:
            if name.partition("/")[0] not in SAVED_WORK:
                raise
            self._set_aside(f"{name}.json")
            return None

    def write_json(self, name: str, value: dict[str, Any]) -> None:
        self.write_bytes(f"{name}.json", checksums.dump_json(value))

    def read_bytes(self, name: str) -> bytes | None:
        if not self._exists(name):
            return None
        with self._reading(name) as stream:
            return bytes(stream.read())

    def write_bytes(self, name: str, content: bytes) -> None:
        with self._writing(name) as stream:
            stream.write(content)

    def remove(self, name: str) -> None:
        with suppress(OSError):
            self._system.delete_file(f"{self._root}/{name}")

    def write_result[Named: Result](self, name: str, result: Named) -> Named:
        """Write the JSON of a result whose table is here. Return the result with its name and that table."""
        command = name.rpartition("/")[2].rpartition("-")[0]
        record = result.to_record() | {"command": command, "written": time.time()}
        record["first_written"] = record["written"]  # a report orders models by it
        with suppress(Damaged):
            if earlier := self.read_json(name):
                record["first_written"] = earlier.get("first_written", earlier.get("written", 0))
        if "://" not in self.location:  # where the settings' relative paths start
            record["directory"] = os.path.relpath(os.getcwd(), os.path.realpath(self._root))
        self.write_json(name, record)
        return replace(result, name=name, folder=self.location, _read=partial(self.read_table, name))

    def write_arrow(self, name: str, table: Any) -> None:
        with self._writing(f"{name}.parquet") as stream:
            checksums.write_table(stream, table.schema, [table])

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> Any:
        with self._table(name) as file:
            return file.read(columns)

    def has_result(self, name: str) -> bool:
        """Whether both of a result's files are there and whole."""
        try:
            with self._table(name):
                return self.read_json(name) is not None
        except Damaged:
            return False

    def read_rows(self, name: str, places: Sequence[int]) -> list[dict[str, Any]]:
        """Read only the row groups that hold these rows, which are in order."""
        with self._table(name) as file:
            rows = []
            end = 0
            for group in range(file.num_row_groups):
                start, end = end, end + file.metadata.row_group(group).num_rows
                wanted = places[bisect_left(places, start) : bisect_left(places, end)]
                if wanted:
                    rows += file.read_row_group(group).take([place - start for place in wanted]).to_pylist()
            return rows

    def write_table(self, name: str, schema: Any, rows: Iterable[Sequence[Any]]) -> None:
        batches = (
            pa.record_batch(list(zip(*batch, strict=True)), schema=schema)
            for batch in batched(rows, _BATCH_ROWS, strict=False)
        )
        with self._writing(f"{name}.parquet") as stream:
            checksums.write_table(stream, schema, batches)

    def names(self, folder: str, ending: str) -> list[str]:
        """Return the names of its files with this ending, in order, as the methods here take them."""
        try:
            files = self._system.get_file_info(
                fs.FileSelector(f"{self._root}/{folder}", allow_not_found=True)
            )
        except OSError as error:
            raise RunError(f"Cannot read the run folder {self.location}: {error}") from error
        matching = (file.base_name for file in files if file.extension == ending and file.base_name[0] != ".")
        return sorted(f"{folder}/{name.rpartition('.')[0]}" for name in matching)

    def replay(self, journal: str) -> Iterator[tuple[Any, ...]]:
        """Yield the rows that any driver has saved, oldest first. A row may come twice.

        A damaged part gives no rows, so its work is done again.
        """
        columns = _JOURNALS[journal.partition("/")[0]].names
        for name in self.names(journal, "parquet"):
            if (content := self.read_bytes(f"{name}.parquet")) is None:  # another driver has set it aside
                continue
            try:
                with self._decoding(f"{name}.parquet"):
                    part = checksums.open_table(pa.BufferReader(content)).read(use_threads=False)
                    part = part.select(columns)
                    part.validate(full=True)
            except Damaged:
                self._set_aside(f"{name}.parquet")
                continue
            for batch in part.to_batches(_BATCH_ROWS):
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

    def _set_aside(self, name: str) -> None:
        _log.warning("%s/%s is damaged, so its work is done again.", self.location, name)
        if self._writes:
            folder, _, file = f"{self._root}/{name}".rpartition("/")
            with suppress(OSError):
                self._system.move(f"{folder}/{file}", f"{folder}/.{file}.damaged")

    def _exists(self, name: str) -> bool:
        try:
            return bool(self._system.get_file_info(f"{self._root}/{name}").type != fs.FileType.NotFound)
        except OSError as error:
            raise RunError(f"Cannot read the run folder {self.location}: {error}") from error

    @contextmanager
    def _table(self, name: str) -> Iterator[Any]:
        if not self._exists(name := f"{name}.parquet"):
            raise Damaged(f"{self.location}/{name} is missing. Run the command that made it again.")
        with self._reading(name) as stream, self._decoding(name):
            yield checksums.open_table(stream)

    @contextmanager
    def _reading(self, name: str) -> Iterator[Any]:
        try:
            with self._system.open_input_file(f"{self._root}/{name}") as stream:
                yield stream
        except OSError as error:
            raise RunError(f"Cannot read {self.location}/{name}: {error}") from error

    @contextmanager
    def _decoding(self, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, TypeError, KeyError, NotImplementedError) as error:
            cause = " ".join(str(error).split())
            raise Damaged(
                f"{self.location}/{name} is damaged ({cause:.200}). "
                "Delete it, and run the command that made it again."
            ) from error

    @contextmanager
    def _writing(self, name: str) -> Iterator[Any]:
        try:
            with atomic_write(f"{self._root}/{name}", self._system) as stream:
                yield stream
        except OSError as error:
            raise CannotWrite(
                f"Cannot write to the run folder {self.location}: {error}. "
                "Mend that, and the same command resumes."
            ) from error
