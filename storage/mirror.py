"""This node's copies of models from an object store. Each file is fetched once, by whoever asks first."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..schemas.errors import RunError
from ..schemas.keys import digest
from .cache import model_folder
from .streams import locate

_CHUNK_BYTES = 32 << 20
_DOWNLOAD_THREADS = 8


def fetch(identity: str, files: dict[str, str]) -> str:
    """Return a folder that holds these URIs under their names, such as `1_Pooling/config.json`."""

    def size() -> int:
        return sum(system.get_file_info(path).size for system, path in map(locate, files.values()))

    def write(folder: Path) -> None:
        missing = [name for name in files if not (folder / name).exists()]
        with ThreadPoolExecutor(_DOWNLOAD_THREADS) as pool:
            list(pool.map(lambda name: _copy(files[name], folder / name), missing))

    try:
        return str(model_folder(identity, size, write, part=digest(sorted(files))))
    except OSError as error:
        raise RunError(
            f"Cannot fetch {next(iter(files.values()))} to {os.uname().nodename}: {error}"
        ) from None


def _copy(uri: str, target: Path) -> None:
    from pyarrow import fs

    system, path = locate(uri)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.tmp")  # the folder is locked, so this need not be unique
    fs.copy_files(path, str(draft), source_filesystem=system, chunk_size=_CHUNK_BYTES)
    draft.replace(target)
