"""A run's samples and verdicts in a temporary database, so that memory does not grow with their number."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from ..schemas.grading import Form, Verdict
from ..schemas.results import Graded

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE samples (position INTEGER PRIMARY KEY, problem, key TEXT, form, text, fields);
CREATE TABLE verdicts (key TEXT PRIMARY KEY, kind, reason, cpu_seconds, base_passed, solution) WITHOUT ROWID;
"""
_AT_ONCE = 4096  # rows that are written together
_A_STATEMENT, _ROW = 128, "(?, ?, ?, ?, ?, ?)"
_FILTER_BITS = 25
_encode = json.JSONEncoder(default=str).encode


class Ledger:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # a file that is gone when this process is
        self._db.executescript(_TABLES)
        self._samples: list[tuple[Any, ...]] = []
        self._verdicts: dict[str, tuple[Any, ...]] = {}
        self._may_have = bytearray(1 << _FILTER_BITS - 3)  # spares looking up most programs that are new

    def close(self) -> None:
        self._db.close()

    def add_sample(
        self, position: int, problem: int, key: str, form: Form, text: str, fields: dict[str, Any]
    ) -> None:
        self._samples.append((position, problem, key, form, text, _encode(fields)))
        if len(self._samples) >= _AT_ONCE:
            self._write()

    def add_verdicts(self, rows: Iterable[tuple[Any, ...]]) -> None:
        for row in rows:
            self._verdicts.setdefault(row[0], row)
            place = hash(row[0]) % (1 << _FILTER_BITS)
            self._may_have[place >> 3] |= 1 << (place & 7)
            if len(self._verdicts) >= _AT_ONCE:
                self._write()

    def has_verdict(self, key: str) -> bool:
        place = hash(key) % (1 << _FILTER_BITS)
        return bool(self._may_have[place >> 3] >> (place & 7) & 1) and (
            key in self._verdicts
            or bool(self._db.execute("SELECT 1 FROM verdicts WHERE key = ?", (key,)).fetchone())
        )

    def count_untested(self) -> int:
        self._write()
        return int(
            self._db.execute(
                "SELECT count(*) FROM samples WHERE key NOT IN (SELECT key FROM verdicts)"
            ).fetchone()[0]
        )

    def untested(self) -> Iterator[tuple[int, str, Form, str, int]]:
        """Return each distinct program that has no verdict now, with its copies, problem by problem."""
        self._write()
        self._db.executescript("""
            DROP TABLE IF EXISTS untested;
            CREATE TABLE untested AS SELECT min(position) AS position, count(*) AS copies FROM samples
            WHERE key NOT IN (SELECT key FROM verdicts) GROUP BY problem, key ORDER BY problem, key;
        """)
        return self._db.execute(
            "SELECT problem, key, form, text, copies FROM untested JOIN samples USING (position) "
            "ORDER BY untested.rowid"
        )

    def graded(self) -> Iterator[Graded]:
        """Yield every sample in input order. One without a verdict is a fault, never a gap in the score."""
        self._write()
        rows = self._db.execute(
            "SELECT problem, text, fields, kind, reason, cpu_seconds, base_passed, solution "
            "FROM samples LEFT JOIN verdicts USING (key) ORDER BY position"
        )
        for problem, text, fields, kind, reason, seconds, base, solution in rows:
            if kind is None:
                raise LookupError("a sample has no verdict")
            verdict = Verdict(kind, reason, seconds, None if base is None else bool(base), solution)
            yield Graded(problem, text, json.loads(fields), verdict)

    def _write(self) -> None:
        """Full batches go in one statement each, since every step lets the driver's other threads in."""
        for table, rows in (
            ("samples", self._samples),
            ("verdicts", list(self._verdicts.values())),
        ):
            whole, insert = len(rows) - len(rows) % _A_STATEMENT, f"INSERT OR IGNORE INTO {table} VALUES "
            batches = (list(chain(*rows[at : at + _A_STATEMENT])) for at in range(0, whole, _A_STATEMENT))
            self._db.executemany(insert + ",".join([_ROW] * _A_STATEMENT), batches)
            self._db.executemany(insert + _ROW, rows[whole:])
        self._samples, self._verdicts = [], {}
