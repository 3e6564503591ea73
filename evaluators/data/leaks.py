"""Finds given texts inside a stream of documents, whatever their spacing and punctuation.

It works by seed and extend. The texts are cut into pieces, and the pieces' n-grams are indexed. Where enough
n-grams of a piece line up in a document, the piece is aligned with that part of the document.
"""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import LCSseq

from ..arrays import Array
from . import letters
from .ranges import concatenated_ranges, start_offsets

# All lengths are in bytes of `letters.bare`.
_GRAM_LENGTH = 12  # four Chinese characters, or two or three English words
MIN_LENGTH = 24  # a shorter text turns up by chance
MIN_QUESTION_LENGTH = _GRAM_LENGTH  # for a question that is looked for with its answer
# Short texts differ in meaning by a word, so more of them must match.
_SHORT_LENGTH = 64
_SHORT_THRESHOLD = 0.9
_MIN_RUN = 3  # unrelated texts have many shorter runs in common
_MAX_GRAM_USES = 24  # a gram in more pieces than this says little about any
_SEED_SHARE = 0.15  # of a piece's grams, which must line up before it is aligned
_MAX_GAP = 64  # grams line up if no more than this was inserted or deleted between them
_SEPARATOR = bytes(_MAX_GAP)  # between documents, so that two copies never line up as one

# A hit is packed into one integer, so that one sort orders the hits. From the high bits down, it holds the
# piece, where the piece would start in the stream, and the gram's offset in the piece.
_OFFSET_BITS = 11
_START_BITS = 32
_PIECE_SHIFT = _START_BITS + _OFFSET_BITS
_PIECE_LENGTH = 1 << _OFFSET_BITS


class Leak(NamedTuple):
    text: int
    document: int  # its index in the batch
    share: float  # of the text, that the document holds


class RequiredAnswer(NamedTuple):
    """What must follow a text for it to count."""

    text: bytes
    max_distance: int


