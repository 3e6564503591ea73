"""Hashes of the words and three-word runs of a whole batch of texts at once."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from . import letters

PRIME = np.uint64(0x9E3779B97F4A7C15)


def mixed(values: Array) -> Array:
    for shift in (31, 29):
        values = (values ^ (values >> np.uint64(shift))) * PRIME
    return values


class Words:
    """The words of some texts, one text after another. A symbol is a word."""

    def __init__(self, texts: Sequence[str]) -> None:
        plain = [letters.folded(text) for text in texts]
        self.text = " ".join(plain) + " "
        points = letters.codes(" " + self.text)
        kinds = letters.kinds(points)
        signs = np.flatnonzero(kinds == letters.SIGN)
        before, after = kinds[signs - 1], kinds[signs + 1]
        is_symbol = (after == letters.SYMBOL) | ((after == letters.LETTER) & (before < letters.LETTER))
        kinds[signs] = np.where(is_symbol, letters.SYMBOL, letters.GAP)
        is_joined = (kinds[1:] == letters.LETTER) & (kinds[:-1] == letters.LETTER)
        self.starts = np.flatnonzero((kinds[1:] != letters.GAP) & ~is_joined)  # in `text`
        # A word's hash is the sum of a hash of each character with the one before it, so that order counts.
        parts = points[1:] * np.uint32(0x9E3779B1) + points[:-1] * is_joined * np.uint32(0x85EBCA77)
        parts ^= parts >> np.uint32(15)
        parts *= np.uint32(0xC2B2AE3D)
        parts ^= parts >> np.uint32(13)
        parts *= kinds[1:] != letters.GAP
        self._words = np.add.reduceat(parts, self.starts, dtype=np.uint32).astype(np.uint64)
        initials = points[1:].take(self.starts)
        is_number = (initials >= ord("0")) & (initials <= ord("9"))
        self._symbols = np.flatnonzero((kinds[1:].take(self.starts) == letters.SYMBOL) | is_number)
        counts = np.diff(np.searchsorted(self.starts, np.cumsum([0, *(len(text) + 1 for text in plain)])))
        self.owners = np.repeat(np.arange(len(texts), dtype=np.uint64), counts)
        self._has_words, self._firsts = counts > 0, (np.cumsum(counts) - counts)[counts > 0]

    def runs(self) -> Array:
        """Return a hash of 32 bits for each word with the next two of its text."""
        runs = self._words.copy()
        for ahead in (1, 2):
            runs *= PRIME
            runs[:-ahead] += self._words[ahead:] * (self.owners[ahead:] == self.owners[:-ahead])
        hashes: Array = mixed(runs) >> np.uint64(32)
        return hashes

    def shingles(self) -> tuple[Array, Array]:
        """Return each shingle's text, and the shingles."""
        is_whole = np.zeros(len(self.owners), bool)
        is_whole[:-2] = self.owners[2:] == self.owners[:-2]
        is_whole[self._firsts] = True  # a text of one or two words is one shingle
        both = np.sort((self.owners << np.uint64(32) | self.runs())[is_whole])
        both = both[np.append(True, both[1:] != both[:-1])[: len(both)]]
        return (both >> np.uint64(32)).astype(np.int64), both.astype(np.uint32)

    def hashes(self) -> Array:
        """Return for each text a hash of its other words, and one of its symbols and numbers in order."""
        hashes = np.zeros((len(self._has_words), 2), np.uint32)
        owners, symbols = self.owners[self._symbols], self._words[self._symbols]
        hashes[self._has_words, 0] = np.add.reduceat(self._words, self._firsts)
        np.subtract.at(hashes[:, 0], owners, symbols.astype(np.uint32))
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
        np.add.at(hashes[:, 1], owners, mixed(symbols + ranks.astype(np.uint64)).astype(np.uint32))
        return hashes
