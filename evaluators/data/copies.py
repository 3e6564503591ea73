"""Finds exact and near copies. MinHash proposes pairs, and their true Jaccard similarity decides."""

import marshal
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, batched, pairwise
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from ...schemas.examples import Example
from ...schemas.workers import Mapper
from ..arrays import Array
from .boilerplate import unique_passages
from .jaccard import Jaccard
from .matching import BandKeys, Copies, find_boilerplate_candidates, match, resolve_chains
from .minhash import CONTENT_HASH_BYTES, Banding, sketch_batch

__all__ = ["Copies", "find_copies"]

_PASSAGES_PER_BATCH = 1024


def find_copies(
    batches: Iterable[Sequence[str]], threshold: float, mapper: Mapper = map, check_boilerplate: bool = True
) -> Copies:
    """Texts, shingles and band keys go to temporary files, so memory holds a few numbers for each text."""
    banding = Banding.for_threshold(threshold)
    with (
        TemporaryFile() as text_file,
        TemporaryFile() as shingle_file,
        TemporaryFile() as key_file,
        TemporaryFile() as outline_file,
    ):
        spool = _TextSpool(text_file)
        content_hashes = bytearray()
        batch_arrays = []
        for sketch in mapper(partial(sketch_batch, banding), map(spool.save, batches)):
            content_hashes += sketch.content_hashes
            batch_arrays.append((sketch.part_sizes, sketch.part_hashes, sketch.part_counts))
            shingle_file.write(sketch.shingles.data)
            key_file.write(sketch.band_keys.data)
            outline_file.write(sketch.outlines.data)
        part_sizes, part_hashes, part_counts = map(np.concatenate, zip(*batch_arrays, strict=True))

        count = len(part_counts)
        first_occurrences = _first_occurrences(content_hashes)
        copies = Copies(np.full(count, -1), np.zeros(count), is_exact=first_occurrences != np.arange(count))
        if part_sizes.any():
            jaccard = Jaccard(
                _memmap(shingle_file, np.uint32), part_sizes, part_hashes, part_counts, threshold
            )
            texts = np.flatnonzero(~copies.is_exact & (jaccard.text_sizes > 0))
            key_cuts = banding.bands * np.array(spool.batch_ends()[:-1], int)
            key_batches = np.split(_memmap(key_file, np.uint64), key_cuts)
            outlines = _memmap(outline_file, np.uint64).reshape(count, -1)
            bands = BandKeys([keys.reshape(banding.bands, -1) for keys in key_batches], outlines, texts)
            match(bands, texts, jaccard, copies)
            resolve_chains(bands, texts, jaccard, copies)
            if check_boilerplate:
                candidates = find_boilerplate_candidates(bands, copies, part_counts)
                _recheck_without_boilerplate(copies, candidates, spool, jaccard, threshold)
    _link_exact_copies(copies, first_occurrences)
    return copies


class _TextSpool:
    """Saves the plain texts as they pass, so that some can be read again."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._batch_sizes: list[int] = []

    def save(self, batch: Sequence[str]) -> Sequence[str]:
        plain_texts = ["" if isinstance(text, Example) else text for text in batch]
        marshal.dump(marshal.dumps(plain_texts), self._file)  # twice, so that a batch can be skipped unparsed
        self._batch_sizes.append(len(batch))
        return batch

    def batch_ends(self) -> list[int]:
        """Return the number of texts up to the end of each batch."""
        return list(accumulate(self._batch_sizes))

    def read(self, texts: Array) -> Iterator[list[str]]:
        """Yield the texts with these sorted indices, in batches."""
        self._file.seek(0)
        for start, end in pairwise([0, *self.batch_ends()]):
            content = marshal.load(self._file)
            first, last = np.searchsorted(texts, [start, end])
            if first < last:
                batch = marshal.loads(content)
                yield [batch[text - start] for text in texts[first:last]]


def _first_occurrences(content_hashes: bytearray) -> Array:
    """Return, for each text, the index of the first one with the same content."""
    hashes = np.frombuffer(content_hashes, f"V{CONTENT_HASH_BYTES}")
    _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    first_occurrences: Array = first_indices[inverse]
    return first_occurrences


def _link_exact_copies(copies: Copies, first_occurrences: Array) -> None:
    """An exact copy names its first occurrence or, if that is a near copy, the text that stays."""
    repeats = np.flatnonzero(copies.is_exact)
    firsts = first_occurrences[repeats]
    first_stays = copies.original[firsts] < 0
    copies.original[repeats] = np.where(first_stays, firsts, copies.original[firsts])
    copies.similarity[repeats] = np.where(first_stays, 1, copies.similarity[firsts])


def _recheck_without_boilerplate(
    copies: Copies, candidates: Array, spool: _TextSpool, jaccard: Jaccard, threshold: float
) -> None:
    """A text with a passage besides its boilerplate remains a copy only if that passage is one too."""
    if not len(candidates):
        return
    passages = list(unique_passages(partial(spool.read, candidates)))
    texts = candidates[list(map(bool, passages))]
    if not len(texts):
        return
    batches = batched(filter(None, passages), _PASSAGES_PER_BATCH, strict=False)
    passage_originals = find_copies(batches, threshold, check_boilerplate=False).original
    # A text that was no copy stays, since it may be the original of others.
    is_still_copy = (copies.original[texts] >= 0) & (passage_originals >= 0)
    copies.original[texts] = -1
    copies.similarity[texts] = 0
    confirmed = texts[is_still_copy]
    originals = texts[passage_originals[is_still_copy]]
    similarity = jaccard.if_copies(confirmed, originals)
    copies.similarity[confirmed] = similarity
    copies.original[confirmed] = np.where(similarity > 0, originals, -1)


def _memmap(file: IO[bytes], dtype: type) -> Array:
    file.flush()
    return np.asarray(np.memmap(file, dtype, "r"))
