"""Ends a run: writes its table, its `--items` file and its JSON."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..schemas import tables
from ..schemas.evaluation import ScoreRow, Summary
from ..schemas.results import Result
from ..storage import items
from ..storage.run_folder import RunFolder, result_name

RowAndLine = tuple[tuple[Any, ...], dict[str, Any]]  # for the table, and for the `--items` file

_to_json = json.JSONEncoder(default=str).encode


def save_result(
    command: str,
    summary: Summary,
    folder: RunFolder,
    items_file: str | Path | None,
    *,
    model_settings: dict[str, Any],
    circumstances: dict[str, Any],
    content: object,
) -> Result:
    """The settings and `content` name the result. `circumstances` are recorded too, but make no new one."""
    settings = json.loads(_to_json(model_settings | summary.result.settings))  # as a later reader sees them
    name = result_name(command, settings, content)
    schema = pa.schema([*tables.SCORES, *summary.extra_columns])
    write_rows(folder, name, schema, map(_row_and_line, summary.rows), items_file)
    return folder.write_result(name, replace(summary.result, settings=settings | circumstances))


def write_rows(
    folder: RunFolder, name: str, schema: Any, rows: Iterable[RowAndLine], items_file: str | Path | None
) -> None:
    def table_rows(write_line: items.Write) -> Iterator[tuple[Any, ...]]:
        for row, line in rows:
            write_line(line)
            yield row

    with items.writing(items_file) as write_line:
        folder.write_table(name, schema, table_rows(write_line))


def _row_and_line(row: ScoreRow) -> RowAndLine:
    score = row.score
    cells = (
        *(row.item, row.item_key, row.sample, row.prompt, row.completion, row.category, row.scorer),
        *(score.metric, float(score.value), score.correct, score.prediction, score.reason),
        _to_json(row.fields),
        *row.extra_columns,
    )
    return cells, row.line
