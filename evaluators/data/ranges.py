"""Index arithmetic for runs of different lengths that lie one after another in a flat array."""

import numpy as np

from ..arrays import Array


def start_offsets(lengths: Array) -> Array:
    offsets: Array = np.cumsum(lengths) - lengths
    return offsets


def concatenated_ranges(starts: Array, lengths: Array) -> Array:
    """Return `range(start, start + length)` for each pair, one after another."""
    indices: Array = np.repeat(starts - start_offsets(lengths), lengths) + np.arange(lengths.sum())
    return indices
