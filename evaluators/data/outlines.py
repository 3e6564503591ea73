"""What two examples must have word for word to be copies, however much else they share."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from ...schemas.conversations import Turns
from ...schemas.examples import REPLY_ROLES, SETTING_ROLES

# In UTF-8 bytes without spacing, so that English and Chinese of like content have like length.
_SHORT_REPLY = 250  # about 50 words, or 80 Chinese characters
_TELLING_REPLY = 500  # two questions that get the same reply of this length are hardly two
_EDGE = 125  # a question stands on a line of its own, or before or after a passage

_WIDE_MARKS = "，。、：；！？…“”‘’《》「」\u00a0\u3000"
# Not those of `1.5`, `!=` or `x[1:]`.
_CLOSING_MARKS = re.compile(rb"[.,:;!?](?<![.,:;!?].)[.,:;!?]*+(?![^\s\"'\x80-\xff])")
_IGNORED = b" \t\r\f\v\"'`"
_NOT_ARITHMETIC = bytes(code for code in range(256) if code not in b"0123456789+<=>^|")
_BLOCK_START = re.compile(r"\)(?::| ?\{| ->[^\n]{1,80})\r?\n[ \t]")  # as of a function, outside any fence
_COMMENT = re.compile(r"(?m)^[ \t]*(?:# |//|\d+\. ).*")  # or a numbered step, which is prose too


class Outline(NamedTuple):
    """Hashes of 8 bytes."""

    fixed: bytes  # the roles, short replies, code, numbers, operators, and the ends of each line asked
    questions: bytes
    replies: bytes  # with the questions too, unless the replies tell enough by themselves


def outline(turns: Turns) -> Outline:
    roles, fixed, questions, replies = [], [], [], []
    for role, text in turns:
        if role in SETTING_ROLES:
            continue
        roles.append(role.encode(errors="replace"))
        lines = _plain(text).split(b"\n")
        whole = b"".join(lines)
        if role in REPLY_ROLES:
            replies.append(whole)
            fixed.append(whole if len(whole) <= _SHORT_REPLY else _arithmetic(whole) + _code(text))
        else:
            questions.append(whole)
            fixed.append(b"".join(map(_ends, lines)))
    if sum(map(len, replies)) < _TELLING_REPLY:
        replies += questions
    return Outline(_hash(roles + fixed), _hash(questions), _hash(roles + replies))


def _plain(text: str) -> bytes:
    """Without case, width, quotes, the punctuation that ends a word, or any spacing but line breaks."""
    if not text.isascii():
        for mark in _WIDE_MARKS:
            text = text.replace(mark, " ")
        text = unicodedata.normalize("NFKD", text)
    return _CLOSING_MARKS.sub(b"", text.casefold().encode(errors="replace")).translate(None, _IGNORED)


def _ends(line: bytes) -> bytes:
    return line if len(line) <= 2 * _EDGE else line[:_EDGE] + _arithmetic(line) + line[-_EDGE:]


def _arithmetic(plain: bytes) -> bytes:
    return plain.translate(None, _NOT_ARITHMETIC)


def _code(reply: str) -> bytes:
    """Return its fenced blocks, or all of it if it is a program without fences, less the comments."""
    if "```" in reply:
        blocks = reply.split("```")[1::2]
    elif _BLOCK_START.search(reply):
        blocks = [reply]
    else:
        return b""
    return _plain(_COMMENT.sub("", "\n".join(blocks))).replace(b"\n", b"")


def _hash(pieces: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"\n".join(pieces)).digest()[:8]
