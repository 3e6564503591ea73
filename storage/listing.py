"""The files that a path names: itself, those in a folder, or those that match a pattern."""

import glob
import os
import re
from fnmatch import fnmatchcase

from ..schemas.errors import InputError
from .streams import explaining, locate, split_name

_NOT_DATA = re.compile(r"(?i)readme|licen[cs]e|dataset_(info|infos|dict)|state")
_PATTERN = re.compile(r"[*?\[]")


def list_files(source: str, endings: tuple[str, ...]) -> list[str]:
    """Of a folder and its subfolders, take the data files with these endings. Sorted by name."""
    with explaining(source):
        found, is_folder = _remote(source) if "://" in source else _local(os.path.expanduser(source))
    if is_folder:
        named = {path: split_name(path) for path in found}
        found = [
            path for path, (stem, end) in named.items() if end in endings and not _NOT_DATA.fullmatch(stem)
        ]
    if not found:
        holds = f"holds no {', '.join(endings)} file" if is_folder else "names no file"
        raise InputError(f"{source} {holds}")
    return sorted(found)


def _is_hidden(relative: str) -> bool:
    """Also what macOS, Spark, an open Excel and our own runs leave beside the data."""
    return any(
        part.startswith((".", "~$", "__MACOSX", "_temporary", "stagewise-runs"))
        for part in relative.split("/")
    )


def _local(source: str) -> tuple[list[str], bool]:
    if os.path.isdir(source):
        inside = glob.glob("**", root_dir=source, recursive=True)
        paths = [os.path.join(source, path) for path in inside if not _is_hidden(path)]
        return list(filter(os.path.isfile, paths)), True
    paths = [source] if os.path.exists(source) else glob.glob(source, recursive=True)
    return [path for path in paths if not os.path.isdir(path)], False


def _remote(uri: str) -> tuple[list[str], bool]:
    from pyarrow import fs

    address, mark, query = uri.partition("?")
    wild = _PATTERN.search(address)
    base = address[: address.rindex("/", 0, wild.start())] if wild else address.rstrip("/")
    system, root = locate(base + mark + query)
    if system.get_file_info(root).type == fs.FileType.File:
        return [uri], False
    infos = system.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
    inside = [info.path[len(root) :] for info in infos if info.is_file]
    paths = [base + path for path in inside if not _is_hidden(path)]
    return [path + mark + query for path in paths if not wild or fnmatchcase(path, address)], not wild
