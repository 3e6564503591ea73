"""The `--items` file: one JSON line per item."""

import gzip
import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..schemas.errors import InputError, RunError
from .files import replacing

Write = Callable[[dict[str, Any]], object]
as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def check_target(items: str | Path | None, *inputs: str | Path | None, option: str = "--items") -> None:
    """Refuse, before any work, a file that cannot be written or that the run reads."""
    if items is None:
        return
    path = Path(items).expanduser().resolve()
    if any(other is not None and Path(other).expanduser().resolve() == path for other in inputs):
        raise InputError(f"{option} {items} would overwrite an input of this run. Give another file.")
    nearest = next(folder for folder in path.parents if folder.exists())
    if path.is_dir() or not (_is_stream(items) or (nearest.is_dir() and os.access(nearest, os.W_OK))):
        raise InputError(f"{option} {items} is not a file that can be written")


@contextmanager
def writing(items: str | Path | None) -> Iterator[Write]:
    if items is None:
        yield lambda item: None
        return
    try:
        with ExitStack() as stack:
            path = Path(items).expanduser()
            stream = stack.enter_context(
                path.open("ab") if _is_stream(path) else replacing(str(path.resolve()))
            )
            if path.suffix == ".gz":
                stream = stack.enter_context(gzip.open(stream, "wb"))
            yield lambda item: stream.write(as_json(item).encode(errors="backslashreplace") + b"\n")
    except OSError as error:
        raise RunError(f"Cannot write {items}: {error}. Mend that, and the same command resumes.") from None


def _is_stream(items: str | Path) -> bool:
    return Path(items).is_char_device() or Path(items).is_fifo() or str(items) == "/dev/stdout"
