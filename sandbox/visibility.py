"""Which of the host's files a jail may read: Python, system libraries and the declared packages."""

import glob
import os
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ..schemas.errors import InputError


@dataclass(frozen=True)
class VisibleFiles:
    visible: list[str]
    hidden: list[str]  # installed packages, among them human-eval with its reference solutions
    folders: dict[str, str]  # where each importable package lies
    preload: list[str]  # modules that the jail imports once, before it forks


@cache
def visible_files(packages: tuple[str, ...]) -> VisibleFiles:
    stdlib = os.path.dirname(os.__file__)
    libraries = [
        f"{root}/lib{tail}" for root in ("", "/usr") for tail in ("64", f"/{os.uname().machine}-linux-gnu")
    ]
    if sys.base_prefix != "/usr":  # pyenv, uv and conda keep shared libraries beside their Python
        libraries.append(f"{sys.base_prefix}/lib")
    time_zones = [f"{root}/share/zoneinfo" for root in ("/usr", sys.base_prefix)]  # conda has its own
    visible = [*libraries, stdlib, "/etc/ld.so.cache", *time_zones, *_libraries_on_search_path()]
    hidden = glob.glob(f"{glob.escape(stdlib)}/*-packages")
    for folder in libraries:
        hidden += glob.glob(f"{glob.escape(folder)}/python*/*-packages")
    folders: dict[str, str] = {}
    preload: list[str] = []
    # Slim images have no time zone files, and zoneinfo then reads this package.
    if (tzdata := find_spec("tzdata")) and tzdata.origin:
        tzdata_folder = Path(tzdata.origin).parent
        visible.append(str(tzdata_folder))
        folders["tzdata"] = str(tzdata_folder.parent)
    for declared, entry in _package_files(packages):
        visible.append(str(entry))
        name = entry.name.partition(".")[0]
        if entry.suffix in ("", ".py", ".so"):
            folders[name] = str(entry.parent)
            if declared == name.lower():
                preload.append(name)
    return VisibleFiles([path for path in visible if os.path.exists(path)], hidden, folders, preload)


def _libraries_on_search_path() -> list[str]:
    """A Python from an environment module finds libffi or OpenSSL through LD_LIBRARY_PATH."""
    names = ("ffi", "ssl", "crypto", "z", "bz2", "lzma", "sqlite3", "mpdec", "expat", "stdc++", "gcc_s")
    folders = [
        Path(part) for part in os.environ.get("LD_LIBRARY_PATH", "").split(":") if part.startswith("/")
    ]
    return [str(file) for folder in folders for name in names for file in folder.glob(f"lib{name}.so*")]


def _package_files(packages: tuple[str, ...]) -> list[tuple[str | None, Path]]:
    """Return the top-level files of the packages and of all they require, each with its declared name."""
    if not packages:
        return []
    from importlib import metadata

    from packaging.requirements import Requirement

    entries: list[tuple[str | None, Path]] = []
    names = list(packages)
    for name in names:
        try:
            distribution = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            raise InputError(
                f"Samples are to have the package {name}, which is not installed on {os.uname().nodename}. "
                f"Install it, and name it as pip does (scikit-learn, not sklearn)."
            ) from None
        record = (distribution.read_text("RECORD") or "").splitlines()
        top_level = {line.partition(",")[0].partition("/")[0] for line in record} - {
            "..",
            "__pycache__",
            "bin",
        }
        declared = name.lower().replace("-", "_") if name in packages else None
        entries += [
            (declared, Path(str(distribution.locate_file(entry)))) for entry in sorted(top_level or {name})
        ]
        for requirement in map(Requirement, distribution.requires or ()):
            if requirement.name not in names and (
                not requirement.marker or requirement.marker.evaluate({"extra": ""})
            ):
                names.append(requirement.name)
    return entries
