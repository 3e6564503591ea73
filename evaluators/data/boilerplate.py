"""What is left of plain texts without the header, licence or template that many of them share."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from .words import Words

_MANY = 20  # texts that share most of a text
_RARER = 5  # times; its own passage may have a few copies too
_OWN_RUN = 10  # shingles in a row; a changed word, a date or a name makes fewer
_SLOT_SHIFT = 8  # shingles are counted by their first 24 bits


def own_texts(batches: Callable[[], Iterable[Sequence[str]]]) -> Iterator[str]:
    """Yield each text's own passages, or "" if it has none or shares nothing. It reads them twice."""
    uses = np.zeros(1 << (32 - _SLOT_SHIFT), np.uint32)
    for batch in batches():
        np.add.at(uses, Words(batch).shingles()[1] >> _SLOT_SHIFT, np.uint32(1))
    for batch in batches():
        words = Words(batch)
        owners, counts = words.owners.astype(np.int64), uses[words.runs() >> _SLOT_SHIFT].astype(np.int64)
        sizes = np.bincount(owners)
        middles = (np.cumsum(sizes) - (sizes + 1) // 2)[owners]
        usual = np.sort(owners << 32 | counts)[middles] & 0xFFFFFFFF  # the median count of each word's text
        is_rare = (usual >= _MANY) & (counts * _RARER <= usual)
        starts = np.flatnonzero(np.diff(2 * owners + is_rare, prepend=-1))  # of stretches, rare or not
        ends = np.append(starts[1:], len(owners))
        is_own = is_rare[starts] & (ends - starts >= _OWN_RUN)
        places = np.append(words.starts, len(words.text))
        passages: list[list[str]] = [[] for _ in batch]
        for start, end in zip(starts[is_own], ends[is_own], strict=True):
            passages[owners[start]].append(words.text[places[start] : places[end]])
        yield from map(" ".join, passages)
