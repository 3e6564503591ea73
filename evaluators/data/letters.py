"""Text as copies are compared: without case, width, spacing or punctuation."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..scripts import UNSPACED

# A sign is `-` or `!`: a symbol in `-1` and `!=`, and punctuation in prose.
# A character of an unspaced script is a word by itself.
GAP, SIGN, SYMBOL, LETTER, WORD = range(5)
_ASCII_GAPS = bytes(code for code in range(128) if not chr(code).isalnum())
_BLOCK = 256
_UNSPACED = re.compile(f"[{UNSPACED}]")
_kinds = np.full(sys.maxunicode + 1, 255, np.uint8)  # filled as blocks of characters turn up


def folded(text: str) -> str:
    # These would make most texts take the slow way through normalisation.
    for mark in "" if text.isascii() else "，：；！？（）…\u00a0\u3000“”‘’–—":
        text = text.replace(mark, " ")
    return text.lower() if text.isascii() else unicodedata.normalize("NFKD", text).casefold()


def codes(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)


def kinds(points: NDArray[np.uint32]) -> NDArray[np.uint8]:
    found = _kinds.take(points)
    if len(found) and found.max() == 255:
        for block in np.flatnonzero(np.bincount(points[found == 255] // _BLOCK)).tolist():
            _kinds[block * _BLOCK : (block + 1) * _BLOCK] = _block(block)
        return _kinds.take(points)
    return found


def bare(text: str) -> bytes:
    return all_bare([text])[0]


def all_bare(texts: Sequence[str]) -> list[bytes]:
    """Return only the letters and digits of each, in UTF-8. Those beyond ASCII share one pass of numpy."""
    plain = list(map(folded, texts))
    points = codes("\0".join(text.replace("\0", "") for text in plain if not text.isascii()))
    kept = points.compress((kinds(points) >= LETTER) | (points == 0))
    others = iter(str(kept.data, "utf-32-le").encode().split(b"\0"))
    return [text.encode().translate(None, _ASCII_GAPS) if text.isascii() else next(others) for text in plain]


@cache
def _block(block: int) -> list[int]:
    return [_kind(chr(code)) for code in range(block * _BLOCK, (block + 1) * _BLOCK)]


def _kind(char: str) -> int:
    category = unicodedata.category(char)
    if category[0] in "LMN":
        return WORD if _UNSPACED.match(char) else LETTER
    if category in ("Sm", "Sc") or char in "*/%&^":
        return SYMBOL
    return SIGN if char in "-!" else GAP