class LeakIndex:
    def __init__(
        self, texts: Sequence[bytes], threshold: float, answers: Sequence[RequiredAnswer | None] = ()
    ) -> None:
        """`texts` come from `letters.bare`. A leak holds at least the share `threshold` of one."""
        self._answers = answers or [None] * len(texts)
        self._threshold = threshold
        self._lengths = [len(text) for text in texts]
        self._pieces: list[bytes] = []
        self._text_of_piece: list[int] = []
        for index, text in enumerate(texts):
            if len(text) >= (MIN_QUESTION_LENGTH if self._answers[index] else MIN_LENGTH):
                for piece in _split_evenly(text):
                    self._pieces.append(piece)
                    self._text_of_piece.append(index)

        # An inverted index: each distinct gram has a run of postings, and a posting is a piece and an offset.
        grams, self._posting_pieces, self._posting_offsets = _postings(self._pieces)
        self._grams, self._first_postings, self._posting_counts = np.unique(
            grams, return_index=True, return_counts=True
        )
        grams_per_piece = np.bincount(self._posting_pieces, minlength=len(self._pieces))
        self._min_hits = np.ceil(_SEED_SHARE * threshold * grams_per_piece)

        # A filter on the high bits, with about 32 slots for each gram, rules out most of a document's grams.
        filter_bits = max(16, min(30, len(self._grams).bit_length() + 5))
        self._filter_shift = np.uint64(64 - filter_bits)
        self._filter = np.zeros(1 << filter_bits, bool)
        self._filter[self._grams >> self._filter_shift] = True

    def search(self, documents: Sequence[str]) -> list[Leak]:
        bare_documents = letters.all_bare(documents)
        ends = np.cumsum([len(document) + len(_SEPARATOR) for document in bare_documents])
        starts = [0, *ends.tolist()]
        matched: dict[tuple[int, int], dict[int, int]] = {}  # by text and document, each piece's bytes found
        for piece_id, document_id, stream_start in self._seeds(_SEPARATOR.join(bare_documents), ends):
            piece = self._pieces[piece_id]
            text_id = self._text_of_piece[piece_id]
            start = stream_start - starts[document_id]
            window = _window(bare_documents[document_id], start, piece, self._answers[text_id])
            if window is None:
                continue
            piece_matches = matched.setdefault((text_id, document_id), {})
            best = piece_matches.get(piece_id, 0)
            if best < len(piece):
                piece_matches[piece_id] = max(best, _matched_bytes(piece, window))

        leaks = []
        for (text_id, document_id), piece_matches in matched.items():
            length = self._lengths[text_id]
            share = sum(piece_matches.values()) / length
            if share >= self._threshold and (length >= _SHORT_LENGTH or share >= _SHORT_THRESHOLD):
                leaks.append(Leak(text_id, document_id, share))
        return leaks

    def _seeds(self, stream: bytes, document_ends: Array) -> Iterator[tuple[int, int, int]]:
        """Yield a piece, a document and the piece's start in the stream, wherever enough grams line up."""
        hits = self._hits(stream)
        if not len(hits):
            return
        # Consecutive hits line up if they have the same piece and nearly the same start.
        diagonals = hits >> _OFFSET_BITS
        group_starts = np.flatnonzero(np.diff(diagonals, prepend=-_MAX_GAP - 1) > _MAX_GAP)
        group_sizes = np.diff(group_starts, append=len(hits))
        is_seed = group_sizes >= self._min_hits[hits[group_starts] >> _PIECE_SHIFT]
        middle_hits = hits[group_starts[is_seed] + group_sizes[is_seed] // 2]

        pieces = middle_hits >> _PIECE_SHIFT
        starts = (middle_hits >> _OFFSET_BITS) % (1 << _START_BITS) - _PIECE_LENGTH
        offsets = middle_hits % (1 << _OFFSET_BITS)
        documents = np.searchsorted(document_ends, starts + offsets, "right")
        yield from zip(pieces.tolist(), documents.tolist(), starts.tolist(), strict=True)

    def _hits(self, stream: bytes) -> Array:
        """Return a packed hit for each posting of each gram of the stream, sorted."""
        if not len(self._grams):
            return np.zeros(0, np.int64)
        grams = _gram_hashes(stream)
        positions = np.flatnonzero(self._filter.take((grams >> self._filter_shift).view(np.int64)))
        positions = positions[np.argsort(grams[positions])]  # the binary search is far faster in order
        gram_ids = np.minimum(np.searchsorted(self._grams, grams[positions]), len(self._grams) - 1)
        is_indexed = self._grams[gram_ids] == grams[positions]
        gram_ids = gram_ids[is_indexed]

        counts = self._posting_counts[gram_ids]
        postings = concatenated_ranges(self._first_postings[gram_ids], counts)
        pieces = self._posting_pieces[postings].astype(np.int64)
        offsets = self._posting_offsets[postings]
        # A piece may start before the stream does, so its length is added to keep this above 0.
        starts = np.repeat(positions[is_indexed], counts) - offsets + _PIECE_LENGTH
        hits: Array = np.sort(pieces << _PIECE_SHIFT | starts << _OFFSET_BITS | offsets)
        return hits


def _postings(pieces: list[bytes]) -> tuple[Array, Array, Array]:
    """Return the grams to index, sorted, with the piece and the offset of each."""
    sizes = np.array([len(piece) for piece in pieces], np.int64)
    grams = _gram_hashes(b"".join(pieces))
    piece_ids = np.repeat(np.arange(len(pieces)), sizes)[: len(grams)]
    offsets = np.arange(len(grams)) - start_offsets(sizes)[piece_ids]
    order = np.flatnonzero(offsets <= sizes[piece_ids] - _GRAM_LENGTH)  # those that lie within one piece
    order = order[np.argsort(grams[order], kind="stable")]
    # Each piece keeps its rare grams, or its rarest if all of its text is in many others too.
    _, counts = np.unique(grams[order], return_counts=True)
    uses = np.repeat(counts, counts)
    fewest_uses = np.full(len(pieces), len(grams))
    np.minimum.at(fewest_uses, piece_ids[order], uses)
    order = order[uses <= np.maximum(_MAX_GRAM_USES, fewest_uses[piece_ids[order]])]
    return grams[order], piece_ids[order].astype(np.int32), offsets[order].astype(np.int32)


def _window(document: bytes, start: int, piece: bytes, answer: RequiredAnswer | None) -> bytes | None:
    """Return the part of the document to align the piece with, or None if its answer does not follow."""
    slack = 4 + len(piece) // 8  # room for insertions
    if answer:
        end = max(0, start + len(piece))
        # A question that was changed a little ends a little earlier or later.
        ends_as_expected = document.endswith(piece[-4:], 0, end)
        earliest = end if ends_as_expected else max(0, end - slack)
        if document.find(answer.text, earliest, end + answer.max_distance + len(answer.text)) < 0:
            return None
    else:
        # Where a document repeats some of the piece nearby, the seed may lie beside the whole copy.
        exact_start = document.find(piece, max(0, start - _PIECE_LENGTH), start + 2 * _PIECE_LENGTH)
        if exact_start >= 0:
            start = exact_start
    return document[max(0, start - slack) : max(0, start + len(piece) + slack)]


def _matched_bytes(piece: bytes, window: bytes) -> int:
    """Return how many bytes of the piece are in the window in order, counting whole characters."""
    if piece in window:
        return len(piece)
    text = piece.decode(errors="ignore")
    blocks = LCSseq.editops(text, window.decode(errors="ignore")).as_matching_blocks()
    lengths = (len(text[block.a : block.a + block.size].encode()) for block in blocks)
    return sum(length for length in lengths if length >= _MIN_RUN)


def _split_evenly(text: bytes) -> list[bytes]:
    count = ceil(len(text) / _PIECE_LENGTH)
    return [text[len(text) * index // count : len(text) * (index + 1) // count] for index in range(count)]


def _gram_hashes(stream: bytes) -> Array:
    """Hash the gram at each byte, from two overlapping 8-byte words that are read in place."""
    count = max(0, len(stream) - _GRAM_LENGTH + 1)
    if not count:
        return np.zeros(0, np.uint64)
    heads = np.ndarray(count, np.uint64, stream, offset=0, strides=(1,))
    tails = np.ndarray(count, np.uint64, stream, offset=_GRAM_LENGTH - 8, strides=(1,))
    hashes: Array = heads * np.uint64(0x9E3779B97F4A7C15)
    hashes ^= tails
    hashes *= np.uint64(0xC2B2AE3D27D4EB4F)
    return hashes
