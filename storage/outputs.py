"""Refuses, before any work, an output that cannot be written or that would replace something."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..schemas.errors import InputError
from .inputs import local_files, sources_of
from .layout import USUAL_PARENT, is_own_file


def check_outputs(settings: Mapping[str, Any]) -> None:
    """Check a command's outputs against all its inputs, its run folder and each other."""
    options: dict[Path, str] = {}
    run_folder = settings.get("out") and _local_path(settings["out"])
    for name in ("items", "plot", "kept"):
        path = None if settings.get(name) is None else _local_path(settings[name])
        if path is None:
            continue
        option = f"--{name} {settings[name]}"
        if path in options:
            raise InputError(f"{options[path]} and {option} name the same file")
        options[path] = option
        if name != "kept" and run_folder and run_folder.is_relative_to(path):
            raise InputError(f"{option} is the run folder or holds it. Give a file.")
        _check_replaces_nothing(option, path, local_files(sources_of(settings)), run_folder)


def check_target(target: str | Path | None, *inputs: str | Path | None, option: str = "--items") -> None:
    """Check one output file against these input files."""
    if target is None:
        return
    if "://" in str(target):
        raise InputError(f"{option} {target} must be a local file")
    path = Path(target).expanduser().resolve()
    _check_replaces_nothing(f"{option} {target}", path, map(str, filter(None, inputs)))
    existing_parent = next((folder for folder in path.parents if folder.exists()), path)
    can_create = existing_parent.is_dir() and os.access(existing_parent, os.W_OK)
    if path.is_dir() or not (is_stream(target) or can_create):
        raise InputError(f"{option} {target} is not a file that can be written")


def is_stream(target: str | Path) -> bool:
    return Path(target).is_char_device() or Path(target).is_fifo() or str(target) == "/dev/stdout"


def _check_replaces_nothing(
    option: str, path: Path, inputs: Iterable[str], run_folder: Path | None = None
) -> None:
    if path.is_file():
        files = filter(os.path.isfile, map(os.path.expanduser, inputs))
        if any(map(path.samefile, files)):
            raise InputError(f"{option} would overwrite an input of this run. Give another file.")
    for folder in path.parents:
        if is_own_file(path.relative_to(folder)) and (folder == run_folder or _is_run_folder(folder)):
            raise InputError(f"{option} is a place for the run folder's own files. Give another file.")


def _is_run_folder(folder: Path) -> bool:
    """A folder under the default parent of runs counts even before it has a run.json."""
    with suppress(OSError, ValueError, TypeError):
        return "format" in json.loads((folder / "run.json").read_bytes())
    return folder.parent.name == USUAL_PARENT


def _local_path(location: str | Path) -> Path | None:
    path = str(location).removeprefix("file://")
    return None if "://" in path else Path(path).expanduser().resolve()
