"""This node's copies of models from an object store. Each file is fetched once, by whoever asks first."""

import fcntl
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..schemas.errors import RunError
from .cache import cache_folder
from .streams import locate

_SPARE_BYTES = 2 << 30
_CHUNK_BYTES = 32 << 20


def fetch(identity: str, files: dict[str, str]) -> str:
    """Return a folder that holds these URIs under their names."""
    folder = cache_folder() / "models" / identity
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / ".lock", "w") as lock, ThreadPoolExecutor(8) as pool:
            fcntl.flock(lock, fcntl.LOCK_EX)
            missing = {name: locate(uri) for name, uri in files.items() if not (folder / name).exists()}
            _make_room(folder, sum(system.get_file_info(path).size for system, path in missing.values()))
            list(pool.map(lambda name: _copy(*missing[name], folder / name), missing))
            os.utime(folder)
    except OSError as error:
        raise RunError(
            f"Cannot fetch {next(iter(files.values()))} to {os.uname().nodename}: {error}"
        ) from None
    return str(folder)


def _copy(system: object, path: str, target: Path) -> None:
    from pyarrow import fs

    draft = target.with_name(f".{target.name}.tmp")  # under the lock, a name of its own is not needed
    fs.copy_files(path, str(draft), source_filesystem=system, chunk_size=_CHUNK_BYTES)
    draft.replace(target)


def _make_room(folder: Path, size: int) -> None:
    """A sweep's checkpoints may not all fit, so those that were used longest ago go."""
    for other in sorted(folder.parent.iterdir(), key=os.path.getmtime) if size else ():
        if other != folder and shutil.disk_usage(folder).free < size + _SPARE_BYTES:
            shutil.rmtree(other, ignore_errors=True)
