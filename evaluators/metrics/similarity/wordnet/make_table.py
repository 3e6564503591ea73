"""Writes synonyms.xz from Debian's wordnet-base.

python -m stagewise.evaluators.metrics.similarity.wordnet.make_table
"""

import lzma
from pathlib import Path

from . import TABLE


def table(folder: Path = Path("/usr/share/wordnet")) -> str:
    """For each part of speech: the synsets that hold more than phrases, and then the irregular forms."""
    sections = []
    for part in ("noun", "verb", "adj", "adv"):
        lines = (folder / f"data.{part}").read_text().splitlines()
        synsets = [_words(line) for line in lines if not line.startswith(" ")]  # the licence is indented
        sections.append(
            sorted({" ".join(words) for words in synsets if any("_" not in word for word in words)})
        )
        sections.append((folder / f"{part}.exc").read_text().splitlines())
    return "\n\n".join("\n".join(lines) for lines in sections)


def _words(line: str) -> list[str]:
    """A synset's line has three fields, a hexadecimal count, and then that many words, each with an id."""
    _, _, _, count, *fields = line.split()
    words = fields[::2][: int(count, 16)]
    return sorted(word.partition("(")[0] for word in words)


if __name__ == "__main__":
    TABLE.write_bytes(lzma.compress(table().encode(), preset=6 | lzma.PRESET_EXTREME))
