"""Normalizes text for comparison: without case, character width, spacing or punctuation."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..scripts import UNSPACED

# The kinds of character. Code compares them by order.
GAP = 0
SIGN = 1  # `-` or `!`: a symbol in `-1` and `!=`, but punctuation in prose
SYMBOL = 2
LETTER = 3  # or a digit
WORD = 4  # a character of a script without spaces, which is a word by itself
_UNKNOWN = 255

_ASCII_GAPS = bytes(code for code in range(128) if not chr(code).isalnum())
_COMMON_WIDE_MARKS = "，：；！？（）…\u00a0\u3000“”‘’–—"
_UNSPACED = re.compile(f"[{UNSPACED}]")
_BLOCK_SIZE = 256
_kind_table = np.full(sys.maxunicode + 1, _UNKNOWN, np.uint8)  # filled a block at a time, as they turn up


def folded(text: str) -> str:
    """Return the text in lower case and in Unicode's compatibility form."""
    if not text.isascii():
        # With these marks, most texts would take the slow path of `normalize`.
        for mark in _COMMON_WIDE_MARKS:
            text = text.replace(mark, " ")
    return text.lower() if text.isascii() else unicodedata.normalize("NFKD", text).casefold()


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)


def kinds(points: NDArray[np.uint32]) -> NDArray[np.uint8]:
    result = _kind_table.take(points)
    if not len(result) or result.max() != _UNKNOWN:
        return result
    new_blocks = np.flatnonzero(np.bincount(points[result == _UNKNOWN] // _BLOCK_SIZE))
    for block in new_blocks.tolist():
        _kind_table[block * _BLOCK_SIZE : (block + 1) * _BLOCK_SIZE] = _kinds_of_block(block)
    return _kind_table.take(points)


def bare(text: str) -> bytes:
    """Return only the text's folded letters and digits, in UTF-8."""
    return all_bare([text])[0]


def all_bare(texts: Sequence[str]) -> list[bytes]:
    """Like `bare` for each text, but those beyond ASCII are joined by NULs and share one pass of numpy."""
    texts = list(map(folded, texts))
    points = code_points("\0".join(text.replace("\0", "") for text in texts if not text.isascii()))
    kept = points.compress((kinds(points) >= LETTER) | (points == 0))
    non_ascii = iter(str(kept.data, "utf-32-le").encode().split(b"\0"))
    return [
        text.encode().translate(None, _ASCII_GAPS) if text.isascii() else next(non_ascii) for text in texts
    ]


@cache
def _kinds_of_block(block: int) -> list[int]:
    return [_kind(chr(code)) for code in range(block * _BLOCK_SIZE, (block + 1) * _BLOCK_SIZE)]


def _kind(char: str) -> int:
    category = unicodedata.category(char)
    if category[0] in "LMN":  # letters, marks and numbers
        return WORD if _UNSPACED.match(char) else LETTER
    if category in ("Sm", "Sc") or char in "*/%&^":  # mathematics and currencies
        return SYMBOL
    return SIGN if char in "-!" else GAP
