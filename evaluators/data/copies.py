"""Exact and near copies. MinHash proposes pairs, and their true Jaccard similarity decides."""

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
from .boilerplate import own_texts
from .likeness import Likeness
from .matching import Bands, Copies, find_crowd, match, unchain
from .shingles import Banding, sketch

__all__ = ["Copies", "find_copies"]

_PASSAGES_AT_ONCE = 1024


def find_copies(
    batches: Iterable[Sequence[str]], threshold: float, mapper: Mapper = map, has_boilerplate: bool = True
) -> Copies:
    """Texts, shingles and bands wait on disk, so memory holds a few numbers for each text."""
    banding = Banding.suiting(threshold)
    with (
        TemporaryFile() as text_file,
        TemporaryFile() as shingle_file,
        TemporaryFile() as key_file,
        TemporaryFile() as outline_file,
    ):
        exact, held, spool = bytearray(), [], _Spool(text_file)
        for found in mapper(partial(sketch, banding), map(spool.keep, batches)):
            exact += found.exact
            held.append((found.sizes, found.hashes, found.parts))
            shingle_file.write(found.shingles.data)
            key_file.write(found.keys.data)
            outline_file.write(found.outlines.data)
        sizes, hashes, parts = map(np.concatenate, zip(*held, strict=True))
        _, firsts, kinds = np.unique(np.frombuffer(exact, "V16"), return_index=True, return_inverse=True)
        firsts = firsts[kinds]
        copies = Copies(np.full(len(parts), -1), np.zeros(len(parts)), firsts != np.arange(len(parts)))
        if sizes.any():
            likeness = Likeness(_mapped(shingle_file, np.uint32), sizes, hashes, parts, threshold)
            texts = np.flatnonzero(~copies.is_exact & (likeness.totals > 0))
            keys = np.split(_mapped(key_file, np.uint64), banding.bands * np.array(spool.ends()[:-1], int))
            outlines = _mapped(outline_file, np.uint64).reshape(len(parts), -1)
            bands = Bands([batch.reshape(banding.bands, -1) for batch in keys], outlines, texts)
            match(bands, texts, likeness, copies)
            unchain(bands, texts, likeness, copies)
            if has_boilerplate and len(crowd := find_crowd(bands, copies, parts)):
                _spare_own_texts(copies, crowd, spool, likeness, threshold)
    # An exact copy of a near copy names the text that stays.
    repeats, firsts = np.flatnonzero(copies.is_exact), firsts[copies.is_exact]
    stays = copies.original[firsts] < 0
    copies.original[repeats] = np.where(stays, firsts, copies.original[firsts])
    copies.similarity[repeats] = np.where(stays, 1, copies.similarity[firsts])
    return copies


class _Spool:
    """The plain texts, to be read again."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._counts = file, list[int]()

    def keep(self, batch: Sequence[str]) -> Sequence[str]:
        marshal.dump(marshal.dumps(["" if isinstance(text, Example) else text for text in batch]), self._file)
        self._counts.append(len(batch))
        return batch

    def ends(self) -> list[int]:
        """Of the batches, in texts."""
        return list(accumulate(self._counts))

    def read(self, texts: Array) -> Iterator[list[str]]:
        self._file.seek(0)
        for start, end in pairwise([0, *self.ends()]):
            content = marshal.load(self._file)
            if len(wanted := texts[slice(*np.searchsorted(texts, [start, end]))]):
                batch = marshal.loads(content)
                yield [batch[text - start] for text in wanted]


def _spare_own_texts(
    copies: Copies, crowd: Array, spool: _Spool, likeness: Likeness, threshold: float
) -> None:
    """Of texts that share boilerplate, one with a passage of its own goes only if that is a copy too."""
    passages = list(own_texts(partial(spool.read, crowd)))
    if not len(texts := crowd[list(map(bool, passages))]):
        return
    batches = batched(filter(None, passages), _PASSAGES_AT_ONCE, strict=False)
    alike = find_copies(batches, threshold, has_boilerplate=False).original
    was_copy = copies.original[texts] >= 0  # the others stay, since texts may have gone for them
    copies.original[texts], copies.similarity[texts] = -1, 0
    copy, original = texts[was_copy & (alike >= 0)], texts[alike[was_copy & (alike >= 0)]]
    copies.similarity[copy] = similarity = likeness.of_copies(copy, original)
    copies.original[copy] = np.where(similarity > 0, original, -1)


def _mapped(file: IO[bytes], kind: type) -> Array:
    file.flush()
    return np.asarray(np.memmap(file, kind, "r"))
