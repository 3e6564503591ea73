"""Writing a file so that it appears whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pyarrow import fs

LOCAL = fs.LocalFileSystem()


@contextmanager
def replacing(path: str, system: Any = LOCAL) -> Iterator[Any]:
    """Yield a binary stream whose content takes the place of `path` if the block ends well."""
    folder, name = os.path.split(path)
    draft = f"{folder}/.{name}.{uuid.uuid4().hex}.tmp"  # Parquet readers pass over names with a dot
    try:
        system.create_dir(folder)
        with system.open_output_stream(draft, compression=None) as stream:
            yield stream
        system.move(draft, path)
    except BaseException:
        with suppress(OSError):
            system.delete_file(draft)
        raise
