"""Finds given texts inside a stream of documents, whatever their spacing and punctuation."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import LCSseq

from ..arrays import Array
from . import letters

_GRAM = 12  # bytes: four Chinese characters, or two or three English words
SHORTEST = 24  # bytes of letters; less than this turns up by chance
_SHORT, _SHORT_THRESHOLD = 64, 0.9  # texts this short differ in meaning by a word
_PIECE = 2048  # bytes of a long text that are looked for at a time
_COMMON = 24  # a gram in more pieces than this says little about any
_SEED_SHARE = 0.15  # of a piece's grams, that must line up before it is compared
_SHIFT = 64  # grams line up if no more than this was put in or left out between them
SHORTEST_QUESTION = _GRAM  # that is looked for with its answer
_APART = bytes(_SHIFT)  # between documents, so that two copies never line up as one


class Leak(NamedTuple):
    text: int
    document: int  # its place in the batch
    share: float


class Answer(NamedTuple):
    """What must follow a text for it to count."""

    text: bytes
    reach: int  # bytes that may stand between the two


class Index:
    """Runs of bytes point to where a text may lie in a document, and an alignment there decides."""

    def __init__(
        self, texts: Sequence[bytes], threshold: float, answers: Sequence[Answer | None] = ()
    ) -> None:
        self._answers = answers or [None] * len(texts)
        self._threshold, self._lengths = threshold, [len(text) for text in texts]
        cut = [
            (at, piece)
            for at, text in enumerate(texts)
            if len(text) >= (SHORTEST_QUESTION if self._answers[at] else SHORTEST)
            for piece in _pieces(text)
        ]
        self._owners, self._pieces = [at for at, _ in cut], [piece for _, piece in cut]
        sizes = np.array([len(piece) for piece in self._pieces], np.int64)
        grams = _grams(b"".join(self._pieces))
        pieces = np.repeat(np.arange(len(sizes)), sizes)[: len(grams)]
        offsets = np.arange(len(grams)) - (np.cumsum(sizes) - sizes)[pieces]
        order = np.flatnonzero(offsets <= sizes[pieces] - _GRAM)
        order = order[np.argsort(grams[order], kind="stable")]
        # Each piece keeps its rare grams, or its rarest if all of its text is in many others too.
        _, uses = np.unique(grams[order], return_counts=True)
        uses, rarest = np.repeat(uses, uses), np.full(len(sizes), len(grams))
        np.minimum.at(rarest, pieces[order], uses)
        order = order[uses <= np.maximum(_COMMON, rarest[pieces[order]])]
        self._piece_of, self._offset_of = pieces[order].astype(np.int32), offsets[order].astype(np.int32)
        self._grams, self._firsts, self._uses = np.unique(grams[order], return_index=True, return_counts=True)
        self._needed = np.ceil(_SEED_SHARE * threshold * np.bincount(self._piece_of, minlength=len(sizes)))
        self._shift = np.uint64(64 - max(16, min(30, len(self._grams).bit_length() + 5)))
        self._may_hold = np.zeros(1 << (64 - int(self._shift)), bool)
        self._may_hold[self._grams >> self._shift] = True

    def search(self, documents: Sequence[str]) -> list[Leak]:
        texts = letters.all_bare(documents)
        ends = np.cumsum([len(text) + len(_APART) for text in texts])
        found: dict[tuple[int, int], dict[int, int]] = {}
        for piece, document, start in self._seeds(_APART.join(texts), ends):
            own = self._pieces[piece]
            slack = 4 + len(own) // 8
            start -= int(ends[document]) - len(texts[document]) - len(_APART)
            answer = self._answers[self._owners[piece]]
            # Where a document repeats some of the piece nearby, the seed may lie beside the whole copy.
            if (
                not answer
                and (whole := texts[document].find(own, max(0, start - _PIECE), start + 2 * _PIECE)) >= 0
            ):
                start = whole
            window = texts[document][max(0, start - slack) : max(0, start + len(own) + slack)]
            if answer:
                end = max(0, start + len(own))
                # A question that was changed a little ends a little earlier or later.
                first = end if texts[document].endswith(own[-4:], 0, end) else max(0, end - slack)
                if texts[document].find(answer.text, first, end + answer.reach + len(answer.text)) < 0:
                    continue
            matched = found.setdefault((self._owners[piece], document), {})
            if matched.get(piece) != len(own):
                matched[piece] = max(matched.get(piece, 0), _shared(own, window))
        leaks = (Leak(*key, sum(matched.values()) / self._lengths[key[0]]) for key, matched in found.items())
        return [leak for leak in leaks if leak.share >= self._least(self._lengths[leak.text])]

    def _least(self, length: int) -> float:
        return max(self._threshold, _SHORT_THRESHOLD) if length < _SHORT else self._threshold

    def _seeds(self, stream: bytes, ends: Array) -> Iterator[tuple[int, int, int]]:
        """Yield each piece with a document, and the place in the stream where the piece would start."""
        grams = _grams(stream if len(self._grams) else b"")
        places = np.flatnonzero(self._may_hold.take((grams >> self._shift).view(np.int64)))
        places = places[np.argsort(grams[places])]  # the search is far faster in order
        kinds = np.minimum(np.searchsorted(self._grams, grams[places]), len(self._grams) - 1)
        is_there = self._grams[kinds] == grams[places]
        if not is_there.any():
            return
        kinds, uses = kinds[is_there], self._uses[kinds[is_there]]
        entries = np.repeat(self._firsts[kinds] - np.cumsum(uses) + uses, uses) + np.arange(uses.sum())
        places, offsets = np.repeat(places[is_there], uses), self._offset_of[entries]
        hits = np.sort(
            self._piece_of[entries].astype(np.int64) << 43 | (places - offsets + _PIECE) << 11 | offsets
        )
        lines = hits >> 11
        firsts = np.flatnonzero(np.diff(lines, prepend=-1 << 20) > _SHIFT)
        counts = np.diff(firsts, append=len(hits))
        chosen = counts >= self._needed[hits[firsts] >> 43]
        middle = hits[firsts[chosen] + counts[chosen] // 2]
        starts = (middle >> 11 & 0xFFFFFFFF) - _PIECE
        documents = np.searchsorted(ends, starts + (middle & 2047), "right")
        yield from zip((middle >> 43).tolist(), documents.tolist(), starts.tolist(), strict=True)


def _shared(piece: bytes, window: bytes) -> int:
    """Return how many bytes of the piece are in the window in order, counting whole characters."""
    if piece in window:
        return len(piece)
    own, other = piece.decode(errors="ignore"), window.decode(errors="ignore")
    # Unrelated texts have many single letters in common, so only longer runs count.
    runs = (own[run.a : run.a + run.size].encode() for run in LCSseq.editops(own, other).as_matching_blocks())
    return sum(len(run) for run in runs if len(run) >= 3)


def _pieces(text: bytes) -> list[bytes]:
    count = -(-len(text) // _PIECE)
    return [text[len(text) * at // count : len(text) * (at + 1) // count] for at in range(count)]


def _grams(stream: bytes) -> Array:
    count = max(0, len(stream) - _GRAM + 1)
    if not count:
        return np.zeros(0, np.uint64)
    head, tail = (np.ndarray(count, np.uint64, stream, start, (1,)) for start in (0, _GRAM - 8))
    grams: Array = head * np.uint64(0x9E3779B97F4A7C15)
    grams ^= tail
    grams *= np.uint64(0xC2B2AE3D27D4EB4F)
    return grams
