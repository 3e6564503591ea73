"""How alike two texts are: the true Jaccard similarity of their shingles, part by part."""

import numpy as np

from ..arrays import Array

_SHINGLES_AT_ONCE = 1 << 20
_SHORT = 100  # shingles; below this, the same words with other symbols or numbers say another thing


class Likeness:
    """Takes the arrays of a `Sketch`."""

    def __init__(self, shingles: Array, sizes: Array, hashes: Array, parts: Array, threshold: float) -> None:
        self._shingles, self._sizes, self._starts = shingles, sizes, np.cumsum(sizes) - sizes
        self._hashes, self._parts, self._first_parts = hashes, parts, np.cumsum(parts) - parts
        self.totals = np.add.reduceat(sizes, self._first_parts)  # each text's shingles
        self._threshold = threshold

    def of_copies(self, left: Array, right: Array) -> Array:
        """Return each pair's similarity, or 0 unless it and each of its turns reach the threshold."""
        similarity = np.zeros(len(left))
        fewer, more = np.sort([self.totals[left], self.totals[right]], axis=0)
        is_possible = (fewer >= self._threshold * more) & (self._parts[left] == self._parts[right])
        if not is_possible.any():
            return similarity
        left, right = left[is_possible], right[is_possible]
        counts = self._parts[left]
        firsts = np.cumsum(counts) - counts
        left, right = _ranges(self._first_parts[left], counts), _ranges(self._first_parts[right], counts)
        shared = self._shared(left, right)
        either = self._sizes[left] + self._sizes[right] - shared
        is_alike = (shared / np.maximum(either, 1) >= self._threshold) | (either == 0)
        same_words, same_symbols = (self._hashes[left] == self._hashes[right]).T
        is_alike &= ~same_words | same_symbols | (either >= _SHORT)
        is_alike[firsts[counts > 1]] = True  # an example's setting counts only towards the whole
        whole = np.add.reduceat(shared, firsts) / np.add.reduceat(either, firsts)
        is_copy = np.logical_and.reduceat(is_alike, firsts) & (whole >= self._threshold)
        similarity[is_possible] = np.where(is_copy, whole, 0)
        return similarity

    def _shared(self, left: Array, right: Array) -> Array:
        totals = self._sizes[left] + self._sizes[right]
        shared = np.zeros(len(left))
        cuts = np.flatnonzero(np.diff(np.cumsum(totals) // _SHINGLES_AT_ONCE)) + 1
        for pairs in np.split(np.arange(len(left)), cuts):
            both = np.concatenate([self._tagged(left[pairs]), self._tagged(right[pairs])])
            both.sort(kind="stable")  # two sorted runs, which this merges
            shared[pairs] = np.bincount(both[1:][both[1:] == both[:-1]] >> 32, minlength=len(pairs))
        return shared

    def _tagged(self, parts: Array) -> Array:
        sizes = self._sizes[parts]
        shingles = self._shingles[_ranges(self._starts[parts], sizes)]
        tagged: Array = np.repeat(np.arange(len(parts)) << 32, sizes) | shingles
        return tagged


def _ranges(starts: Array, lengths: Array) -> Array:
    """Return the numbers of all these ranges, one range after another."""
    numbers: Array = np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    return numbers
