"""Questions about Python source that both tests and replies raise."""

import ast

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def parse(source: str) -> list[ast.stmt] | None:
    try:
        return ast.parse(source).body
    except SyntaxError, ValueError, RecursionError:
        return None


def is_main_block(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in (test := ast.unparse(node.test)) and "__main__" in test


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
