"""A few dropped rows beside the rows that they copy, so that a mistake is seen before training."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, takewhile
from operator import eq
from typing import Any

import numpy as np

from ...evaluators.data.pruning import Pruning
from ...schemas.examples import whole_text
from ...storage.corpus import Corpus, Document

_SHOWN = 3
_LEAD, _WIDTH = 30, 100  # characters before the first difference, and in all
_READ_ROWS, _READ_SHARE = 2000, 0.02  # the rows are read again, so they come from the start if it has copies


def choose(pruning: Pruning, corpus: Corpus, counts: Sequence[int]) -> list[dict[str, Any]]:
    """Return the least alike pairs, where a mistake is likeliest. `counts` has each file's documents."""
    rows = np.flatnonzero((pruning.originals >= 0) & pruning.kept[pruning.originals])
    near = rows[pruning.reasons[rows] != "exact copy"]
    rows = near if len(near) else rows
    early = np.searchsorted(rows, max(_READ_ROWS, _READ_SHARE * len(pruning.kept)))
    rows = rows[: max(_SHOWN, int(early))]
    rows = rows[np.argsort(pruning.scores[rows], kind="stable")[:_SHOWN]]
    documents = dict(_read(corpus, counts, {*rows.tolist(), *pruning.originals[rows].tolist()}))
    pairs = []
    for row in rows:
        dropped, kept = documents[row], documents[pruning.originals[row]]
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


def _read(corpus: Corpus, counts: Sequence[int], rows: set[int]) -> Iterator[tuple[int, Document]]:
    for file, end in enumerate(accumulate(counts)):
        start = end - counts[file]
        if own := [row for row in rows if start <= row < end]:
            documents = islice(corpus.documents(file), max(own) - start + 1)
            yield from ((row, document) for row, document in enumerate(documents, start) if row in rows)


def _excerpts(*texts: str) -> list[str]:
    """Return each on one line, from a little before they first differ."""
    lines = [" ".join(text.split()) for text in texts]
    same = 0 if lines[0] == lines[1] else sum(takewhile(bool, map(eq, *lines, strict=False)))
    start = max(0, same - _LEAD) if max(map(len, lines)) > _WIDTH else 0
    end = start + _WIDTH
    return [("…" if start else "") + line[start:end] + ("…" if len(line) > end else "") for line in lines]
