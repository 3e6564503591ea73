"""A run's outputs, and its finished work by key.

Both are in a temporary database, so memory does not grow with their number. Finished work also goes to a
journal in the run folder, from which the next run reads it back.
"""

import pickle
import sqlite3
from collections.abc import Iterator
from itertools import batched, chain
from typing import Any

from ..schemas.evaluation import Output
from .run_folder import RunFolder

Record = tuple[Any, ...]  # a score, a verdict or an answer, as plain values

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE outputs (position INTEGER PRIMARY KEY, item, key TEXT, output);
CREATE TABLE records (key TEXT PRIMARY KEY, record) WITHOUT ROWID;
"""
_BUFFERED_ROWS = 4096
_ROWS_PER_STATEMENT = 128
_FILTER_BITS = 1 << 25


class Store:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # a file that is gone when this process ends
        self._database.executescript(_TABLES)
        self._new_outputs: list[tuple[int, int, str, bytes]] = []
        self._new_records: dict[str, Record] = {}
        # A bit for each stored key's hash. Most keys that are not stored then need no query.
        self._filter = bytearray(_FILTER_BITS // 8)
        self._journal: tuple[RunFolder, str] | None = None

    def close(self) -> None:
        self._database.close()

    def resume(self, folder: RunFolder, journal: str) -> None:
        """Read the journal's records, and add each new record to it from now on."""
        for row in folder.replay(journal):
            self._index(row[0], row[1:])
        self._journal = folder, journal

    def __contains__(self, key: str) -> bool:
        bit = hash(key) % _FILTER_BITS
        if not self._filter[bit // 8] & (1 << bit % 8):
            return False
        if key in self._new_records:
            return True
        return self._database.execute("SELECT 1 FROM records WHERE key = ?", (key,)).fetchone() is not None

    def __getitem__(self, key: str) -> Record:
        if self._new_records:
            self._flush()
        [(pickled,)] = self._database.execute("SELECT record FROM records WHERE key = ?", (key,))
        record: Record = pickle.loads(pickled)
        return record

    def add(self, key: str, record: Record) -> None:
        if self._journal:
            folder, journal = self._journal
            folder.append(journal, (key, *record))
        self._index(key, tuple(record))

    def add_output(self, output: Output, key: str) -> None:
        """`key` is that of the output's score."""
        self._new_outputs.append((output.position, output.item, key, pickle.dumps(tuple(output))))
        if len(self._new_outputs) >= _BUFFERED_ROWS:
            self._flush()

    def count_unscored(self) -> int:
        self._flush()
        query = "SELECT count(*) FROM outputs WHERE key NOT IN (SELECT key FROM records)"
        return int(self._database.execute(query).fetchone()[0])

    def unscored(self) -> Iterator[tuple[str, Output, int]]:
        """Return, item by item, each key that has no record now, an output of it, and how many share it."""
        self._flush()
        self._database.executescript("""
            DROP TABLE IF EXISTS unscored;
            CREATE TABLE unscored AS SELECT min(position) AS position, count(*) AS copies FROM outputs
            WHERE key NOT IN (SELECT key FROM records) GROUP BY item, key ORDER BY item, min(position);
        """)
        rows = self._database.execute(
            "SELECT key, output, copies FROM unscored JOIN outputs USING (position) ORDER BY unscored.rowid"
        )
        return ((key, Output._make(pickle.loads(output)), copies) for key, output, copies in rows)

    def outputs(self) -> Iterator[tuple[Output, Record | None]]:
        """Yield every output in order, with the record under its key."""
        self._flush()
        query = "SELECT output, record FROM outputs LEFT JOIN records USING (key) ORDER BY position"
        for output, record in self._database.execute(query):
            yield Output._make(pickle.loads(output)), None if record is None else pickle.loads(record)

    def _index(self, key: str, record: Record) -> None:
        """The first record of a key is the one that counts."""
        self._new_records.setdefault(key, record)
        bit = hash(key) % _FILTER_BITS
        self._filter[bit // 8] |= 1 << bit % 8
        if len(self._new_records) >= _BUFFERED_ROWS:
            self._flush()

    def _flush(self) -> None:
        self._insert("outputs", self._new_outputs)
        self._insert("records", [(key, pickle.dumps(record)) for key, record in self._new_records.items()])
        self._new_outputs = []
        self._new_records = {}

    def _insert(self, table: str, rows: list[Any]) -> None:
        """Many rows go in one statement, since each statement gives up the GIL to the other threads."""
        for batch in batched(rows, _ROWS_PER_STATEMENT, strict=False):
            placeholders = f"({','.join('?' * len(batch[0]))})"
            statement = f"INSERT OR IGNORE INTO {table} VALUES {','.join([placeholders] * len(batch))}"
            self._database.execute(statement, list(chain.from_iterable(batch)))
