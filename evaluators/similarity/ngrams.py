"""Counts the n-grams that predictions share with their references, for many pairs at once."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray

from .measure import Array

Tokens = Sequence[str]  # a string stands for its characters
Integers = NDArray[np.int64]

# A position, an n-gram's number and a token each take this many bits of one sort key.
_BITS = 21
MOST_TOKENS = 1 << _BITS
_FEW_TOKENS = 160  # below this, numpy's cost per call is more than the counting


def matches(pairs: Sequence[Sequence[Tokens]], orders: int, pooled: bool) -> Array:
    """Return the clipped matches by order: a row for each pair if `pooled`, else one for each reference.

    Pooled, an n-gram may match as often as the reference that has most of it.
    """
    texts = list(chain.from_iterable(pairs))
    if sum(map(len, texts)) < _FEW_TOKENS:
        groups = [(own, some) for own, *others in pairs for some in ([others] if pooled else zip(others))]
        return np.array([_counted(own, some, orders) for own, some in groups], float)
    sizes, lengths = np.array(list(map(len, pairs))), np.array(list(map(len, texts)))
    is_prediction = np.zeros(len(texts), bool)
    is_prediction[np.cumsum(sizes) - sizes] = True
    pair_of_text = np.repeat(np.arange(len(pairs)), sizes)
    tokens, text_of = _numbered(texts), np.repeat(np.arange(len(texts)), lengths)
    room = np.cumsum(lengths)[text_of] - np.arange(len(tokens))  # tokens from each to the end of its text
    places, grams = np.arange(len(tokens)), pair_of_text[text_of]
    found = np.zeros((len(pairs) if pooled else len(texts), orders))
    for order in range(orders):
        fits = room[places] > order
        places, grams = places[fits], grams[fits]
        if not len(places):
            break
        # Equal n-grams of a pair come together, the prediction's first.
        keys = np.sort((grams << _BITS | tokens[places + order]) << _BITS | places)
        places, keys = keys & (MOST_TOKENS - 1), keys >> _BITS
        owners, new_gram = text_of[places], _changes(keys)
        runs = np.flatnonzero(new_gram | _changes(owners))
        counts, owners, leads = np.diff(runs, append=len(keys)), owners[runs], new_gram[runs]
        gram_of_run, firsts = np.cumsum(leads) - 1, np.flatnonzero(leads)
        predicted = is_prediction[owners]
        clipped = np.minimum(counts, (counts * predicted)[firsts][gram_of_run]) * ~predicted
        best = np.maximum.reduceat(clipped, firsts)
        rows, amounts = (pair_of_text[owners[firsts]], best) if pooled else (owners, clipped)
        found[:, order] = np.bincount(rows, amounts, len(found))
        grams = np.repeat(gram_of_run, counts)
        shared = best[grams] > 0  # only these can grow into longer matches
        places, grams = places[shared], grams[shared]
    return found if pooled else found[~is_prediction]


def _changes(values: Integers) -> NDArray[np.bool_]:
    changes = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes


def _numbered(texts: list[Tokens]) -> Integers:
    if isinstance(texts[0], str):
        joined = "".join(map(str, texts)).encode("utf-32-le", "surrogatepass")
        return np.frombuffer(joined, "<u4").astype(np.int64)
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, chain.from_iterable(texts)), np.int64)


def _counted(own: Tokens, others: Sequence[Tokens], orders: int) -> list[int]:
    found = [0] * orders
    for order in range(orders):
        grams, *allowed = (
            list(zip(*[text[at:] for at in range(order + 1)], strict=False)) for text in (own, *others)
        )
        shared = set(grams).intersection(chain.from_iterable(allowed))
        if not shared:
            break
        found[order] = (
            sum([min(grams.count(gram), max([other.count(gram) for other in allowed])) for gram in shared])
            if len(set(grams)) < len(grams)
            else len(shared)
        )
    return found
