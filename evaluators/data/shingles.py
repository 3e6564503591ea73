"""Each text's set of three-word runs, and its MinHash bands, for a whole batch of texts at once."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from . import letters

_MISS = 0.004  # the chance that a pair exactly at the threshold shares no band
_MOST_HASHES = 160
_PRIME = np.uint64(0x9E3779B97F4A7C15)
_AT_ONCE = 1 << 16  # shingles, so that they stay in the processor's cache over all the hashes


class Banding(NamedTuple):
    bands: int
    rows: int

    @classmethod
    def suiting(cls, threshold: float) -> Banding:
        """Take the longest bands, and so the fewest false candidates, that still find a pair."""
        options = (
            cls(int(np.ceil(np.log(_MISS) / np.log1p(-(min(threshold, 0.99) ** rows)))), rows)
            for rows in range(16, 0, -1)
        )
        return next((own for own in options if own.bands * own.rows <= _MOST_HASHES), cls(_MOST_HASHES, 1))


class Sketch(NamedTuple):
    exact: bytes  # 16 for each text
    sizes: Array  # how many shingles each text has
    shingles: Array  # each text's, sorted, one text after another
    keys: Array  # by band and text


def sketch(banding: Banding, texts: Sequence[str]) -> Sketch:
    owners, shingles = _shingles(texts)
    sizes = np.bincount(owners, minlength=len(texts))
    exact = b"".join(hashlib.sha256(text.encode(errors="replace")).digest()[:16] for text in texts)
    keys = np.zeros((banding.bands, len(texts)), np.uint64)
    keys[:, sizes > 0] = _band_keys(banding, shingles, sizes[sizes > 0])
    return Sketch(exact, sizes, shingles, keys)


def mixed(values: Array) -> Array:
    for shift in (31, 29):
        values = (values ^ (values >> np.uint64(shift))) * _PRIME
    return values


def _shingles(texts: Sequence[str]) -> tuple[Array, Array]:
    plain = [letters.folded(text) for text in texts]
    points = letters.codes(" " + " ".join(plain) + " ")
    kinds = letters.kinds(points)
    is_joined = (kinds[1:] == letters.LETTER) & (kinds[:-1] == letters.LETTER)
    starts = np.flatnonzero((kinds[1:] != letters.GAP) & ~is_joined)
    if not len(starts):
        return np.zeros(0, np.int64), np.zeros(0, np.uint32)
    # A word's hash is the sum of a hash of each character with the one before it, so that order counts.
    parts = points[1:] * np.uint32(0x9E3779B1) + points[:-1] * is_joined * np.uint32(0x85EBCA77)
    parts ^= parts >> np.uint32(15)
    parts *= np.uint32(0xC2B2AE3D)
    parts ^= parts >> np.uint32(13)
    parts *= kinds[1:] != letters.GAP
    words = np.add.reduceat(parts, starts, dtype=np.uint32).astype(np.uint64)
    counts = np.diff(np.searchsorted(starts, np.cumsum([0, *(len(text) + 1 for text in plain)])))
    owners = np.repeat(np.arange(len(texts), dtype=np.uint64), counts)
    runs, is_whole = words.copy(), np.zeros(len(words), bool)
    for ahead in (1, 2):
        runs *= _PRIME
        runs[:-ahead] += words[ahead:] * (owners[ahead:] == owners[:-ahead])
    is_whole[:-2] = owners[2:] == owners[:-2]
    is_whole[(np.cumsum(counts) - counts)[counts > 0]] = True  # a text of one or two words is one shingle
    both = np.sort((owners << np.uint64(32) | mixed(runs) >> np.uint64(32))[is_whole])
    both = both[np.append(True, both[1:] != both[:-1])]
    return (both >> np.uint64(32)).astype(np.int64), both.astype(np.uint32)


def _band_keys(banding: Banding, shingles: Array, sizes: Array) -> Array:
    """The shingles are hashes already, so one odd factor is permutation enough."""
    factors = (mixed(np.arange(1, 1 + banding.bands * banding.rows, dtype=np.uint64)) >> np.uint64(32)) | 1
    starts = np.cumsum(sizes) - sizes
    least = np.empty((len(factors), len(sizes)), np.uint32)
    cuts = [*np.flatnonzero(np.diff(starts // _AT_ONCE, prepend=-1)), len(sizes)]
    for first, end in pairwise(cuts):
        some, own = (
            shingles[starts[first] : starts[end - 1] + sizes[end - 1]],
            starts[first:end] - starts[first],
        )
        hashed = np.empty_like(some)
        for row, factor in zip(least, factors.astype(np.uint32), strict=True):
            np.minimum.reduceat(np.multiply(some, factor, out=hashed), own, out=row[first:end])
    keys = np.zeros((banding.bands, len(sizes)), np.uint64)
    for band_row in least.reshape(banding.rows, banding.bands, len(sizes)):
        keys = (keys + band_row) * _PRIME
    return keys
