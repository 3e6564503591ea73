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
    sections = lzma.decompress(TABLE.read_bytes()).decode().split("\n\n")
    table = []
    for endings, synset_text, irregular_text in zip(
        _ENDINGS.values(), sections[::2], sections[1::2], strict=True
    ):
        lines: dict[str, str] = {}
        for line, lower_line in zip(synset_text.split("\n"), synset_text.lower().split("\n"), strict=True):
            for word in lower_line.split(" "):
                lines[word] = f"{lines[word]}\n{line}" if word in lines else line
        irregular = dict(line.split(" ", 1) for line in irregular_text.split("\n"))
        table.append((endings, lines, irregular))
    return table


@lru_cache(maxsize=1 << 16)
def synsets(word: str) -> frozenset[str]:
    """Return the senses of a word and of its base forms, each as its synonyms joined by spaces."""
    if not word.isascii():
        return frozenset()
    senses: list[str] = []
    for endings, lines, irregular in _table():
        if word in irregular:
            base_forms = irregular[word].split()
        else:
            base_forms = [word[: -len(ending)] + base for ending, base in endings if word.endswith(ending)]
        for form in (word, *base_forms):
            if form in lines:
                senses += lines[form].split("\n")
    return frozenset(senses)


@lru_cache(maxsize=1 << 16)
def synonyms(word: str) -> frozenset[str]:
    return frozenset(name for line in synsets(word) for name in line.split() if "_" not in name)
