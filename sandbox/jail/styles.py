"""Finds the tests in the tests' source, and decides whether they need pytest to run."""

import ast
from collections.abc import Iterator
from typing import TypeGuard

from .syntax import DEFINITIONS, parse

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SET_UP = frozenset(
    f"{step}_{scope}" for step in ("setup", "teardown") for scope in ("module", "function", "class", "method")
)
_LITERALS = (ast.List, ast.Tuple, ast.Dict, ast.Set, ast.UnaryOp)

type Function = ast.FunctionDef | ast.AsyncFunctionDef
type Definition = Function | ast.ClassDef


def definitions(node: ast.AST) -> Iterator[Definition]:
    """Yield what a module or a class defines, also under `if`, `try` and the like."""
    for part in ast.iter_child_nodes(node):
        if isinstance(part, DEFINITIONS):
            yield part
        elif hasattr(part, "body") and not isinstance(part, ast.expr):
            yield from definitions(part)


def required_parameters(function: Function) -> int:
    parameters = function.args
    positional = len(parameters.posonlyargs) + len(parameters.args) - len(parameters.defaults)
    return positional + parameters.kw_defaults.count(None)


def looks_like_test(node: Definition) -> bool:
    if isinstance(node, ast.ClassDef):
        inherits_tests = node.name.startswith("Test") and bool(node.bases)
        return inherits_tests or any(map(looks_like_test, definitions(node)))
    return node.name.startswith("test")


def is_helper(node: Definition, read_names: set[str]) -> bool:
    """Whether what looks like a test is there for the tests to use: a mixin, a fake, or a check to call."""
    if node.name not in read_names:
        return False
    if isinstance(node, ast.ClassDef):
        return not node.name.startswith("Test")
    if node.decorator_list:
        return False
    return bool(required_parameters(node)) or _yields_values(node)


def _yields_values(function: Function) -> bool:
    return any(isinstance(part, (ast.Yield, ast.YieldFrom)) and part.value for part in ast.walk(function))


def takes_nothing(node: Definition) -> TypeGuard[Function]:
    """Whether every call of a function runs the same test."""
    return isinstance(node, _FUNCTIONS) and not node.decorator_list and not ast.unparse(node.args)


def uncalled_check(module: ast.Module, defined: list[Definition], source: str) -> Function | None:
    """Return HumanEval's kind of `check`, which the tests leave to be called with the sample's function."""
    check = next((node for node in reversed(defined) if node.name == "check"), None)
    if not isinstance(check, _FUNCTIONS) or required_parameters(check) > 1:
        return None
    if source.count("check") == 1:  # spares the walk
        return check
    others = (part for node in module.body if node is not check for part in ast.walk(node))
    return None if any(_called_name(part) == "check" for part in others) else check


def called_at_top_level(module: ast.Module, defined: list[Definition]) -> set[str]:
    """Return the functions that a statement of the module calls, which must not be run a second time."""
    called = {_called_name(node.value) for node in module.body if isinstance(node, ast.Expr)}
    return {node.name for node in defined if node.name in called and isinstance(node, ast.FunctionDef)}


def _called_name(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def needs_pytest(tests: list[Definition], defined: list[Definition], uses_unittest: bool) -> bool:
    """Whether a test is more than a function or a method to call. pytest takes twenty times as long."""
    if tests and any(node.name in _SET_UP for node in defined):
        return True
    return not all(_is_plain(test, uses_unittest) for test in tests)


def _is_plain(test: Definition, uses_unittest: bool) -> bool:
    if not isinstance(test, ast.ClassDef):
        return not test.decorator_list and not required_parameters(test)
    if test.bases and uses_unittest:
        return True
    if test.bases or test.decorator_list:
        return False
    members = list(definitions(test))
    if any(member.name in _SET_UP for member in members):
        return False
    return all(
        isinstance(member, _FUNCTIONS) and not member.decorator_list and required_parameters(member) == 1
        for member in filter(looks_like_test, members)
    )


def rejects_none(body: list[ast.stmt], function: str) -> bool:
    """Whether an assert that always runs fails if the function returns None."""
    for node in body:
        match node:
            case ast.Assert(ast.Call(ast.Name(name))) if name == function:
                return True
            case ast.Assert(ast.Compare(ast.Call(ast.Name(name)), [ast.Eq() | ast.Is()], [expected])):
                is_constant = isinstance(expected, ast.Constant) and expected.value is not None
                if name == function and (is_constant or isinstance(expected, _LITERALS)):
                    return True
            case ast.Return():
                break
    return False


def examples(source: str) -> list[str]:
    """Return the docstrings that hold doctest examples."""
    nodes = [node for statement in parse(source) or () for node in ast.walk(statement)]
    values = [node.value for node in nodes if isinstance(node, ast.Expr)]
    texts = [value.value for value in values if isinstance(value, ast.Constant)]
    return [text for text in texts if isinstance(text, str) and ">>> " in text]
