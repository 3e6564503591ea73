"""Porter's stemmer, with the departures that nltk makes from it. Importing nltk takes longer than scoring."""

import re
from functools import lru_cache

_IRREGULAR = {"skies": "sky", "dying": "die", "lying": "lie", "tying": "tie"}
_IRREGULAR |= {word: word for word in ("sky", "news", "howe", "proceed", "exceed", "succeed")}
_IRREGULAR |= {word + end: word for word in ("inning", "outing", "canning") for end in ("", "s")}
# Porter's steps 2 to 4: the measure that a stem must exceed, and `suffix:replacement` pairs.
_STEPS = [
    (least, re.compile(f"(?:{'|'.join(table)})\\Z"), table)
    for least, rules in (
        (
            0,
            "ational:ate tional:tion enci:ence anci:ance izer:ize bli:ble alli:al entli:ent eli:e ousli:ous "
            "ization:ize ation:ate ator:ate alism:al iveness:ive fulness:ful ousness:ous aliti:al iviti:ive "
            "biliti:ble fulli:ful logi:log",
        ),
        (0, "icate:ic ative: alize:al iciti:ic ical:ic ful: ness:"),
        (
            1,
            "al: ance: ence: er: ic: able: ible: ant: ement: ment: ent: ion: ou: "
            "ism: ate: iti: ous: ive: ize:",
        ),
    )
    for table in [dict(rule.split(":") for rule in rules.split())]
]
_LAST_LETTERS = frozenset("sdgyilnrmtecu")  # of all suffixes


def _form(word: str) -> str:
    """A `c` for each consonant and a `v` for each vowel. After a consonant, y is a vowel."""
    form = ""
    for letter in word:
        form += "v" if letter in "aeiou" or (letter == "y" and form[-1:] == "c") else "c"
    return form


def _measure(word: str) -> int:
    return _form(word).count("vc")


def _is_short(word: str) -> bool:
    """One syllable with a short vowel, such as `hop`, whose silent e matters."""
    form = _form(word)
    return form == "vc" or (form.count("vc") == 1 and form.endswith("cvc") and word[-1] not in "wxy")


def _uninflected(word: str) -> str:
    if word.endswith(("ies", "ied")):
        return word[: -1 if len(word) == 4 else -2]
    if word.endswith("s") and not word.endswith("ss"):
        word = word[: -2 if word.endswith("sses") else -1]
    if word.endswith("ied"):
        return _uninflected(word)
    if word.endswith("eed"):
        return word[:-1] if _measure(word[:-3]) else word
    base = word[:-2] if word.endswith("ed") else word[:-3] if word.endswith("ing") else ""
    if "v" not in _form(base):
        return word
    if base[-1] == base[-2:-1] and _form(base)[-1] == "c":
        return base if base[-1] in "lsz" else base[:-1]
    return base + "e" if base.endswith(("at", "bl", "iz")) or _is_short(base) else base


def _replaced(word: str, least: int, pattern: re.Pattern[str], table: dict[str, str]) -> str:
    if not (match := pattern.search(word)):
        return word
    base, suffix = word[: match.start()], match[0]
    if _measure(base + "l" * (suffix == "logi")) <= least or (suffix == "ion" and base[-1] not in "st"):
        return word
    return _replaced(base + "al", least, pattern, table) if suffix == "alli" else base + table[suffix]


@lru_cache(maxsize=1 << 17)
def stem(word: str) -> str:
    """The word is in lower case."""
    if word in _IRREGULAR or len(word) <= 2 or word[-1] not in _LAST_LETTERS:
        return _IRREGULAR.get(word, word)
    word = _uninflected(word)
    if len(word) > 2 and word[-1] == "y" and _form(word)[-2] == "c":
        word = word[:-1] + "i"
    for step in _STEPS:
        word = _replaced(word, *step)
    if word.endswith("e") and _measure(word[:-1]) and not _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _measure(word[:-1]) > 1 else word
