"""The files that a path names: itself, those in a folder, or those that match a pattern."""

import glob
import os
import re
from fnmatch import fnmatchcase

from ..schemas.errors import InputError
from .streams import explaining, locate, split_name

_NOT_DATA = re.compile(r"(?i)readme|licen[cs]e|dataset_(info|infos|dict)|state")
# Dot files, and what an open Excel, macOS, Spark and our runs leave beside the data.
_HIDDEN_PREFIXES = (".", "~$", "__MACOSX", "_temporary", "stagewise-runs")
_WILDCARD = re.compile(r"[*?\[]")


def list_files(source: str, endings: tuple[str, ...]) -> list[str]:
    """Return the sorted paths. Of a folder and its subfolders, only data files with these endings count."""
    with explaining(source):
        paths, is_folder = (
            _list_remote(source) if "://" in source else _list_local(os.path.expanduser(source))
        )
    if is_folder:
        paths = [path for path in paths if _is_data_file(path, endings)]
    if not paths:
        problem = f"holds no {', '.join(endings)} file" if is_folder else "names no file"
        raise InputError(f"{source} {problem}")
    return sorted(paths)


def _is_data_file(path: str, endings: tuple[str, ...]) -> bool:
    stem, ending = split_name(path)
    return ending in endings and not _NOT_DATA.fullmatch(stem)


def _is_hidden(relative_path: str) -> bool:
    return any(part.startswith(_HIDDEN_PREFIXES) for part in relative_path.split("/"))


def _list_local(source: str) -> tuple[list[str], bool]:
    """Return the files, and whether `source` is a folder."""
    if os.path.isdir(source):
        relative_paths = glob.glob("**", root_dir=source, recursive=True)
        paths = [os.path.join(source, path) for path in relative_paths if not _is_hidden(path)]
        return list(filter(os.path.isfile, paths)), True
    paths = [source] if os.path.exists(source) else glob.glob(source, recursive=True)
    return [path for path in paths if not os.path.isdir(path)], False


def _list_remote(uri: str) -> tuple[list[str], bool]:
    from pyarrow import fs

    address, mark, query = uri.partition("?")
    wildcard = _WILDCARD.search(address)
    base = address[: address.rindex("/", 0, wildcard.start())] if wildcard else address.rstrip("/")
    system, root = locate(base + mark + query)
    if system.get_file_info(root).type == fs.FileType.File:
        return [uri], False
    infos = system.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
    relative_paths = [info.path[len(root) :] for info in infos if info.is_file]
    paths = [base + path for path in relative_paths if not _is_hidden(path)]
    if wildcard:
        paths = [path for path in paths if fnmatchcase(path, address)]
    return [path + mark + query for path in paths], wildcard is None


def children(folder: str) -> dict[str, str]:
    """Return the paths of what a folder holds, by name. One that is not there holds nothing."""
    if "://" not in folder:
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return {name: os.path.join(folder, name) for name in names}
    from pyarrow import fs

    address, mark, query = folder.partition("?")
    system, root = locate(address.rstrip("/") + mark + query)
    infos = system.get_file_info(fs.FileSelector(root, allow_not_found=True))
    return {info.base_name: f"{address.rstrip('/')}/{info.base_name}{mark}{query}" for info in infos}


def expand(pattern: str) -> list[str]:
    """Return the folders that match, with step-9 before step-10. A name that is no pattern is kept."""
    address, mark, query = pattern.partition("?") if "://" in pattern else (pattern, "", "")
    wildcard = _WILDCARD.search(address)
    if not wildcard or os.path.exists(pattern):
        return [pattern]
    if "://" in pattern:
        root = address[: address.rindex("/", 0, wildcard.start())]
        folders = [root + mark + query]
        with explaining(pattern):
            for part in address[len(root) :].strip("/").split("/"):
                folders = [
                    path
                    for parent in folders
                    for name, path in children(parent).items()
                    if fnmatchcase(name, part)
                ]
    else:
        folders = list(filter(os.path.isdir, glob.glob(os.path.expanduser(pattern), recursive=True)))
    return sorted(folders, key=_natural_order)


def _natural_order(path: str) -> list[int | str]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]
