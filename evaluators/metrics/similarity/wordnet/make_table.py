"""Writes synonyms.xz from Debian's wordnet-base.

python -m stagewise.evaluators.metrics.similarity.wordnet.make_table
"""

import lzma
from pathlib import Path

from . import TABLE


def table(folder: Path = Path("/usr/share/wordnet")) -> str:
    """For each part of speech: the synsets that hold a single word, and then the irregular forms."""
    sections = []
    for part in ("noun", "verb", "adj", "adv"):
        rows = [line.split() for line in (folder / f"data.{part}").read_text().splitlines() if line[0] != " "]
        sets = [
            sorted(word.partition("(")[0] for word in row[4 : 4 + 2 * int(row[3], 16) : 2]) for row in rows
        ]
        sections.append(sorted({" ".join(words) for words in sets if any("_" not in word for word in words)}))
        sections.append((folder / f"{part}.exc").read_text().splitlines())
    return "\n\n".join("\n".join(lines) for lines in sections)


if __name__ == "__main__":
    TABLE.write_bytes(lzma.compress(table().encode(), preset=6 | lzma.PRESET_EXTREME))
