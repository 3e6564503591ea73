"""A program's syntax tree, without comments, layout or punctuation."""

import textwrap
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from tree_sitter import Language, Parser

from .languages import KIND_ALIASES, LANGUAGES, STRINGS

MAX_DEPTH = 150  # the walks over a tree are recursive
MAX_CHARACTERS = 100_000
_IGNORED = frozenset({"comment", "line_comment", "block_comment", "line_continuation", "empty_statement"})
_IGNORED |= frozenset("()[]{},;:.\"'`")


class Node(NamedTuple):
    kind: str
    field: str | None  # its role in its parent, such as "condition"
    text: str  # a leaf's source text, or else the node's keywords and operators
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
    """Return the program's tree, or None if it is too long or too deeply nested."""
    if len(code) > MAX_CHARACTERS:
        return None
    if language == "python" and code.lstrip("\r\n")[:1] in " \t":
        code = textwrap.dedent(code)
    top, source, wrapper = _parse_fragment(code, language)
    is_valid = not top.has_error
    if wrapper.startswith("class") and top.children:  # leave out the class that was added
        top = top.children[0].child_by_field_name("body") or top
    try:
        children = _build(top, None, source, 0).children
    except _TooDeep:
        return None
    members = []
    for child in children:
        if child.kind == "global_statement":  # C# wraps each top-level statement in one
            members += child.children
        else:
            members.append(child)
    return Syntax(Node("root", None, "", members), is_valid, top.descendant_count)


def _parse_fragment(code: str, language: str) -> tuple[Any, bytes, str]:
    """Return tree-sitter's root, the source and the wrapper with which the code has the fewest errors."""
    parser = Parser(_grammar(language))
    failures = []
    for wrapper in LANGUAGES[language].wrappers:
        source = wrapper.format(code).encode(errors="replace")
        root = parser.parse(source).root_node
        if not root.has_error:
            return root, source, wrapper
        failures.append((root, source, wrapper))
    if len(failures) == 1:
        return failures[0]
    return min(failures, key=lambda failure: _error_size(failure[0]))


def _error_size(top: Any) -> int:
    """Count the bytes that the parser gave up on, and one for each error or missing token."""
    size = 0
    pending = [top]
    while pending:
        node = pending.pop()
        if node.is_error or node.is_missing:
            size += 1 + node.end_byte - node.start_byte
        elif node.has_error:
            pending += node.children
    return size


def _build(node: Any, field: str | None, source: bytes, depth: int) -> Node:
    kind = node.type
    if not node.child_count or (
        kind in STRINGS and not any(part.type == "interpolation" for part in node.children)
    ):
        text = source[node.start_byte : node.end_byte].decode(errors="replace")
        return _node((kind, field, text.replace("'", '"'), []))
    if depth > MAX_DEPTH:
        raise _TooDeep
    children = []
    words = []
    field_of = node.field_name_for_child
    for index, child in enumerate(node.children):
        child_kind = child.type
        if child_kind == "identifier" or child_kind == "this":  # most nodes; `this` is a keyword in C# alone
            text = source[child.start_byte : child.end_byte].decode(errors="replace")
            children.append(_node((child_kind, field_of(index), text, [])))
        elif child_kind in _IGNORED and (child_kind != ":" or kind != "slice"):
            continue
        elif child.is_named:
            children.append(_build(child, field_of(index), source, depth + 1))
        else:
            words.append(child_kind)
    return _node((KIND_ALIASES.get(kind, kind), field, " ".join(words), children))
