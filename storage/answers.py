"""A run folder's answers by key, in a temporary database, so that memory does not grow with their number."""

import marshal
import sqlite3
from collections.abc import Iterable
from typing import Any

from ..schemas.requests import Answer
from .run_folder import RunFolder


class Answers:
    def __init__(self, folder: RunFolder, scope: str) -> None:
        self._folder, self._journal = folder, f"answers/{scope}"
        self._db = sqlite3.connect("")
        self._db.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE answers (key TEXT PRIMARY KEY, answer) WITHOUT ROWID"
        )
        self._insert(folder.replay(self._journal))

    def close(self) -> None:
        self._db.close()

    def __contains__(self, key: str) -> bool:
        return self._db.execute("SELECT 1 FROM answers WHERE key = ?", (key,)).fetchone() is not None

    def __getitem__(self, key: str) -> Answer:
        [(value,)] = self._db.execute("SELECT answer FROM answers WHERE key = ?", (key,))
        return Answer(*marshal.loads(value))

    def add(self, key: str, answer: Answer) -> None:
        self._folder.append(self._journal, row := (key, *answer))
        self._insert([row])

    def _insert(self, rows: Iterable[tuple[Any, ...]]) -> None:
        values = ((row[0], marshal.dumps(row[1:])) for row in rows)
        self._db.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", values)
