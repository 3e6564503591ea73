"""The true Jaccard similarity of two texts' shingles, part by part."""

import numpy as np

from ..arrays import Array
from .ranges import concatenated_ranges, start_offsets

_SHINGLES_AT_ONCE = 1 << 20  # bounds the memory
_SHORT_PART = 100  # shingles; below this, the same words with other symbols or numbers say another thing


class Jaccard:
    """Takes the arrays of a `Sketch`, for a whole corpus."""

    def __init__(
        self, shingles: Array, part_sizes: Array, part_hashes: Array, part_counts: Array, threshold: float
    ) -> None:
        self._shingles = shingles
        self._part_sizes = part_sizes
        self._part_starts = start_offsets(part_sizes)
        self._part_hashes = part_hashes
        self._part_counts = part_counts
        self._first_parts = start_offsets(part_counts)
        self._threshold = threshold
        self.text_sizes = np.add.reduceat(part_sizes, self._first_parts)  # in shingles

    def if_copies(self, left: Array, right: Array) -> Array:
        """Return each pair's similarity, or 0 unless the whole and each of its turns reach the threshold."""
        threshold = self._threshold
        similarity = np.zeros(len(left))
        smaller, larger = np.sort([self.text_sizes[left], self.text_sizes[right]], axis=0)
        is_possible = (smaller >= threshold * larger) & (self._part_counts[left] == self._part_counts[right])
        if not is_possible.any():
            return similarity

        part_counts = self._part_counts[left[is_possible]]
        left_parts = concatenated_ranges(self._first_parts[left[is_possible]], part_counts)
        right_parts = concatenated_ranges(self._first_parts[right[is_possible]], part_counts)
        intersection = self._intersection_sizes(left_parts, right_parts)
        union = self._part_sizes[left_parts] + self._part_sizes[right_parts] - intersection
        parts_match = (intersection / np.maximum(union, 1) >= threshold) | (union == 0)
        same_words, same_symbols = (self._part_hashes[left_parts] == self._part_hashes[right_parts]).T
        parts_match &= ~(same_words & ~same_symbols & (union < _SHORT_PART))
        pair_starts = start_offsets(part_counts)
        parts_match[pair_starts[part_counts > 1]] = True  # a system prompt counts only towards the whole

        whole = np.add.reduceat(intersection, pair_starts) / np.add.reduceat(union, pair_starts)
        is_copy = np.logical_and.reduceat(parts_match, pair_starts) & (whole >= threshold)
        similarity[is_possible] = np.where(is_copy, whole, 0)
        return similarity

    def _intersection_sizes(self, left_parts: Array, right_parts: Array) -> Array:
        pair_sizes = self._part_sizes[left_parts] + self._part_sizes[right_parts]
        intersection = np.zeros(len(left_parts))
        cuts = np.flatnonzero(np.diff(np.cumsum(pair_sizes) // _SHINGLES_AT_ONCE)) + 1
        for pairs in np.split(np.arange(len(left_parts)), cuts):
            both = np.concatenate([self._tagged(left_parts[pairs]), self._tagged(right_parts[pairs])])
            both.sort(kind="stable")  # two sorted runs, which this merges in linear time
            shared = both[1:][both[1:] == both[:-1]]
            intersection[pairs] = np.bincount(shared >> 32, minlength=len(pairs))
        return intersection

    def _tagged(self, parts: Array) -> Array:
        """Return the parts' shingles, each with its part's position in `parts` in the upper 32 bits."""
        sizes = self._part_sizes[parts]
        shingles = self._shingles[concatenated_ranges(self._part_starts[parts], sizes)]
        tagged: Array = np.repeat(np.arange(len(parts)) << 32, sizes) | shingles
        return tagged
