"""Imports a user's scorer file from its source text, into a private package below this one.

Python's usual import would keep a module as it was before an edit, mix up the `helpers.py` of two scorers,
and find nothing on a cluster's nodes. The private package's name holds the sources' key and the file's
path, so a child process that the scorer starts can import it too.
"""

import builtins
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ....schemas.errors import InputError
from ..user_file import ScorerFile

_files: dict[str, ScorerFile] = {}  # by the name of their package


def load_function(file: ScorerFile) -> Callable[..., Any]:
    package = f"{__name__}.{file.key}_{os.fsencode(file.folder / file.path.name).hex()}"
    _files[package] = file
    module = import_module(f"{package}.{_main_module(file)}")
    function: Callable[..., Any] | None = getattr(module, file.function, None)
    if not callable(function):
        raise InputError(f"{file.path} has no function `{file.function}`")
    return function


def _main_module(file: ScorerFile) -> str:
    return file.path.stem.replace(".", "_")


class _Finder:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith(f"{__name__}."):
            return None
        private_name, _, module = name.removeprefix(f"{__name__}.").partition(".")
        package = f"{__name__}.{private_name}"
        if package not in _files:  # this is a child process
            _files[package] = ScorerFile.read(os.fsdecode(bytes.fromhex(private_name.partition("_")[2])))
        file = _files[package]
        stem = module.replace(".", "/")
        if module == _main_module(file):
            stem = file.path.stem
        if f"{stem}.py" in file.sources:
            return ModuleSpec(name, _Loader(file, package, f"{stem}.py"))
        if not module or any(source.startswith(f"{stem}/") for source in file.sources):
            return ModuleSpec(name, _Loader(file, package, f"{stem}/__init__.py"), is_package=True)
        return None


class _Loader(Loader):
    def __init__(self, file: ScorerFile, package: str, source_name: str) -> None:
        self._file, self._package, self._source_name = file, package, source_name
        # A scorer file may be named after the library that it uses.
        self._local_modules = {name.partition("/")[0].removesuffix(".py") for name in file.sources}
        self._local_modules.discard(file.path.stem)

    def exec_module(self, module: ModuleType) -> None:
        if self._source_name in self._file.sources:  # a package need not have an __init__.py
            module.__file__ = str(self._file.folder / self._source_name)
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            shown_path = str(self._file.path.parent / self._source_name)
            exec(compile(self._file.sources[self._source_name], shown_path, "exec"), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        """Stands in for `__import__` in the user's modules, so that they find each other."""
        top = name.partition(".")[0]
        if level or top not in self._local_modules:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]


sys.meta_path.append(_Finder())
