"""A user's scorer file, with the code beside it that it imports, held as source text."""

import ast
import sys
import tokenize
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from ...schemas.errors import InputError
from ...schemas.keys import digest

_USUAL_FUNCTION = "grade"
_IMPORTS_OUT_OF_SIGHT = ("sys.path", "importlib", "__import__")


def is_scorer_file(text: str) -> bool:
    return _split_function(text)[0].endswith(".py")


@dataclass(frozen=True)
class ScorerFile:
    path: Path  # as the user gave it
    folder: Path  # the absolute path of its folder
    function: str
    sources: dict[str, str]  # by their paths within that folder

    @classmethod
    def read(cls, text: str) -> ScorerFile:
        """Take FILE.py:FUNCTION."""
        file, function = _split_function(text)
        path = Path(file).expanduser()
        sources: dict[str, str] = {}
        to_read = [path]
        while to_read:
            module_path = to_read.pop()
            name = module_path.relative_to(path.parent).as_posix()
            if name not in sources:
                sources[name], imported = _read_module(module_path)
                to_read += [file for module in imported for file in _local_files(path.parent, module)]
        return cls(path, path.parent.absolute(), function, sources)

    @cached_property
    def key(self) -> str:
        return digest(self.path.name, self.function, self.sources)

    @property
    def files(self) -> list[str]:
        return [str(self.path.parent / name) for name in self.sources]

    @property
    def has_unseen_code(self) -> bool:
        """Whether it may import code of the user's that is not among the sources, and so not in the key."""
        return any(sign in source for source in self.sources.values() for sign in _IMPORTS_OUT_OF_SIGHT)


def _split_function(text: str) -> tuple[str, str]:
    path, separator, function = text.rpartition(".py:")
    if not separator:
        return text, _USUAL_FUNCTION
    return f"{path}.py", function


def _local_files(folder: Path, module: str) -> list[Path]:
    """Return the files of a top-level module or package, if it lies in this folder."""
    if module in sys.stdlib_module_names:
        return []
    if (folder / f"{module}.py").is_file():
        return [folder / f"{module}.py"]
    package = folder / module
    if (package / "__init__.py").is_file() or (package.is_dir() and not _is_installed(module)):
        return sorted(package.rglob("*.py"))
    return []


def _is_installed(module: str) -> bool:
    spec = find_spec(module)
    return bool(spec and spec.origin)


def _read_module(path: Path) -> tuple[str, set[str]]:
    """Return its source, and the top-level names of the modules that it imports anywhere."""
    try:
        with tokenize.open(path) as file:
            source = file.read()
        tree = ast.parse(source)
    except OSError as error:
        raise InputError(f"Cannot read the scorer {path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        line = f", line {number}" if (number := getattr(error, "lineno", None)) else ""
        raise InputError(f"{path}{line}: {type(error).__name__}: {getattr(error, 'msg', error)}") from None
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module:
            imported.append(node.module)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            imported += [alias.name for alias in node.names]
    return source, {name.partition(".")[0] for name in imported}
