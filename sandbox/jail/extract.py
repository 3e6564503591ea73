"""Build a program from a chat reply. This parses untrusted text, so it runs in the jail."""

import ast
import textwrap
from collections.abc import Iterator

from .protocol import Failure
from .replies import Statement, answer, blocks, statements
from .syntax import DEFINITIONS, closed, indent_of, is_inert, is_main_block, parse

_IMPORTS = (ast.Import, ast.ImportFrom)


def program_bytes(reply: str, prompt: str, entry_point: str, is_script: bool) -> bytes:
    pieces = blocks(answer(reply))
    if not pieces:
        raise Failure("syntax error", "the reply holds no code")
    program = _build_script(pieces) if is_script else _build_module(pieces, closed(prompt), entry_point)
    return program.encode(errors="backslashreplace")


def _build_script(pieces: list[str]) -> str:
    """Return the last draft that reads input and prints. Others are examples, or what the program prints."""
    drafts = [textwrap.dedent(piece) for piece in pieces]
    if len(drafts) == 1 and not parse(drafts[0]):
        code = [statement for statement in statements(drafts[0]) if not _is_prose(statement.node)]
        return _join(code) or drafts[0]

    def script_likeness(draft: str) -> tuple[bool, bool]:
        prints = "print(" in draft or ".write" in draft
        return prints and any(sign in draft for sign in ("input(", "stdin", "open(0")), prints

    return max(reversed(drafts), key=script_likeness)


def _build_module(pieces: list[str], prompt: str, entry_point: str) -> str:
    """Return the prompt's code, followed by the reply's definitions and what they need."""
    from_reply = [statement for piece in pieces for statement in statements(piece)]
    if not any(_defines(statement.node, entry_point) for statement in from_reply):
        body = _as_body(pieces, prompt, entry_point)
        if body is None and entry_point:  # running it as it is gives the true error
            return prompt + next((piece for piece in pieces if f"def {entry_point}" in piece), pieces[0])
        if body:
            helpers = [
                statement for statement in from_reply if isinstance(statement.node, (*_IMPORTS, *DEFINITIONS))
            ]
            from_reply = helpers + body
    from_reply = [statement for statement in from_reply if not _is_stub(statement.node)]
    from_reply = _needed_statements(from_reply, entry_point)

    redefined = {statement.node.name for statement in from_reply if isinstance(statement.node, DEFINITIONS)}
    from_prompt = [
        statement
        for statement in statements(prompt)
        if getattr(statement.node, "name", None) not in redefined
    ]
    program = from_prompt + from_reply
    program.sort(key=lambda statement: not _is_future_import(statement.node))  # those must come first
    return _join(program)


def _is_future_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"


def _as_body(pieces: list[str], prompt: str, entry_point: str) -> list[Statement] | None:
    """Return the prompt's statements, with the last piece that fits as the body of its function."""
    head = prompt.rstrip()
    if not head:
        return None
    indent = indent_of(head.rpartition("\n")[2])
    for piece in reversed(pieces):
        if len(pieces) > 1 and "return" not in piece:
            continue
        for body in _indentation_guesses(piece, indent):
            completed = list(statements(f"{head}\n{body}"))
            if any(_defines(statement.node, entry_point) for statement in completed):
                return completed
    return None


def _indentation_guesses(piece: str, indent: str) -> Iterator[str]:
    dedented = textwrap.dedent(piece)
    if parse(dedented):
        yield textwrap.indent(dedented, indent)
    yield indent + piece.lstrip(" \t")  # only its first line lost the indentation
    lines = piece.split("\n")
    first_indented = next((index for index, line in enumerate(lines) if indent_of(line) and line.strip()), 0)
    yield "\n".join(lines[first_indented:])  # prose came before it


def _defines(node: ast.stmt, name: str) -> bool:
    if isinstance(node, ast.ClassDef) and node.name == "Solution":
        return any(_defines(member, name) for member in node.body)
    if isinstance(node, DEFINITIONS):
        return node.name == name and not _is_stub(node)
    return isinstance(node, ast.Assign) and name in _names(node, ast.Store)


def _is_stub(node: ast.stmt) -> bool:
    """A function with no body but a docstring, `pass` or `...` restates the task and is no draft."""
    return isinstance(node, ast.FunctionDef) and all(
        isinstance(part, ast.Pass) or (isinstance(part, ast.Expr) and isinstance(part.value, ast.Constant))
        for part in node.body
    )


def _is_prose(node: ast.stmt) -> bool:
    """A line such as `Done` or `Note: simple` parses by chance."""
    if isinstance(node, ast.AnnAssign):
        return node.value is None
    return is_inert(node)


def _needed_statements(candidates: list[Statement], entry_point: str) -> list[Statement]:
    """Keep definitions, and the imports and set-up that they rely on. Drop examples and the reply's tests."""
    nodes = [statement.node for statement in candidates]
    kept: set[ast.stmt] = {
        node for node in nodes if isinstance(node, DEFINITIONS) and not _is_test(node, entry_point)
    }
    modules = {_bound_name(alias) for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    wanted = {entry_point}
    for node in kept:
        wanted |= _free_names(node)
    while True:  # a set-up statement may need others in turn
        setup = [
            node
            for node in nodes
            if node not in kept and _is_needed_setup(node, wanted, modules, entry_point)
        ]
        if not setup:
            return [statement for statement in candidates if statement.node in kept]
        kept.update(setup)
        for node in setup:
            wanted |= _names(node, ast.Load)


def _bound_name(alias: ast.alias) -> str:
    return (alias.asname or alias.name).partition(".")[0]


def _is_test(node: ast.stmt, entry_point: str) -> bool:
    if isinstance(node, ast.ClassDef):
        return any("TestCase" in ast.unparse(base) for base in node.bases)
    name = vars(node)["name"]
    return bool(name.startswith("test_") and name != entry_point and entry_point in _names(node, ast.Load))


def _is_needed_setup(node: ast.stmt, wanted: set[str], modules: set[str], entry_point: str) -> bool:
    if isinstance(node, _IMPORTS):
        bound = {_bound_name(alias) for alias in node.names}
        from_library = getattr(node, "module", None) in ("__future__", "typing", "math")
        return from_library or "*" in bound or bool(bound & wanted) or "setrecursionlimit" in bound
    if isinstance(node, (ast.Assert, ast.Return, *DEFINITIONS)) or is_main_block(node) or _is_prose(node):
        return False
    read, written = _names(node, ast.Load), _names(node, ast.Store)
    if read & {"print", "input"} or (entry_point in read and entry_point not in written):
        return False
    if "setrecursionlimit" in ast.unparse(node) or "getcontext" in ast.unparse(node):
        return True
    # `table.append(x)` and `table[i] = x` change a name without binding it; `fill()` may change any.
    changes = isinstance(node, (ast.Expr, ast.For, ast.While)) or not written
    return bool(written & wanted or (changes and (read - modules) & wanted))


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    names = {
        part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, context)
    }
    if context is ast.Store and isinstance(node, ast.Try):  # an import with a fallback
        names |= {part.asname or part.name for part in ast.walk(node) if isinstance(part, ast.alias)}
    return names


def _free_names(node: ast.stmt) -> set[str]:
    """Return the module-level names that a definition uses."""
    parts = list(ast.walk(node))
    declared = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
    parameters = {part.arg for part in parts if isinstance(part, ast.arg)}
    return _names(node, ast.Load) - parameters - _names(node, ast.Store) | declared


def _join(program: list[Statement]) -> str:
    return "".join(f"{statement.text.rstrip()}\n" for statement in program)
