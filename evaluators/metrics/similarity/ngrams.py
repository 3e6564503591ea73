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
_ENDS = 2  # the numbers that end a prediction and a reference, so that no match crosses an end


def matches(pairs: Sequence[Sequence[Tokens]], orders: int) -> Array:
    """Return each pair's matches by order. An n-gram matches as often as any one reference has it."""
    trimmed, same = zip(*[_trimmed(texts, orders - 1) for texts in pairs], strict=True)
    texts = list(chain.from_iterable(trimmed))
    if sum(map(len, texts)) < _FEW_TOKENS:
        return np.array(
            [[cut + n for n in _counted(own, orders)] for own, cut in zip(trimmed, same, strict=True)], float
        )
    matches = _sorted(texts, np.array(list(map(len, trimmed))), orders)
    return np.asarray(matches + np.array(same, np.float64)[:, None])


def _trimmed(texts: Sequence[Tokens], margin: int) -> tuple[Sequence[Tokens], int]:
    """Each token of a common start or end, but for a margin, is one match of every order."""
    if len(texts) != 2:
        return texts, 0
    own, other = texts
    start = max(0, Prefix.similarity(own, other) - margin)
    own, other = own[start:], other[start:]
    end = max(0, Postfix.similarity(own, other) - margin)
    return (own[: len(own) - end], other[: len(other) - end]), start + end


def _counted(texts: Sequence[Tokens], orders: int) -> list[int]:
    found, grams = [0] * orders, list[Any](texts)
    for order in range(orders):
        if order:
            grams = [
                list(
                    map(add, own, text[order:], strict=False)
                    if type(text) is str
                    else zip(own, text[order:], strict=False)
                )
                for own, text in zip(grams, texts, strict=True)
            ]
        distinct = set(grams[0])
        if not (shared := distinct.intersection(chain(*grams[1:]))):
            break
        found[order] = len(shared)
        if len(distinct) < len(grams[0]):
            own, allowed = Counter(grams[0]), reduce(or_, [Counter(other) for other in grams[1:]])
            found[order] = sum(
                map(min, map(own.__getitem__, shared), map(allowed.__getitem__, shared), strict=True)
            )
    return found


def _sorted(texts: list[Tokens], sizes: Integers, orders: int) -> Array:
    """Pack each position's pair, next tokens and text into a key. One sort then groups several orders."""
    lengths, firsts = np.array(list(map(len, texts))) + 1, np.cumsum(sizes) - sizes
    place_in_pair = np.arange(len(texts)) - np.repeat(firsts, sizes)
    tokens = np.concatenate([_numbered(texts), np.zeros(orders, np.int64)])
    tokens[np.cumsum(lengths) - 1] = place_in_pair > 0
    sides, spans = np.repeat(place_in_pair, lengths), np.add.reduceat(lengths, firsts)
    grams, starts = np.repeat(np.arange(len(sizes)), spans), np.cumsum(spans) - spans
    width, side_width = int(tokens.max()).bit_length(), int(sizes.max() - 1).bit_length()
    found: list[Integers] = []
    while len(found) < orders:
        if found:  # the key was full: go on from the numbers of the n-grams so far
            grams = np.unique(grams, return_inverse=True)[1]
        steps = min(orders - len(found), (63 - side_width - int(grams.max()).bit_length()) // width)
        for at in range(len(found), len(found) + steps):
            grams <<= width
            grams |= tokens[at : at + len(grams)]
        keys = np.sort(grams << side_width | sides)
        owners, changes = keys & ((1 << side_width) - 1), np.full(len(keys) + 1, np.iinfo(np.int64).max)
        np.bitwise_xor(keys[1:], keys[:-1], out=changes[1:-1])
        before = np.zeros((sizes.max(), len(changes)), np.int32)  # keys of each text, up to each place
        for side, row in enumerate(before):
            np.cumsum(owners == side, out=row[1:])
        for step in reversed(range(steps)):
            bounds = np.flatnonzero(changes >= 1 << (side_width + width * step))
            own, *others = (np.diff(row.take(bounds)) for row in before)
            clipped = np.minimum(own, reduce(np.maximum, others))
            found.append(np.add.reduceat(clipped, bounds.searchsorted(starts)))
    return np.array(found, float).T


def _numbered(texts: list[Tokens]) -> Integers:
    """Number the tokens from `_ENDS` on, with a spare place after each text."""
    if isinstance(texts[0], str):
        codes = np.frombuffer("\0".join([*map(str, texts), ""]).encode("utf-32-le", "surrogatepass"), "<u4")
        return np.asarray((np.cumsum(np.bincount(codes) > 0) + _ENDS - 1).take(codes))
    numbers: defaultdict[str, int] = defaultdict(count(_ENDS).__next__)
    spaced = chain.from_iterable(chain.from_iterable((text, ("",)) for text in texts))
    return np.fromiter(map(numbers.__getitem__, spaced), np.int64)
