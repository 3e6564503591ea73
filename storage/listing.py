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


def children(folder: str) -> dict[str, str]:
    """Return the paths of what a folder holds, by name. One that is not there holds nothing."""
    if "://" not in folder:
        return {
            name: os.path.join(folder, name) for name in (os.listdir(folder) if os.path.isdir(folder) else ())
        }
    from pyarrow import fs

    address, mark, query = folder.partition("?")
    system, root = locate(address.rstrip("/") + mark + query)
    infos = system.get_file_info(fs.FileSelector(root, allow_not_found=True))
    return {info.base_name: f"{address.rstrip('/')}/{info.base_name}{mark}{query}" for info in infos}


def expand(pattern: str) -> list[str]:
    """Return the folders that match, with step-9 before step-10. Any other name stands for itself."""
    address, mark, query = pattern.partition("?") if "://" in pattern else (pattern, "", "")
    if not (wild := _PATTERN.search(address)) or os.path.exists(pattern):
        return [pattern]
    if "://" in pattern:
        root = address[: address.rindex("/", 0, wild.start())]
        found = [root + mark + query]
        with explaining(pattern):
            for part in address[len(root) :].strip("/").split("/"):
                found = [
                    path for own in found for name, path in children(own).items() if fnmatchcase(name, part)
                ]
    else:
        found = list(filter(os.path.isdir, glob.glob(os.path.expanduser(pattern), recursive=True)))
    return sorted(found, key=lambda path: [int(p) if p.isdecimal() else p for p in re.split(r"(\d+)", path)])
