"""Writing a file so that it appears whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

from ..schemas.errors import RunError


@contextmanager
def atomic_write(path: str, system: Any = None) -> Iterator[Any]:
    """Yield a binary stream whose content replaces `path` atomically, unless the block raises."""
    from pyarrow import fs, memory_map  # slow to import, and some commands write nothing

    system = system or fs.LocalFileSystem()
    if system.type_name != "local":
        # Closing an upload publishes it even if it is incomplete, so write locally and upload all at once.
        with TemporaryDirectory() as scratch:
            with atomic_write(f"{scratch}/draft") as stream:
                yield stream
            with (
                memory_map(f"{scratch}/draft") as whole,
                system.open_output_stream(path, compression=None) as upload,
            ):
                upload.write(whole.read_buffer())
        return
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


def write_bytes(path: str, content: bytes) -> None:
    try:
        with atomic_write(os.path.abspath(os.path.expanduser(path))) as stream:
            stream.write(content)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error}") from None
