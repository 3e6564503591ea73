"""Counts the n-grams that predictions share with their references, for many pairs at once."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import chain, count
from operator import add, or_
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Postfix, Prefix

from ...arrays import Array

Tokens = Sequence[str]  # a string stands for its characters
Integers = NDArray[np.int64]

_FEW_TOKENS = 250  # below this, numpy's cost per call is more than the counting
_FIRST_TOKEN_ID = 2  # 0 ends a prediction and 1 ends a reference, so that no match crosses an end
_KEY_BITS = 63  # of an int64, without its sign


def matches(pairs: Sequence[Sequence[Tokens]], orders: int) -> Array:
    """Return each pair's clipped matches by order: an n-gram matches as often as any one reference has it."""
    trimmed_pairs, trimmed_counts = zip(*[_trim(texts, orders - 1) for texts in pairs], strict=True)
    texts = list(chain.from_iterable(trimmed_pairs))
    if sum(map(len, texts)) < _FEW_TOKENS:
        rows = [
            [trimmed + matched for matched in _count_with_sets(pair, orders)]
            for pair, trimmed in zip(trimmed_pairs, trimmed_counts, strict=True)
        ]
        return np.array(rows, float)
    counts = _count_by_sorting(texts, np.array(list(map(len, trimmed_pairs))), orders)
    return np.asarray(counts + np.array(trimmed_counts, np.float64)[:, None])


def _trim(texts: Sequence[Tokens], margin: int) -> tuple[Sequence[Tokens], int]:
    """Cut off the start and the end that two texts share, and return the rest and the number of tokens cut.

    If `margin` shared tokens stay on each side, every token that is cut is one match of every order.
    """
    if len(texts) != 2:
        return texts, 0
    prediction, reference = texts
    start = max(0, Prefix.similarity(prediction, reference) - margin)
    prediction, reference = prediction[start:], reference[start:]
    end = max(0, Postfix.similarity(prediction, reference) - margin)
    return (prediction[: len(prediction) - end], reference[: len(reference) - end]), start + end


def _count_with_sets(texts: Sequence[Tokens], orders: int) -> list[int]:
    """Count one pair's matches in plain Python."""
    counts = [0] * orders
    ngrams = list[Any](texts)  # for each text
    for order in range(orders):
        if order:  # extend each n-gram by the next token
            for index, text in enumerate(texts):
                if type(text) is str:
                    ngrams[index] = list(map(add, ngrams[index], text[order:], strict=False))
                else:
                    ngrams[index] = list(zip(ngrams[index], text[order:], strict=False))
        distinct = set(ngrams[0])
        shared = distinct.intersection(chain(*ngrams[1:]))
        if not shared:
            break
        if len(distinct) == len(ngrams[0]):  # the prediction repeats none, so nothing needs clipping
            counts[order] = len(shared)
        else:
            predicted = Counter(ngrams[0])
            allowed = reduce(or_, [Counter(reference) for reference in ngrams[1:]])
            clipped = map(
                min, map(predicted.__getitem__, shared), map(allowed.__getitem__, shared), strict=True
            )
            counts[order] = sum(clipped)
    return counts


def _count_by_sorting(texts: list[Tokens], texts_per_pair: Integers, orders: int) -> Array:
    """Count the matches of many pairs with numpy.

    Each token's position gets an integer key. From its high bits down, that holds the pair's index, the next
    few token ids, and the side: 0 in the prediction, and 1 or more in the references. Sorting the keys brings
    a pair's equal n-grams together, for every order that fits in a key.
    """
    lengths = np.array(list(map(len, texts))) + 1  # with the token that ends each text
    first_texts = np.cumsum(texts_per_pair) - texts_per_pair
    side_of_text = np.arange(len(texts)) - np.repeat(first_texts, texts_per_pair)
    tokens = np.concatenate([_token_ids(texts), np.zeros(orders, np.int64)])
    tokens[np.cumsum(lengths) - 1] = side_of_text > 0
    sides = np.repeat(side_of_text, lengths)
    pair_lengths = np.add.reduceat(lengths, first_texts)
    pair_starts = np.cumsum(pair_lengths) - pair_lengths
    token_bits = int(tokens.max()).bit_length()
    side_bits = int(texts_per_pair.max() - 1).bit_length()

    ngrams = np.repeat(np.arange(len(texts_per_pair)), pair_lengths)  # so far, only the pair's index
    counts: list[Integers] = []  # for each order
    while len(counts) < orders:
        if counts:  # the keys were full, so number the n-grams afresh to free some bits
            ngrams = np.unique(ngrams, return_inverse=True)[1]
        free_bits = _KEY_BITS - side_bits - int(ngrams.max()).bit_length()
        new_orders = min(orders - len(counts), free_bits // token_bits)
        for offset in range(len(counts), len(counts) + new_orders):
            ngrams <<= token_bits
            ngrams |= tokens[offset : offset + len(ngrams)]
        keys = np.sort(ngrams << side_bits | sides)
        sorted_sides = keys & ((1 << side_bits) - 1)
        changed_bits = np.full(len(keys) + 1, np.iinfo(np.int64).max)  # between neighbouring keys
        np.bitwise_xor(keys[1:], keys[:-1], out=changed_bits[1:-1])
        running_totals = np.zeros((texts_per_pair.max(), len(changed_bits)), np.int32)  # of each side's keys
        for side, totals in enumerate(running_totals):
            np.cumsum(sorted_sides == side, out=totals[1:])
        for ignored_tokens in reversed(range(new_orders)):
            ngram_starts = np.flatnonzero(changed_bits >= 1 << (side_bits + token_bits * ignored_tokens))
            predicted, *expected = (np.diff(totals.take(ngram_starts)) for totals in running_totals)
            clipped = np.minimum(predicted, reduce(np.maximum, expected))
            counts.append(np.add.reduceat(clipped, ngram_starts.searchsorted(pair_starts)))
    return np.array(counts, float).T


def _token_ids(texts: list[Tokens]) -> Integers:
    """Return small ids for the tokens of all texts, with a spare position after each text."""
    if isinstance(texts[0], str):
        joined = "\0".join([*map(str, texts), ""])
        code_points = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4")
        id_of_code_point = np.cumsum(np.bincount(code_points) > 0) + _FIRST_TOKEN_ID - 1
        return np.asarray(id_of_code_point.take(code_points))
    ids: defaultdict[str, int] = defaultdict(count(_FIRST_TOKEN_ID).__next__)
    tokens = chain.from_iterable(chain.from_iterable((text, ("",)) for text in texts))
    return np.fromiter(map(ids.__getitem__, tokens), np.int64)
