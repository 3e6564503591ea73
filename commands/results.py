"""Where a finished command's result goes: the run folder, the `--items` file and a chart."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..schemas.errors import InputError
from ..schemas.results import Result
from ..storage import items
from ..storage.files import write_bytes

_PICTURES = (".png", ".svg", ".pdf")


def as_table(lines: Sequence[dict[str, Any]], column_names: Sequence[str]) -> Any:
    """The keys in `column_names` become columns, and the others go into `fields` as JSON."""
    import pyarrow as pa

    others = ({key: value for key, value in line.items() if key not in column_names} for line in lines)
    columns = {name: [line.get(name) for line in lines] for name in column_names}
    return pa.table(columns | {"fields": [json.dumps(fields, default=str) for fields in others]})


def write_items(target: str | Path | None, lines: Iterable[dict[str, Any]]) -> None:
    with items.writing(target) as write_item:
        for line in lines:
            write_item(line)


def save(command: str, result: Result, *content: object) -> Result:
    """Save a result whose table is in memory, if it has a run folder. Its settings and `content` name it."""
    if not result.folder:
        return result
    from ..storage.run_folder import RunFolder, result_name

    folder, name = RunFolder(result.folder), result_name(command, result.settings, *content)
    folder.write_arrow(name, result.to_arrow())
    return folder.write_result(name, result)


def check_plot(target: str | Path | None) -> None:
    if target is not None and Path(target).suffix.lower() not in _PICTURES:
        raise InputError(f"--plot {target} must end in {', '.join(_PICTURES)}")
    items.check_target(target, option="--plot")


def plot(target: str | Path | None, chart: str, *arguments: Any) -> None:
    if target is not None:
        from ..report import plots

        picture = plots.drawn(getattr(plots, chart), *arguments, kind=Path(target).suffix[1:].lower())
        write_bytes(str(target), picture)
