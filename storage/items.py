"""The `--items` file: one JSON line per item."""

import gzip
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..schemas.errors import RunError
from .files import atomic_write
from .outputs import check_target as check_target
from .outputs import is_stream

Write = Callable[[dict[str, Any]], object]
as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


@contextmanager
def writing(items: str | Path | None) -> Iterator[Write]:
    if items is None:
        yield lambda item: None
        return
    try:
        with ExitStack() as stack:
            path = Path(items).expanduser()
            stream = stack.enter_context(
                path.open("ab") if is_stream(path) else atomic_write(str(path.resolve()))
            )
            if path.suffix == ".gz":
                stream = stack.enter_context(gzip.open(stream, "wb"))
            yield lambda item: stream.write(as_json(item).encode(errors="backslashreplace") + b"\n")
    except OSError as error:
        raise RunError(f"Cannot write {items}: {error}. Mend that, and the same command resumes.") from None
