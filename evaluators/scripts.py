"""What an evaluator needs to know of writing systems."""

import re

HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Also kana, Thai, Lao, Myanmar and Khmer.
UNSPACED = HAN + "\u3005\u3007\u3041-\u30fa\u30fc-\u30ff\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3"

_HAN, _WORD = re.compile(f"[{HAN}]"), re.compile("[A-Za-z]+")


def is_chinese(text: str) -> bool:
    """Chinese quotes Latin terms freely, and English that quotes a Chinese word stays English."""
    return not text.isascii() and len(_HAN.findall(text)) >= max(1, len(_WORD.findall(text)))
