"""A user's scorer file, held as source text, so that it runs the same on any node and after any edit."""

import ast
import builtins
import sys
import tokenize
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ...schemas.errors import InputError
from ...schemas.keys import digest

_USUAL_FUNCTION = "grade"


def is_scorer_file(text: str) -> bool:
    return split_function(text)[0].endswith(".py")


def split_function(text: str) -> tuple[str, str]:
    """Return the file and the function of FILE.py:FUNCTION."""
    path, separator, function = text.rpartition(".py:")
    if not separator:
        return text, _USUAL_FUNCTION
    return f"{path}.py", function


@dataclass(frozen=True)
class ScorerFile:
    path: Path
    function: str
    sources: dict[str, str]  # by module name: the file, and the .py files beside it that it imports

    @classmethod
    def read(cls, text: str) -> ScorerFile:
        file, function = split_function(text)
        path = Path(file).expanduser()
        sources: dict[str, str] = {}
        to_read = [path]
        while to_read:
            module_path = to_read.pop()
            if module_path.stem not in sources:
                sources[module_path.stem], imported = _read_module(module_path)
                siblings = (path.with_name(f"{name}.py") for name in imported - sys.stdlib_module_names)
                to_read += [sibling for sibling in siblings if sibling.is_file()]
        return cls(path, function, sources)

    @property
    def key(self) -> str:
        return digest(self.path.stem, self.function, self.sources)

    @property
    def files(self) -> list[str]:
        return [str(self.path.with_name(f"{name}.py")) for name in self.sources]

    def load(self) -> Callable[..., Any]:
        """Run the sources as private modules. Python's own import would keep them as they were before."""
        modules: dict[str, ModuleType] = {}

        def import_module(name: str, *arguments: Any, **options: Any) -> ModuleType:
            if name not in self.sources or name == self.path.stem:
                return __import__(name, *arguments, **options)
            return modules.get(name) or run_module(name)

        def run_module(name: str) -> ModuleType:
            module = modules[name] = ModuleType(f"_scorer_{self.key}_{name.replace('.', '_')}")
            module.__file__ = str(self.path.with_name(f"{name}.py"))
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_module}
            sys.modules[module.__name__] = module  # where dataclasses and pickle look for it
            exec(compile(self.sources[name], module.__file__, "exec"), vars(module))
            return module

        function: Callable[..., Any] | None = getattr(run_module(self.path.stem), self.function, None)
        if not callable(function):
            raise InputError(f"{self.path} has no function `{self.function}`")
        return function


def _read_module(path: Path) -> tuple[str, set[str]]:
    """Return its source, and the names of the modules that it imports anywhere."""
    try:
        with tokenize.open(path) as file:
            source = file.read()
        tree = ast.parse(source)
    except OSError as error:
        raise InputError(f"Cannot read the scorer {path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        line = f", line {number}" if (number := getattr(error, "lineno", None)) else ""
        raise InputError(f"{path}{line}: {type(error).__name__}: {getattr(error, 'msg', error)}") from None
    imported = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imported.add(node.module)
    return source, imported
