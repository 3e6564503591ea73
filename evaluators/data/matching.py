"""Which texts to compare, from their MinHash bands, and which of two copies goes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .likeness import Likeness
from .words import mixed

_NEIGHBOURS = 2  # earlier texts of its bucket that a text is compared with, besides the first
_TEMPLATE = 5  # this many different questions that are all alike fill in a template


class Copies(NamedTuple):
    """For each text, the earlier one that it copies and that is no copy, or -1, and how alike the two are."""

    original: Array
    similarity: Array
    is_exact: Array  # it repeats an earlier text, which is its original unless that is a near copy


class Bands:
    """Yields each band's keys. Examples share a key only if they agree where their outlines say they must."""

    def __init__(self, batches: list[Array], outlines: Array, texts: Array) -> None:
        self._batches = batches
        self._fixed, questions, self._replies = outlines.T
        examples = texts[self._fixed[texts] != 0]
        self._has_examples = len(examples) > 0
        if self._has_examples:
            # In a template, the little that differs is the question, so all of the question must agree.
            is_templated = np.zeros(len(questions), bool)
            for keys in self:
                is_templated[examples] |= _is_crowded(keys[examples], questions[examples])
            asked = np.where(np.isin(questions, questions[is_templated]), questions, 0)
            self._fixed, self._replies = self._fixed + asked, self._replies + asked

    def __iter__(self) -> Iterator[Array]:
        for band in range(len(self._batches[0])):
            keys = np.concatenate([batch[band] for batch in self._batches])
            yield keys + self._fixed if self._has_examples else keys
        if self._has_examples:
            yield np.where(self._replies == 0, keys, self._replies)


def _is_crowded(keys: Array, contents: Array) -> Array:
    """Return whether each one's bucket holds as many different contents as a template does."""
    ordered = np.sort(keys)
    full = ordered[_TEMPLATE - 1 :][ordered[_TEMPLATE - 1 :] == ordered[: 1 - _TEMPLATE]]
    places = np.flatnonzero(np.isin(keys, full))
    _, distinct = np.unique(keys[places] ^ contents[places], return_index=True)
    buckets, counts = np.unique(keys[places[distinct]], return_counts=True)
    return np.isin(keys, buckets[counts >= _TEMPLATE])


def match(bands: Bands, open_to: Array, likeness: Likeness, copies: Copies) -> None:
    """A text is compared with a few of each bucket, and only until it has a match, so time stays linear."""
    count, tried = len(copies.original), np.zeros(0, np.int64)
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
        similarity = likeness.of_copies(copy, original)
        found = np.flatnonzero(similarity)[::-1]  # so that the earliest is written last
        copies.original[copy[found]], copies.similarity[copy[found]] = original[found], similarity[found]


def unchain(bands: Bands, open_to: Array, likeness: Likeness, copies: Copies) -> None:
    """A text whose match is itself a copy goes only if it also copies a text that stays."""
    chained = np.flatnonzero((copies.original >= 0) & (copies.original[copies.original] >= 0))
    roots = copies.original[chained]
    while (is_copy := copies.original[roots] >= 0).any():
        roots[is_copy] = copies.original[roots[is_copy]]
    copies.similarity[chained] = similarity = likeness.of_copies(chained, roots)
    copies.original[chained] = np.where(similarity > 0, roots, -1)
    if not len(undecided := chained[similarity == 0]):
        return
    # Whether one of the others stays depends on those before it, so they take turns.
    texts = open_to[copies.original[open_to] < 0]
    is_near = np.zeros(len(texts), bool)
    for keys in bands:
        is_near |= np.isin(keys[texts], keys[undecided])
    texts = texts[is_near]
    buckets = [
        np.unique(keys[texts], return_inverse=True)[1] + at * len(texts) for at, keys in enumerate(bands)
    ]
    staying = np.full((len(buckets) * len(texts), 1 + _NEIGHBOURS), -1)  # each bucket's first, and its latest
    for text, own, is_undecided in zip(texts, np.transpose(buckets), np.isin(texts, undecided), strict=True):
        members = staying[own]
        if is_undecided:
            others = np.unique(members[members >= 0])
            similarity = likeness.of_copies(np.full(len(others), text), others)
            if similarity.any():
                copies.original[text], copies.similarity[text] = others[similarity.argmax()], similarity.max()
                continue
        members[members[:, 0] < 0, 0] = text
        members[:, 1:-1], members[:, -1] = members[:, 2:], text
        staying[own] = members


def find_crowd(bands: Bands, copies: Copies, parts: Array) -> Array:
    """Return the plain near copies and their originals that are alike in crowds."""
    near = np.flatnonzero((copies.original >= 0) & (parts == 1))
    texts = np.union1d(near, copies.original[near])
    is_crowded = np.zeros(len(texts), bool)
    for keys in bands if len(texts) else ():
        is_crowded |= _is_crowded(keys[texts], mixed(texts.astype(np.uint64)))
    crowd: Array = texts[is_crowded]
    return crowd
