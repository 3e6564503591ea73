"""Exact and near copies. MinHash proposes pairs, and their true Jaccard similarity decides."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from ...schemas.workers import Mapper
from ..arrays import Array
from .shingles import Banding, sketch

_SHINGLES_AT_ONCE = 1 << 20
_NEIGHBOURS = 2  # earlier texts of its bucket that a text is compared with, besides the first


class Copies(NamedTuple):
    """For each text, the earlier one that it copies, or -1, and how alike the two are."""

    original: Array
    similarity: Array
    is_exact: Array


def find_copies(batches: Iterable[Sequence[str]], threshold: float, mapper: Mapper = map) -> Copies:
    """Shingles and bands wait on disk, so memory holds a few numbers for each text."""
    banding = Banding.suiting(threshold)
    with TemporaryFile() as shingle_file, TemporaryFile() as key_file:
        exact, counts = bytearray(), []
        for found in mapper(partial(sketch, banding), batches):
            exact += found.exact
            counts.append(found.sizes)
            shingle_file.write(found.shingles.data)
            key_file.write(found.keys.tobytes())
        sizes = np.concatenate(counts)
        _, firsts, kinds = np.unique(np.frombuffer(exact, "V16"), return_index=True, return_inverse=True)
        is_exact = firsts[kinds] != np.arange(len(sizes))
        copies = Copies(np.where(is_exact, firsts[kinds], -1), is_exact.astype(float), is_exact)
        if len(open_to := np.flatnonzero(~is_exact & (sizes > 0))) > 1:
            bands = _bands(_mapped(key_file, np.uint64), banding.bands, list(map(len, counts)))
            _match(bands, open_to, _Sets(_mapped(shingle_file, np.uint32), sizes), threshold, copies)
    return copies


class _Sets:
    def __init__(self, shingles: Array, sizes: Array) -> None:
        self._shingles, self.sizes, self._starts = shingles, sizes, np.cumsum(sizes) - sizes

    def jaccard(self, left: Array, right: Array) -> Array:
        totals = self.sizes[left] + self.sizes[right]
        shared = np.zeros(len(left))
        cuts = np.flatnonzero(np.diff(np.cumsum(totals) // _SHINGLES_AT_ONCE)) + 1
        for some in np.split(np.arange(len(left)), cuts) if len(left) else ():
            both = np.concatenate([self._tagged(left[some]), self._tagged(right[some])])
            both.sort(kind="stable")  # two sorted runs, which this merges
            shared[some] = np.bincount(both[1:][both[1:] == both[:-1]] >> 32, minlength=len(some))
        return np.asarray(shared / (totals - shared))

    def _tagged(self, texts: Array) -> Array:
        sizes = self.sizes[texts]
        places = np.repeat(self._starts[texts] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        tagged: Array = np.repeat(np.arange(len(texts)) << 32, sizes) | self._shingles[places]
        return tagged


def _match(bands: Iterator[Array], open_to: Array, sets: _Sets, threshold: float, copies: Copies) -> None:
    """A text is compared with a few of each bucket, and only until it has a match, so time stays linear."""
    count, tried = len(sets.sizes), np.zeros(0, np.int64)
    for keys in bands:
        texts = open_to[np.argsort(keys[open_to])]
        is_same = np.diff(keys[texts]) == 0
        texts = texts[np.append(is_same, False) | np.append(False, is_same)]  # most are alone in their bucket
        if not len(texts):
            continue
        texts = texts[np.lexsort((texts, keys[texts]))]
        keys = keys[texts]
        places = np.arange(len(texts))
        heads = np.maximum.accumulate(np.where(np.append(True, keys[1:] != keys[:-1]), places, 0))
        at = np.flatnonzero((heads < places) & (copies.original[texts] < 0))
        earlier = [heads[at], *(np.maximum(heads[at], at - back) for back in range(1, _NEIGHBOURS + 1))]
        pairs = np.setdiff1d(np.concatenate([texts[at] * count + texts[each] for each in earlier]), tried)
        tried = np.append(tried, pairs)[-2 * count :]
        copy, original = np.divmod(pairs, count)
        fewer, more = np.sort([sets.sizes[copy], sets.sizes[original]], axis=0)
        copy, original = copy[fewer >= threshold * more], original[fewer >= threshold * more]
        similarity = sets.jaccard(copy, original)
        found = np.flatnonzero(similarity >= threshold)[::-1]  # so that the earliest is written last
        copies.original[copy[found]], copies.similarity[copy[found]] = original[found], similarity[found]
    # Where a copy's original is itself a copy, name the text that stays, if that is as alike as required.
    chained = np.flatnonzero(
        (copies.original >= 0) & (copies.original[copies.original] >= 0) & ~copies.is_exact
    )
    roots = copies.original[chained]
    while (is_copy := copies.original[roots] >= 0).any():
        roots[is_copy] = copies.original[roots[is_copy]]
    similarity = sets.jaccard(chained, roots)
    near = similarity >= threshold
    copies.original[chained[near]], copies.similarity[chained[near]] = roots[near], similarity[near]


def _mapped(file: IO[bytes], kind: type) -> Array:
    file.flush()
    return np.asarray(np.memmap(file, kind, "r"))


def _bands(keys: Array, bands: int, batch_sizes: list[int]) -> Iterator[Array]:
    batches = [part.reshape(bands, -1) for part in np.split(keys, bands * np.cumsum(batch_sizes)[:-1])]
    return (np.concatenate([batch[band] for batch in batches]) for band in range(bands))
