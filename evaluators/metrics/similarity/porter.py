"""Porter's stemmer, with the departures that nltk makes from it. Importing nltk takes longer than scoring."""

import re
from functools import lru_cache
from typing import NamedTuple

_IRREGULAR = {"skies": "sky", "dying": "die", "lying": "lie", "tying": "tie"}
_IRREGULAR |= {word: word for word in ("sky", "news", "howe", "proceed", "exceed", "succeed")}
_IRREGULAR |= {word + end: word for word in ("inning", "outing", "canning") for end in ("", "s")}


class _Step(NamedTuple):
    min_measure: int  # that the rest of the word must have
    suffix_pattern: re.Pattern[str]
    replacements: dict[str, str]


def _step(min_measure: int, rules: str) -> _Step:
    """`rules` are `suffix:replacement` pairs."""
    replacements = dict(rule.split(":") for rule in rules.split())
    return _Step(min_measure, re.compile(f"(?:{'|'.join(replacements)})\\Z"), replacements)


# Porter's steps 2 to 4.
_STEPS = [
    _step(
        1,
        "ational:ate tional:tion enci:ence anci:ance izer:ize bli:ble alli:al entli:ent eli:e ousli:ous "
        "ization:ize ation:ate ator:ate alism:al iveness:ive fulness:ful ousness:ous aliti:al iviti:ive "
        "biliti:ble fulli:ful logi:log",
    ),
    _step(1, "icate:ic ative: alize:al iciti:ic ical:ic ful: ness:"),
    _step(
        2,
        "al: ance: ence: er: ic: able: ible: ant: ement: ment: ent: ion: ou: ism: ate: iti: ous: ive: ize:",
    ),
]
_LAST_LETTERS = frozenset("sdgyilnrmtecu")  # of all suffixes


def _letter_kinds(word: str) -> str:
    """A `c` for each consonant and a `v` for each vowel. After a consonant, y is a vowel."""
    kinds = ""
    for letter in word:
        kinds += "v" if letter in "aeiou" or (letter == "y" and kinds[-1:] == "c") else "c"
    return kinds


def _measure(word: str) -> int:
    """Porter's m: the number of times that a consonant follows a vowel."""
    return _letter_kinds(word).count("vc")


def _is_short(word: str) -> bool:
    """One syllable with a short vowel, such as `hop`, whose silent e matters."""
    kinds = _letter_kinds(word)
    return kinds == "vc" or (kinds.count("vc") == 1 and kinds.endswith("cvc") and word[-1] not in "wxy")


def _remove_inflection(word: str) -> str:
    """Porter's steps 1a and 1b: plurals, -ed and -ing."""
    if word.endswith(("ies", "ied")):
        return word[:-1] if len(word) == 4 else word[:-2]
    if word.endswith("sses"):
        word = word[:-2]
    elif word.endswith("s") and not word.endswith("ss"):
        word = word[:-1]
    if word.endswith("ied"):
        return _remove_inflection(word)
    if word.endswith("eed"):
        return word[:-1] if _measure(word[:-3]) else word
    if word.endswith("ed"):
        base = word[:-2]
    elif word.endswith("ing"):
        base = word[:-3]
    else:
        return word
    if "v" not in _letter_kinds(base):
        return word
    if base[-1] == base[-2:-1] and _letter_kinds(base)[-1] == "c":  # a double consonant
        return base if base[-1] in "lsz" else base[:-1]
    if base.endswith(("at", "bl", "iz")) or _is_short(base):
        return base + "e"
    return base


def _replace_suffix(word: str, step: _Step) -> str:
    match = step.suffix_pattern.search(word)
    if not match:
        return word
    base, suffix = word[: match.start()], match[0]
    measured = base + "l" if suffix == "logi" else base  # so that a short stem such as geo- qualifies
    if _measure(measured) < step.min_measure or (suffix == "ion" and base[-1] not in "st"):
        return word
    if suffix == "alli":
        return _replace_suffix(base + "al", step)
    return base + step.replacements[suffix]


@lru_cache(maxsize=1 << 17)
def stem(word: str) -> str:
    """Return the stem of a word in lower case."""
    if word in _IRREGULAR or len(word) <= 2 or word[-1] not in _LAST_LETTERS:
        return _IRREGULAR.get(word, word)
    word = _remove_inflection(word)
    if len(word) > 2 and word[-1] == "y" and _letter_kinds(word)[-2] == "c":
        word = word[:-1] + "i"
    for step in _STEPS:
        word = _replace_suffix(word, step)
    if word.endswith("e") and _measure(word[:-1]) and not _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _measure(word[:-1]) > 1 else word
