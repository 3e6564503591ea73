"""A program's syntax tree, without comments, layout or punctuation."""

import textwrap
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from tree_sitter import Language, Parser

from .languages import LANGUAGES, SAME, STRINGS

MAX_DEPTH, MAX_CHARACTERS = 150, 100_000
_IGNORED = frozenset({"comment", "line_comment", "block_comment", "line_continuation", "empty_statement"})
_IGNORED |= frozenset("()[]{},;:.\"'`")


class Node(NamedTuple):
    kind: str
    field: str | None  # its place in its parent
    text: str  # a leaf's own, or else the node's keywords and operators
    children: list[Node]

    def find(self, *fields: str) -> Node | None:
        for child in self.children:
            if child.field in fields:
                return child
        return None


_node: Callable[[tuple[Any, ...]], Node] = partial(tuple.__new__, Node)  # twice as fast as Node(...)


class Syntax(NamedTuple):
    root: Node
    is_valid: bool  # else the tree is what the parser could recover
    size: int


class _TooDeep(Exception):
    pass


@cache
def _grammar(language: str) -> Language:
    return Language(import_module(LANGUAGES[language].module).language())


def parse(code: str, language: str) -> Syntax | None:
    """Return None for a program beyond the limits."""
    if len(code) > MAX_CHARACTERS:
        return None
    if language == "python" and code.lstrip("\r\n")[:1] in " \t":
        code = textwrap.dedent(code)
    parser, attempts = Parser(_grammar(language)), []
    for frame in LANGUAGES[language].frames:
        source = frame.format(code).encode(errors="replace")
        attempts.append((parser.parse(source).root_node, source, frame))
        if not attempts[-1][0].has_error:
            del attempts[:-1]
            break
    top, source, frame = min(attempts, key=lambda each: _damage(each[0])) if attempts[1:] else attempts[0]
    is_valid = not top.has_error
    if frame.startswith("class") and top.children and (body := top.children[0].child_by_field_name("body")):
        top = body
    try:
        children = _build(top, None, source, 0).children
    except _TooDeep:
        return None
    members = [
        inner
        for child in children
        for inner in (child.children if child.kind == "global_statement" else [child])
    ]
    return Syntax(Node("root", None, "", members), is_valid, top.descendant_count)


def _damage(top: Any) -> int:
    """The bytes that the parser gave up on, and one for each token that it had to imagine."""
    damage, pending = 0, [top]
    while pending:
        node = pending.pop()
        if node.is_error or node.is_missing:
            damage += 1 + node.end_byte - node.start_byte
        elif node.has_error:
            pending += node.children
    return damage


def _build(node: Any, field: str | None, source: bytes, depth: int) -> Node:
    kind = node.type
    if not node.child_count or (
        kind in STRINGS and not any(p.type == "interpolation" for p in node.children)
    ):
        text = source[node.start_byte : node.end_byte].decode(errors="replace")
        return _node((kind, field, text.replace("'", '"'), []))
    if depth > MAX_DEPTH:
        raise _TooDeep
    children, words, field_of = [], [], node.field_name_for_child
    for at, child in enumerate(node.children):
        inner = child.type
        if inner == "identifier" or inner == "this":  # most nodes; `this` is a keyword in C# alone
            text = source[child.start_byte : child.end_byte].decode(errors="replace")
            children.append(_node((inner, field_of(at), text, [])))
        elif inner in _IGNORED and (inner != ":" or kind != "slice"):
            continue
        elif child.is_named:
            children.append(_build(child, field_of(at), source, depth + 1))
        else:
            words.append(inner)
    return _node((SAME.get(kind, kind), field, " ".join(words), children))
