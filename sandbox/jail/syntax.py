"""Helpers for Python source, used both for tests and for replies."""

import ast

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def parse(source: str) -> list[ast.stmt] | None:
    try:
        return ast.parse(source).body
    except SyntaxError, ValueError, RecursionError:
        return None


def is_main_block(node: ast.stmt) -> bool:
    if not isinstance(node, ast.If):
        return False
    condition = ast.unparse(node.test)
    return "__name__" in condition and "__main__" in condition


def is_inert(node: ast.stmt) -> bool:
    """An expression that calls nothing, such as a docstring."""
    return isinstance(node, ast.Expr) and not any(isinstance(part, ast.Call) for part in ast.walk(node))


def closed(prompt: str) -> str:
    """Give a prompt that ends in a bare `def` line a body."""
    if not prompt.strip() or parse(prompt):
        return prompt
    last = prompt.rstrip().rpartition("\n")[2]
    return f'{prompt.rstrip()}\n{indent_of(last)}    """To be written."""\n'


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
