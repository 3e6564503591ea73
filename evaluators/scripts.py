"""What an evaluator needs to know of writing systems."""

import re

# Each is the inside of a regular expression's character class.
_COMMON_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_RARE_HAN = "\U00020000-\U000323af"
HAN = _COMMON_HAN + _RARE_HAN
_OTHER_UNSPACED = (
    "\u3041-\u30fa\u30fc-\u30ff\u31f0-\u31ff\uff66-\uff9f\U0001b000-\U0001b16f"  # kana
    "\u3105-\u312f\u31a0-\u31bf\ua000-\ua48c"  # Bopomofo and Yi
    "\u0e01-\u0eff\u1780-\u17d3"  # Thai, Lao and Khmer
    "\u1000-\u109f\ua9e0-\ua9fe\uaa60-\uaa7f"  # Myanmar
    "\u0f40-\u0fbc"  # Tibetan
    "\u1950-\u19df\u1a20-\u1aad\uaa80-\uaadf"  # the Tai scripts
    "\u1a00-\u1a1b\u1b00-\u1b4c\ua980-\ua9c0"  # Buginese, Balinese and Javanese
)
UNSPACED = HAN + "\u3005\u3007" + _OTHER_UNSPACED

_MAX_HAN_PER_LETTER = 10  # Japanese has some kana among its Han; with fewer, it is Chinese that quotes them
_HAN = re.compile(f"[{HAN}]")
_LATIN_WORD = re.compile("[A-Za-z]+")
_OTHER_RUN = re.compile(f"[{_OTHER_UNSPACED}{_RARE_HAN}]{{2,}}")


def is_chinese(text: str) -> bool:
    """Whether it has as many Han characters as Latin words. Either language may quote the other."""
    return not text.isascii() and len(_HAN.findall(text)) >= max(1, len(_LATIN_WORD.findall(text)))


def is_other_unspaced(text: str) -> bool:
    """Whether it is in Japanese, Thai or another script without spaces, and does not merely quote one."""
    if text.isascii():
        return False
    letters = sum(map(len, _OTHER_RUN.findall(text)))
    if not letters:
        return False
    han = len(_HAN.findall(text))
    return _MAX_HAN_PER_LETTER * letters >= han and letters + han >= len(_LATIN_WORD.findall(text))
