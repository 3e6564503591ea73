"""Each text's set of three-word runs, and its MinHash bands, for a whole batch of texts at once."""

import hashlib
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from ...schemas.examples import SETTING_ROLES, Example, turns_of
from ..arrays import Array
from .outlines import Outline, outline
from .words import PRIME, Words, mixed

_MISS = 0.004  # the chance that a pair exactly at the threshold shares no band
_MOST_HASHES = 160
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
    """A plain text is one part. An example's first part is its setting, and each other turn is one more."""

    exact: bytes  # 16 for each text
    outlines: Array  # by text and field of `Outline`; zeros for a plain text
    parts: Array  # how many each text has
    sizes: Array  # how many shingles each part has
    hashes: Array  # by part: one of its words, and one of its symbols and numbers
    shingles: Array  # each part's, sorted, one part after another
    keys: Array  # by band and text


def sketch(banding: Banding, texts: Sequence[str]) -> Sketch:
    parts: list[str] = []
    exact, counts = [], np.ones(len(texts), np.int32)
    outlines = np.zeros((len(texts), len(Outline._fields)), np.uint64)
    for at, text in enumerate(texts):
        if turns := turns_of(text):
            setting = "\n".join(said for role, said in turns if role in SETTING_ROLES)
            own = [said for role, said in turns if role not in SETTING_ROLES]
            parts += [setting, *own]
            counts[at], outlines[at] = 1 + len(own), np.frombuffer(b"".join(outline(turns)), np.uint64)
        else:
            parts.append(text)
        content = "\0".join(chain.from_iterable(text.turns)) if isinstance(text, Example) else text
        exact.append(hashlib.sha256(content.encode(errors="replace")).digest()[:16])
    words = Words(parts)
    owners, shingles = words.shingles()
    sizes = np.bincount(owners, minlength=len(parts))
    totals = np.add.reduceat(sizes, np.cumsum(counts) - counts)
    keys = np.zeros((banding.bands, len(texts)), np.uint64)
    keys[:, totals > 0] = _band_keys(banding, shingles, totals[totals > 0])
    return Sketch(b"".join(exact), outlines, counts, sizes, words.hashes(), shingles, keys)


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
        keys = (keys + band_row) * PRIME
    return keys
