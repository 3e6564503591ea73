"""Reads a result's table of scores, also one that version 0.1.0 wrote."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ..schemas import tables
from .run_folder import RunFolder

# In version 0.1.0, `code` and `execute` had these names for the shared columns.
_OLD_NAMES = {"item": "task_id", "item_key": "problem_key", "score": "passed", "correct": "passed"}


def read_scores(folder: RunFolder, name: str, columns: Sequence[str]) -> Any:
    """Return these columns of the table. One that an old table has nothing for is null."""
    old_names = [_OLD_NAMES[column] for column in columns if column in _OLD_NAMES]
    stored = folder.read_table(name, list(dict.fromkeys([*columns, *old_names])))  # it skips absent ones
    return pa.table({column: _column(stored, column) for column in columns})


def _column(stored: Any, name: str) -> Any:
    if name in stored.column_names:
        return stored[name]
    column_type = tables.SCORES.field(name).type
    if _OLD_NAMES.get(name) in stored.column_names:
        return stored[_OLD_NAMES[name]].cast(column_type)
    if name == "item":  # `bench` and `cloze` had one row for each item
        return pa.array(range(1, len(stored) + 1)).cast(column_type)
    return pa.nulls(len(stored), column_type)
