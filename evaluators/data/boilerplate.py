"""What is left of plain texts without the header, licence or template that many of them share."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from ..arrays import Array
from .words import Translator

_MIN_SHARING_TEXTS = 20  # a text is mostly boilerplate if its median shingle is in this many texts
_RARITY = 5  # a rare shingle is in this many times fewer texts than that; a passage may have a few copies
_MIN_PASSAGE_SHINGLES = 10  # rare ones in a row; a changed word, a date or a name makes fewer
_COUNTER_BITS = 24  # shingles are counted by this many of their 32 bits, which bounds the memory


def unique_passages(read_batches: Callable[[], Iterable[Sequence[str]]]) -> Iterator[str]:
    """Yield each text without its boilerplate, or "" if it is all boilerplate or has none.

    The texts are read twice: to count their shingles, and to find the stretches of rare ones.
    """
    shift = 32 - _COUNTER_BITS
    text_counts = np.zeros(1 << _COUNTER_BITS, np.uint32)
    for batch in read_batches():
        _, shingles = Translator(batch).shingles()
        np.add.at(text_counts, shingles >> shift, np.uint32(1))
    for batch in read_batches():
        words = Translator(batch)
        text_ids = words.text_ids.astype(np.int64)
        counts = text_counts[words.trigrams() >> shift].astype(np.int64)
        medians = _median_of_text(counts, text_ids)
        is_rare = (medians >= _MIN_SHARING_TEXTS) & (counts * _RARITY <= medians)
        # A stretch ends where the text changes, or where `is_rare` does.
        starts = np.flatnonzero(np.diff(2 * text_ids + is_rare, prepend=-1))
        ends = np.append(starts[1:], len(text_ids))
        is_passage = is_rare[starts] & (ends - starts >= _MIN_PASSAGE_SHINGLES)
        offsets = np.append(words.starts, len(words.text))
        passages: list[list[str]] = [[] for _ in batch]
        for start, end in zip(starts[is_passage], ends[is_passage], strict=True):
            passages[text_ids[start]].append(words.text[offsets[start] : offsets[end]])
        yield from map(" ".join, passages)


def _median_of_text(counts: Array, text_ids: Array) -> Array:
    """Return, for each word, the median of the counts of its text."""
    sizes = np.bincount(text_ids)
    middles = np.cumsum(sizes) - (sizes + 1) // 2
    by_text_then_count = np.sort(text_ids << 32 | counts)
    medians: Array = by_text_then_count[middles[text_ids]] & 0xFFFFFFFF
    return medians
