"""Locality-sensitive hashing: which texts to compare, and which of two copies goes.

Texts with the same key in a band are in one bucket. Of two copies, the earlier one stays.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .jaccard import Jaccard
from .words import mix_bits

_NEIGHBOURS = 2  # a text is compared with the first of its bucket, and with this many just before it
_TEMPLATE_SIZE = 5  # this many different texts in one bucket are taken to fill in a template


class Copies(NamedTuple):
    """Arrays with an element for each text."""

    original: Array  # the earlier text that it copies, which is no copy itself, or -1
    similarity: Array  # to that text
    is_exact: Array  # it repeats an earlier text, which is its original unless that is a near copy


class BandKeys:
    """Yields every text's key, band by band. Examples share a key only if their outlines agree too."""

    def __init__(self, batches: list[Array], outlines: Array, texts: Array) -> None:
        self._batches = batches
        self._verbatim, questions, self._replies = outlines.T
        examples = texts[self._verbatim[texts] != 0]
        self._has_examples = len(examples) > 0
        if self._has_examples:
            # In a template, the little that differs is the question, so all of the question must agree.
            is_templated = np.zeros(len(questions), bool)
            for keys in self:
                is_templated[examples] |= _is_in_template_bucket(keys[examples], questions[examples])
            templated_questions = np.where(np.isin(questions, questions[is_templated]), questions, 0)
            self._verbatim = self._verbatim + templated_questions
            self._replies = self._replies + templated_questions

    def __iter__(self) -> Iterator[Array]:
        for band in range(len(self._batches[0])):
            keys = np.concatenate([batch[band] for batch in self._batches])
            yield keys + self._verbatim if self._has_examples else keys
        if self._has_examples:
            # One more band, in which examples with the same replies meet. Plain texts repeat their last key.
            yield np.where(self._replies == 0, keys, self._replies)


def match(bands: BandKeys, texts: Array, jaccard: Jaccard, copies: Copies) -> None:
    """Fill in `copies` for these texts. Each meets a few of its bucket, until it matches: time is linear."""
    count = len(copies.original)
    recently_tried = np.zeros(0, np.int64)  # a pair is coded as `later * count + earlier`
    for keys in bands:
        members = _in_shared_buckets(texts, keys)
        if not len(members):
            continue
        member_keys = keys[members]
        positions = np.arange(len(members))
        starts_bucket = np.append(True, member_keys[1:] != member_keys[:-1])
        bucket_starts = np.maximum.accumulate(np.where(starts_bucket, positions, 0))
        unmatched = np.flatnonzero(~starts_bucket & (copies.original[members] < 0))
        partners = [bucket_starts[unmatched]]
        partners += [np.maximum(partners[0], unmatched - back) for back in range(1, _NEIGHBOURS + 1)]
        pairs = np.concatenate([members[unmatched] * count + members[partner] for partner in partners])
        pairs = np.setdiff1d(pairs, recently_tried)
        recently_tried = np.append(recently_tried, pairs)[-2 * count :]

        later, earlier = np.divmod(pairs, count)
        similarity = jaccard.if_copies(later, earlier)
        matches = np.flatnonzero(similarity)[::-1]  # reversed, so that the earliest original is written last
        copies.original[later[matches]] = earlier[matches]
        copies.similarity[later[matches]] = similarity[matches]


def resolve_chains(bands: BandKeys, texts: Array, jaccard: Jaccard, copies: Copies) -> None:
    """A text whose match is itself a copy goes only if it also copies a text that stays."""
    chained = np.flatnonzero((copies.original >= 0) & (copies.original[copies.original] >= 0))
    roots = copies.original[chained]
    while (is_copy := copies.original[roots] >= 0).any():
        roots[is_copy] = copies.original[roots[is_copy]]
    similarity = jaccard.if_copies(chained, roots)
    copies.similarity[chained] = similarity
    copies.original[chained] = np.where(similarity > 0, roots, -1)
    undecided = chained[similarity == 0]
    if len(undecided):
        _match_in_order(undecided, bands, texts[copies.original[texts] < 0], jaccard, copies)


def find_boilerplate_candidates(bands: BandKeys, copies: Copies, part_counts: Array) -> Array:
    """Return the plain near copies, and their originals, that share a bucket with many others of them."""
    near_copies = np.flatnonzero((copies.original >= 0) & (part_counts == 1))
    texts: Array = np.union1d(near_copies, copies.original[near_copies])
    if not len(texts):
        return texts
    distinct_contents = mix_bits(texts.astype(np.uint64))
    is_candidate = np.zeros(len(texts), bool)
    for keys in bands:
        is_candidate |= _is_in_template_bucket(keys[texts], distinct_contents)
    return texts[is_candidate]


def _in_shared_buckets(texts: Array, keys: Array) -> Array:
    """Return the texts that are not alone in their bucket, sorted by key and then by index."""
    texts = texts[np.argsort(keys[texts])]
    same_as_next = np.diff(keys[texts]) == 0
    texts = texts[np.append(same_as_next, False) | np.append(False, same_as_next)]
    if not len(texts):
        return texts
    return texts[np.lexsort((texts, keys[texts]))]  # a slower sort, but most texts are gone by now


def _match_in_order(
    undecided: Array, bands: BandKeys, unmatched: Array, jaccard: Jaccard, copies: Copies
) -> None:
    """Match the undecided texts one by one, since whether one stays depends on those before it."""
    shares_a_bucket = np.zeros(len(unmatched), bool)
    for keys in bands:
        shares_a_bucket |= np.isin(keys[unmatched], keys[undecided])
    texts = unmatched[shares_a_bucket]
    # Number the buckets of all bands together.
    buckets = [
        np.unique(keys[texts], return_inverse=True)[1] + band * len(texts) for band, keys in enumerate(bands)
    ]
    # For each bucket: its first text that stays, and then its latest ones. -1 marks an empty slot.
    staying = np.full((len(buckets) * len(texts), 1 + _NEIGHBOURS), -1)
    for text, text_buckets, is_undecided in zip(
        texts, np.transpose(buckets), np.isin(texts, undecided), strict=True
    ):
        slots = staying[text_buckets]
        if is_undecided:
            candidates = np.unique(slots[slots >= 0])
            similarity = jaccard.if_copies(np.full(len(candidates), text), candidates)
            if similarity.any():
                copies.original[text] = candidates[similarity.argmax()]
                copies.similarity[text] = similarity.max()
                continue
        slots[slots[:, 0] < 0, 0] = text
        slots[:, 1:-1] = slots[:, 2:]
        slots[:, -1] = text
        staying[text_buckets] = slots


def _is_in_template_bucket(keys: Array, contents: Array) -> Array:
    """Return whether each text's bucket holds `_TEMPLATE_SIZE` different contents or more."""
    sorted_keys = np.sort(keys)
    gap = _TEMPLATE_SIZE - 1
    large_buckets = sorted_keys[gap:][sorted_keys[gap:] == sorted_keys[:-gap]]
    members = np.flatnonzero(np.isin(keys, large_buckets))
    _, distinct = np.unique(keys[members] ^ contents[members], return_index=True)
    buckets, counts = np.unique(keys[members[distinct]], return_counts=True)
    return np.isin(keys, buckets[counts >= _TEMPLATE_SIZE])
