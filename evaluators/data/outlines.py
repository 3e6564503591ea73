"""What two examples must have word for word to be copies, however much else they share.

Two long examples that differ in one number are very similar, but teach different things.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from ...schemas.conversations import Turns
from ...schemas.examples import REPLY_ROLES, SYSTEM_ROLES

# Lengths are in UTF-8 bytes without spaces, in which English and Chinese say about as much.
_SHORT_REPLY = 250  # about 50 words, or 80 Chinese characters
_DISTINCTIVE_REPLY = 500  # examples with the same replies of this length are compared, whatever was asked
_EDGE_LENGTH = 125  # of a long line, where a question may stand before or after a passage

_WIDE_MARKS = "，。、：；！？…“”‘’《》「」\u00a0\u3000"
# Punctuation that ends a word, and so not that of `1.5`, `!=` or `x[1:]`.
_CLOSING_MARKS = re.compile(rb"[.,:;!?](?<![.,:;!?].)[.,:;!?]*+(?![^\s\"'\x80-\xff])")
_IGNORED = b" \t\r\f\v\"'`"
_NOT_ARITHMETIC = bytes(code for code in range(256) if code not in b"0123456789+<=>^|")
_BLOCK_START = re.compile(r"\)(?::| ?\{| ->[^\n]{1,80})\r?\n[ \t]")  # as of a function, outside any fence
_COMMENT = re.compile(r"(?m)^[ \t]*(?:# |//|\d+\. ).*")  # or a numbered step, which is prose too


class Outline(NamedTuple):
    """Three hashes of 8 bytes."""

    verbatim: bytes  # the roles, short replies, code, numbers, operators, and the ends of each prompt line
    questions: bytes
    replies: bytes  # with the questions too, unless the replies are distinctive by themselves


def outline(turns: Turns) -> Outline:
    roles = []
    verbatim = []
    questions = []
    replies = []
    for role, text in turns:
        if role in SYSTEM_ROLES:
            continue
        roles.append(role.encode(errors="replace"))
        lines = _normalize(text).split(b"\n")
        whole = b"".join(lines)
        if role in REPLY_ROLES:
            replies.append(whole)
            verbatim.append(whole if len(whole) <= _SHORT_REPLY else _arithmetic(whole) + _code(text))
        else:
            questions.append(whole)
            verbatim.append(b"".join(map(_edges, lines)))
    if sum(map(len, replies)) < _DISTINCTIVE_REPLY:
        replies += questions
    return Outline(_hash(roles + verbatim), _hash(questions), _hash(roles + replies))


def _normalize(text: str) -> bytes:
    """Remove case, width, quotes, the punctuation that ends a word, and all spacing but line breaks."""
    if not text.isascii():
        for mark in _WIDE_MARKS:
            text = text.replace(mark, " ")
        text = unicodedata.normalize("NFKD", text)
    return _CLOSING_MARKS.sub(b"", text.casefold().encode(errors="replace")).translate(None, _IGNORED)


def _edges(line: bytes) -> bytes:
    """Return a short line whole. Of a long one, return its two ends and its numbers and operators."""
    if len(line) <= 2 * _EDGE_LENGTH:
        return line
    return line[:_EDGE_LENGTH] + _arithmetic(line) + line[-_EDGE_LENGTH:]


def _arithmetic(text: bytes) -> bytes:
    return text.translate(None, _NOT_ARITHMETIC)


def _code(reply: str) -> bytes:
    """Return the reply's code without comments: its fenced blocks, or all of it if it is a program."""
    if "```" in reply:
        blocks = reply.split("```")[1::2]
    elif _BLOCK_START.search(reply):
        blocks = [reply]
    else:
        return b""
    return _normalize(_COMMENT.sub("", "\n".join(blocks))).replace(b"\n", b"")


def _hash(pieces: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"\n".join(pieces)).digest()[:8]
