"""Find the Python in a chat reply: past the reasoning, in the fences, between the prose."""

import ast
import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from .protocol import Failure
from .syntax import parse

_PYTHON_TAGS = ("", "py", "py3", "python", "python3")
# Backticks outside a string literal, with a tag that ends the line or is Python's; or a line of its own.
_FENCE = r"""(?mix)
    (?<!['"`]) ```+ (?!['"`]) (?: [ \t]* (?P<tag> [\w+\#-]+ (?=[ \t]*$) | python3?\b ) )? [ \t]*
    | ^[ \t]* (?: ~~~+ \w* | \[/?PYTHON\] ) [ \t]*$
    | (?<=['"]) ``` [ \t]*$
"""
_STARTS_CODE = r"(?:async def|def|class|import|from) |@\w"
_CONTINUES = r"[\s)\]}]|$|#|(?:else|elif|except|finally)\b"
_MAX_STATEMENT_SPAN = 60  # unindented lines that a string or a bracket may span


class Statement(NamedTuple):
    node: ast.stmt
    text: str


def answer(reply: str) -> str:
    text = reply.replace("\r\n", "\n").replace("\r", "\n").rpartition("</think>")[2]
    if text.lstrip().startswith("<think>"):
        raise Failure("syntax error", "the reasoning never ends, so the reply holds no answer")
    return text


def blocks(text: str) -> list[str]:
    """Return the pieces of a reply that may be Python, in order."""
    pieces, tags = _split_at_fences(text)
    # A reply that continues a fence opened by its prompt starts inside it.
    inside = not tags or (not tags[0] and len(tags) % 2 == 1 and _looks_like_code(pieces[0]))
    fenced, unfenced = [], []
    for piece, tag in zip(pieces, ["", *tags], strict=True):
        inside = inside or bool(tag)
        if inside and tag in _PYTHON_TAGS:
            fenced.append(piece.rstrip().lstrip("\n"))
        else:
            unfenced.append(piece.rstrip().lstrip("\n"))
        inside = not inside
    if not any(map(_looks_like_code, fenced)):
        fenced += filter(_looks_like_code, unfenced)
    return [piece for piece in fenced if piece.strip()]


def _split_at_fences(text: str) -> tuple[list[str], list[str]]:
    """Return the text between the fences, and each fence's language tag."""
    pieces: list[str] = []
    tags: list[str] = []
    start = 0
    for fence in re.finditer(_FENCE, text):
        piece = text[start : fence.start()]
        in_docstring = piece.count('"""') % 2 and text.count('"""', fence.end()) % 2
        if not in_docstring:
            pieces.append(piece)
            tags.append((fence["tag"] or "").lower())
            start = fence.end()
    return [*pieces, text[start:]], tags


def _looks_like_code(text: str) -> bool:
    return bool(re.search(r"(?m)^\s*(?:def \w+\(|return\b|print\(|class \w+[:(]|\w+ = \S)", text))


def statements(piece: str) -> Iterator[Statement]:
    """Yield the top-level statements of a piece, passing over whatever does not parse."""
    piece = textwrap.dedent(piece)
    if re.match(f" (?:{_STARTS_CODE})", piece):  # SentencePiece models begin with a space
        piece = piece[1:]
    if (body := parse(piece)) is not None:
        yield from _with_text(body, piece)
        return
    lines = piece.split("\n")
    # Each line that may start a statement begins a segment. Join segments until they parse, or else skip one.
    starts = [index for index, line in enumerate(lines) if index == 0 or not re.match(_CONTINUES, line)]
    starts.append(len(lines))
    segment = 0
    while segment < len(starts) - 1:
        for end in range(segment + 1, min(segment + _MAX_STATEMENT_SPAN, len(starts))):
            source = "\n".join(lines[starts[segment] : starts[end]])
            if (body := parse(source)) is not None:
                yield from _with_text(body, source)
                segment = end - 1
                break
            if not _is_incomplete(source):
                yield from _indented_code(lines[starts[segment] : starts[end]])
                break
        segment += 1


def _is_incomplete(source: str) -> bool:
    """Whether more lines could complete the statement."""
    in_string = source.count('"""') % 2 or source.count("'''") % 2
    in_bracket = sum(map(source.count, "([{")) > sum(map(source.count, ")]}"))
    return bool(in_string or in_bracket or source.rstrip().rpartition("\n")[2].startswith("@"))


def _indented_code(lines: list[str]) -> Iterator[Statement]:
    """Markdown also marks code by indenting it under a line of prose."""
    rest = "\n".join(lines[1:])
    if not re.match(_STARTS_CODE, lines[0].lstrip()) and re.match(rf"\s*(?:{_STARTS_CODE})", rest):
        yield from statements(rest)


def _with_text(body: list[ast.stmt], source: str) -> Iterator[Statement]:
    lines = source.split("\n")
    for node in body:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        shares_a_line = node.col_offset or (";" in lines[node.lineno - 1] and node.lineno == node.end_lineno)
        text = ast.unparse(node) if shares_a_line else "\n".join(lines[first - 1 : node.end_lineno])
        yield Statement(node, text)
