"""A run's samples and verdicts in a temporary database, so that memory does not grow with their number."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from ..schemas.grading import Form, Verdict
from ..schemas.results import Graded

_TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -16000;
CREATE TABLE samples (position INTEGER PRIMARY KEY, problem, key TEXT, form, text, fields);
CREATE TABLE verdicts (key TEXT PRIMARY KEY, kind, reason, cpu_seconds, base_passed, solution) WITHOUT ROWID;
"""
_encode = json.JSONEncoder(default=str).encode


class Ledger:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # a file that is gone when this process is
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def add_sample(
        self, position: int, problem: int, key: str, form: Form, text: str, fields: dict[str, Any]
    ) -> None:
        row = position, problem, key, form, text, _encode(fields)
        self._db.execute("INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?)", row)

    def add_verdicts(self, rows: Iterable[tuple[Any, ...]]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?, ?, ?, ?)", rows)

    def has_verdict(self, key: str) -> bool:
        return self._db.execute("SELECT 1 FROM verdicts WHERE key = ?", (key,)).fetchone() is not None

    def count_untested(self) -> int:
        return int(
            self._db.execute(
                "SELECT count(*) FROM samples WHERE key NOT IN (SELECT key FROM verdicts)"
            ).fetchone()[0]
        )

    def untested(self) -> Iterator[tuple[int, str, Form, str, int]]:
        """Return each distinct program that has no verdict now, with its copies, problem by problem."""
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
        rows = self._db.execute(
            "SELECT problem, text, fields, kind, reason, cpu_seconds, base_passed, solution "
            "FROM samples LEFT JOIN verdicts USING (key) ORDER BY position"
        )
        for problem, text, fields, kind, reason, seconds, base, solution in rows:
            if kind is None:
                raise LookupError("a sample has no verdict")
            verdict = Verdict(kind, reason, seconds, None if base is None else bool(base), solution)
            yield Graded(problem, text, json.loads(fields), verdict)
