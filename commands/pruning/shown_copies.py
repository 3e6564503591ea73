"""Shows a few dropped rows beside the rows that they copy, so that a mistake is seen before training."""

from collections.abc import Iterator, Sequence
from itertools import islice
from os.path import commonprefix
from typing import Any

import numpy as np

from ...evaluators.data.pruning import Pruning
from ...schemas.examples import whole_text
from ...storage.corpus import Corpus, Document

_PAIRS_SHOWN = 3
_EXCERPT_WIDTH = 100  # characters
_EXCERPT_LEAD = 30  # of those, before the first difference
# The rows must be read again, so they are taken from this much of the corpus's start if it has enough copies.
_EARLY_ROWS = 2000
_EARLY_SHARE = 0.02


def choose(pruning: Pruning, corpus: Corpus, file_lengths: Sequence[int]) -> list[dict[str, Any]]:
    """Return the least similar pairs, where a mistake is likeliest. `file_lengths` counts documents."""
    rows = np.flatnonzero((pruning.originals >= 0) & pruning.kept[pruning.originals])
    near_copies = rows[pruning.reasons[rows] != "exact copy"]
    if len(near_copies):
        rows = near_copies
    early_count = np.searchsorted(rows, max(_EARLY_ROWS, _EARLY_SHARE * len(pruning.kept)))
    rows = rows[: max(_PAIRS_SHOWN, int(early_count))]
    rows = rows[np.argsort(pruning.scores[rows], kind="stable")[:_PAIRS_SHOWN]]
    documents = _read_rows(corpus, file_lengths, {*rows.tolist(), *pruning.originals[rows].tolist()})
    pairs = []
    for row in rows:
        dropped = documents[row]
        kept = documents[pruning.originals[row]]
        dropped_text, kept_text = _excerpts(whole_text(dropped.text), whole_text(kept.text))
        pairs.append(
            {
                "reason": str(pruning.reasons[row]),
                "score": float(pruning.scores[row]),
                "dropped": {"document": dropped.name, "text": dropped_text},
                "kept": {"document": kept.name, "text": kept_text},
            }
        )
    return pairs


def notes(pairs: Sequence[dict[str, Any]]) -> Iterator[str]:
    if pairs:
        yield "Check that these are copies. If they are not, raise --threshold."
    for pair in pairs:
        dropped, kept = pair["dropped"], pair["kept"]
        yield f"{dropped['document']} is {pair['score']:.0%} like {kept['document']}:"
        yield f"  dropped: {dropped['text']}"
        yield f"  kept:    {kept['text']}"


def _read_rows(corpus: Corpus, file_lengths: Sequence[int], rows: set[int]) -> dict[int, Document]:
    """Read each file only as far as the last of these rows in it."""
    documents: dict[int, Document] = {}
    start = 0
    for file, length in enumerate(file_lengths):
        rows_in_file = [row for row in rows if start <= row < start + length]
        if rows_in_file:
            head = islice(corpus.documents(file), max(rows_in_file) - start + 1)
            documents |= {row: document for row, document in enumerate(head, start) if row in rows}
        start += length
    return documents


def _excerpts(*texts: str) -> list[str]:
    """Return the two texts on one line each, from a little before they first differ."""
    lines = [" ".join(text.split()) for text in texts]
    start = 0
    if lines[0] != lines[1] and max(map(len, lines)) > _EXCERPT_WIDTH:
        start = max(0, len(commonprefix(lines)) - _EXCERPT_LEAD)  # noqa: RUF071
    end = start + _EXCERPT_WIDTH
    opening = "…" if start else ""
    return [opening + line[start:end] + ("…" if len(line) > end else "") for line in lines]
