"""English synonyms, from a table that `make_table.py` draws from WordNet 3.0 (see LICENSE beside it)."""

import lzma
from functools import cache, lru_cache
from pathlib import Path

TABLE = Path(__file__).with_name("synonyms.xz")
# WordNet's rules for finding a base form, by part of speech.
_ENDINGS = {
    part: [rule.split(":") for rule in rules.split()]
    for part, rules in {
        "noun": "s: ses:s ves:f xes:x zes:z ches:ch shes:sh men:man ies:y",
        "verb": "s: ies:y es:e es: ed:e ed: ing:e ing:",
        "adj": "er: est: er:e est:e",
        "adv": "",
    }.items()
}


@cache
def _table() -> list[tuple[list[list[str]], dict[str, str], dict[str, str]]]:
    """For each part of speech: its endings, each word's synsets as lines, and its irregular forms."""
    sections = iter(lzma.decompress(TABLE.read_bytes()).decode().split("\n\n"))
    table = []
    for endings, sets, irregular in zip(_ENDINGS.values(), sections, sections, strict=True):
        lines: dict[str, str] = {}
        for line, lower in zip(sets.split("\n"), sets.lower().split("\n"), strict=True):
            for word in lower.split(" "):
                lines[word] = f"{lines[word]}\n{line}" if word in lines else line
        table.append((endings, lines, dict(line.split(" ", 1) for line in irregular.split("\n"))))
    return table


@lru_cache(maxsize=1 << 16)
def synsets(word: str) -> frozenset[str]:
    """Each is the words that share one sense of this word or of its base form, joined by spaces."""
    found: list[str] = []
    for endings, lines, irregular in _table() if word.isascii() else ():
        regular = (word[: -len(end)] + base for end, base in endings if word.endswith(end))
        for form in (word, *(irregular[word].split() if word in irregular else regular)):
            if form in lines:
                found += lines[form].split("\n")
    return frozenset(found)


@lru_cache(maxsize=1 << 16)
def synonyms(word: str) -> frozenset[str]:
    return frozenset(name for line in synsets(word) for name in line.split() if "_" not in name)
