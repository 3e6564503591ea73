"""Build a program from a chat reply. This parses untrusted text, so it runs in the jail."""

import ast
import textwrap
from collections.abc import Iterator

from .replies import Statement, answer, blocks, statements
from .syntax import DEFINITIONS, closed, indent_of, is_inert, is_main_block, parse
from .wire import Failure

_IMPORTS = (ast.Import, ast.ImportFrom)


def program_bytes(reply: str, prompt: str, entry_point: str, is_script: bool) -> bytes:
    pieces = blocks(answer(reply))
    if not pieces:
        raise Failure("syntax error", "the reply holds no code")
    program = _script(pieces) if is_script else _library(pieces, closed(prompt), entry_point)
    return program.encode(errors="backslashreplace")


def _script(pieces: list[str]) -> str:
    """Return the last draft that reads input and prints. Others are examples, or what the program prints."""
    drafts = [textwrap.dedent(piece) for piece in pieces]
    if len(drafts) == 1 and not parse(drafts[0]):
        return _joined([found for found in statements(drafts[0]) if not _is_prose(found.node)]) or drafts[0]

    def merit(draft: str) -> tuple[bool, bool]:
        prints = "print(" in draft or ".write" in draft
        return prints and any(sign in draft for sign in ("input(", "stdin", "open(0")), prints

    return max(reversed(drafts), key=merit)


def _library(pieces: list[str], prompt: str, entry_point: str) -> str:
    """Return the prompt's own code, then the reply's last draft with what that needs."""
    found = [statement for piece in pieces for statement in statements(piece)]
    if not any(_defines(statement.node, entry_point) for statement in found):
        body = _as_body(pieces, prompt, entry_point)
        if body is None and entry_point:  # running it as it is gives the true error
            return prompt + next((piece for piece in pieces if f"def {entry_point}" in piece), pieces[0])
        if body:
            found = [s for s in found if isinstance(s.node, (*_IMPORTS, *DEFINITIONS))] + body
    kept = _needed([statement for statement in found if not _is_stub(statement.node)], entry_point)
    given = list(statements(prompt))
    future = [s for s in given + kept if isinstance(s.node, ast.ImportFrom) and s.node.module == "__future__"]
    redefined = {vars(s.node)["name"] for s in kept if isinstance(s.node, DEFINITIONS)}
    given = [s for s in given if getattr(s.node, "name", None) not in redefined]
    return _joined(future + [statement for statement in given + kept if statement not in future])


def _as_body(pieces: list[str], prompt: str, entry_point: str) -> list[Statement] | None:
    """Read the last piece that can be one as the body of the prompt's function."""
    if not prompt.strip():
        return None
    head, indent = prompt.rstrip(), indent_of(prompt.rstrip().rpartition("\n")[2])
    for piece in reversed(pieces):
        for body in _body_readings(piece, indent) if "return" in piece or len(pieces) == 1 else ():
            found = list(statements(f"{head}\n{body}"))
            if any(_defines(statement.node, entry_point) for statement in found):
                return found
    return None


def _body_readings(piece: str, indent: str) -> Iterator[str]:
    lines = piece.split("\n")
    flush = textwrap.dedent(piece)
    if parse(flush):
        yield textwrap.indent(flush, indent)
    yield indent + piece.lstrip(" \t")  # only its first line lost the indentation
    first = next((at for at, line in enumerate(lines) if indent_of(line) and line.strip()), 0)
    yield "\n".join(lines[first:])  # prose came before it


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


def _needed(found: list[Statement], entry_point: str) -> list[Statement]:
    """Keep imports, definitions and the set-up that they rely on. Examples and the reply's own tests go."""
    kept = {
        at
        for at, s in enumerate(found)
        if isinstance(s.node, DEFINITIONS) and not _is_test(s.node, entry_point)
    }
    modules = {
        (alias.asname or alias.name).partition(".")[0]
        for statement in found
        if isinstance(statement.node, ast.Import)
        for alias in statement.node.names
    }
    wanted = {entry_point, *(name for at in kept for name in _free_names(found[at].node))}
    while more := [
        at for at, s in enumerate(found) if at not in kept and _sets_up(s.node, wanted, modules, entry_point)
    ]:
        kept.update(more)
        wanted.update(name for at in more for name in _names(found[at].node, ast.Load))
    return [found[at] for at in sorted(kept)]


def _is_test(node: ast.stmt, entry_point: str) -> bool:
    if isinstance(node, ast.ClassDef):
        return any("TestCase" in ast.unparse(base) for base in node.bases)
    name = vars(node)["name"]
    return bool(name.startswith("test_") and name != entry_point and entry_point in _names(node, ast.Load))


def _sets_up(node: ast.stmt, wanted: set[str], modules: set[str], entry_point: str) -> bool:
    if isinstance(node, _IMPORTS):
        bound = {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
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
    found = {
        part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, context)
    }
    if context is ast.Store and isinstance(node, ast.Try):  # an import with a fallback
        found |= {part.asname or part.name for part in ast.walk(node) if isinstance(part, ast.alias)}
    return found


def _free_names(node: ast.stmt) -> set[str]:
    """Return the module-level names that a definition uses."""
    parts = list(ast.walk(node))
    declared = {name for part in parts if isinstance(part, ast.Global) for name in part.names}
    parameters = {part.arg for part in parts if isinstance(part, ast.arg)}
    return _names(node, ast.Load) - parameters - _names(node, ast.Store) | declared


def _joined(found: list[Statement]) -> str:
    return "".join(f"{statement.text.rstrip()}\n" for statement in found)
