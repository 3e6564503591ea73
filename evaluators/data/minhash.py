"""Each text's shingles (runs of three words) and MinHash band keys, for a whole batch at once."""

import hashlib
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ...schemas.examples import SYSTEM_ROLES, Example, turns_of
from ..arrays import Array
from .outlines import Outline, outline
from .ranges import start_offsets
from .words import MULTIPLIER, Translator, mix_bits

CONTENT_HASH_BYTES = 16
_MISS_RATE = 0.004  # the chance that a pair exactly at the threshold shares no band
_MAX_HASHES = 160
_MAX_ROWS = 16
_SHINGLES_AT_ONCE = 1 << 16  # so that they stay in the processor's cache over all the hashes


class Banding(NamedTuple):
    bands: int
    rows: int  # hashes in a band

    @classmethod
    def for_threshold(cls, threshold: float) -> Banding:
        """Take the longest bands, and so the fewest false candidates, that still find a pair."""
        threshold = min(threshold, 0.99)  # 1 would give the logarithm of 0
        for rows in range(_MAX_ROWS, 0, -1):
            bands = int(np.ceil(np.log(_MISS_RATE) / np.log1p(-(threshold**rows))))
            if bands * rows <= _MAX_HASHES:
                return cls(bands, rows)
        return cls(_MAX_HASHES, 1)


class Sketch(NamedTuple):
    """A plain text is one part. An example's first part is its system prompt, and each other turn is one."""

    content_hashes: bytes  # of each text, one after another
    outlines: Array  # by text and field of `Outline`; zeros for a plain text
    part_counts: Array  # by text
    part_sizes: Array  # by part: its number of shingles
    part_hashes: Array  # by part: one of its words, and one of its symbols and numbers
    shingles: Array  # each part's, sorted, one part after another
    band_keys: Array  # by band and text


def sketch_batch(banding: Banding, texts: Sequence[str]) -> Sketch:
    parts: list[str] = []
    content_hashes = []
    part_counts = np.ones(len(texts), np.int32)
    outlines = np.zeros((len(texts), len(Outline._fields)), np.uint64)
    for index, text in enumerate(texts):
        if turns := turns_of(text):
            system_prompt = "\n".join(content for role, content in turns if role in SYSTEM_ROLES)
            other_turns = [content for role, content in turns if role not in SYSTEM_ROLES]
            parts += [system_prompt, *other_turns]
            part_counts[index] = 1 + len(other_turns)
            outlines[index] = np.frombuffer(b"".join(outline(turns)), np.uint64)
        else:
            parts.append(text)
        whole = "\0".join(chain.from_iterable(text.turns)) if isinstance(text, Example) else text
        content_hashes.append(hashlib.sha256(whole.encode(errors="replace")).digest()[:CONTENT_HASH_BYTES])

    words = Translator(parts)
    part_ids, shingles = words.shingles()
    part_sizes = np.bincount(part_ids, minlength=len(parts))
    text_sizes = np.add.reduceat(part_sizes, start_offsets(part_counts))
    band_keys = np.zeros((banding.bands, len(texts)), np.uint64)
    band_keys[:, text_sizes > 0] = _band_keys(banding, shingles, text_sizes[text_sizes > 0])
    return Sketch(
        b"".join(content_hashes), outlines, part_counts, part_sizes, words.hashes(), shingles, band_keys
    )


def _band_keys(banding: Banding, shingles: Array, text_sizes: Array) -> Array:
    signatures = _signatures(banding.bands * banding.rows, shingles, text_sizes)
    keys = np.zeros((banding.bands, len(text_sizes)), np.uint64)
    for row in signatures.reshape(banding.rows, banding.bands, len(text_sizes)):
        keys = (keys + row) * MULTIPLIER
    return keys


def _signatures(hash_count: int, shingles: Array, text_sizes: Array) -> Array:
    """Return the least value of each hash function in each text."""
    # The shingles are hashes already, so multiplying by an odd number permutes them well enough.
    random_bits = mix_bits(np.arange(1, 1 + hash_count, dtype=np.uint64)) >> np.uint64(32)
    factors = (random_bits | 1).astype(np.uint32)
    starts = start_offsets(text_sizes)
    signatures = np.empty((hash_count, len(text_sizes)), np.uint32)
    cuts = [*np.flatnonzero(np.diff(starts // _SHINGLES_AT_ONCE, prepend=-1)), len(text_sizes)]
    for first, end in pairwise(cuts):
        chunk = shingles[starts[first] : starts[end - 1] + text_sizes[end - 1]]
        starts_in_chunk = starts[first:end] - starts[first]
        hashed = np.empty_like(chunk)
        for row, factor in zip(signatures, factors, strict=True):
            np.multiply(chunk, factor, out=hashed)
            np.minimum.reduceat(hashed, starts_in_chunk, out=row[first:end])
    return signatures
