"""Hashes of the words and the runs of three words in a whole batch of texts at once."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from . import letters
from .ranges import start_offsets

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which spreads bits well


def mix_bits(values: Array) -> Array:
    for shift in (31, 29):
        values = (values ^ (values >> np.uint64(shift))) * MULTIPLIER
    return values


class Translator:
    """The words of some texts, one text after another. A symbol counts as a word."""

    def __init__(self, texts: Sequence[str]) -> None:
        folded = [letters.folded(text) for text in texts]
        self.text = " ".join(folded) + " "
        # With a leading space, every character has one before it.
        padded_points = letters.code_points(" " + self.text)
        padded_kinds = letters.kinds(padded_points)
        _resolve_signs(padded_kinds)
        points = padded_points[1:]
        kinds = padded_kinds[1:]
        continues_word = (kinds == letters.LETTER) & (padded_kinds[:-1] == letters.LETTER)
        is_in_word = kinds != letters.GAP
        self.starts = np.flatnonzero(is_in_word & ~continues_word)  # of each word in `text`

        # A word's hash is the sum of a hash of each character with the one before it, so that order counts.
        character_hashes = _hash_pairs(points, padded_points[:-1] * continues_word)
        character_hashes *= is_in_word
        self._hashes = np.add.reduceat(character_hashes, self.starts, dtype=np.uint32).astype(np.uint64)

        initials = points.take(self.starts)
        is_number = (initials >= ord("0")) & (initials <= ord("9"))
        self._symbols = np.flatnonzero((kinds.take(self.starts) == letters.SYMBOL) | is_number)

        text_starts = np.cumsum([0, *(len(text) + 1 for text in folded)])
        word_counts = np.diff(np.searchsorted(self.starts, text_starts))
        self.text_ids = np.repeat(np.arange(len(texts), dtype=np.uint64), word_counts)  # of each word
        self._has_words = word_counts > 0
        self._first_words = start_offsets(word_counts)[self._has_words]

    def trigrams(self) -> Array:
        """Return a 32-bit hash of each word with the next two of its text."""
        trigrams = self._hashes.copy()
        for ahead in (1, 2):
            is_same_text = self.text_ids[ahead:] == self.text_ids[:-ahead]
            trigrams *= MULTIPLIER
            trigrams[:-ahead] += self._hashes[ahead:] * is_same_text
        hashes: Array = mix_bits(trigrams) >> np.uint64(32)
        return hashes

    def shingles(self) -> tuple[Array, Array]:
        """Return each text's distinct trigrams, sorted, as an array of text ids and one of hashes."""
        is_complete = np.zeros(len(self.text_ids), bool)
        is_complete[:-2] = self.text_ids[2:] == self.text_ids[:-2]
        is_complete[self._first_words] = True  # a text of one or two words is one shingle
        tagged = np.sort((self.text_ids << np.uint64(32) | self.trigrams())[is_complete])
        is_new = np.ones(len(tagged), bool)
        is_new[1:] = tagged[1:] != tagged[:-1]
        tagged = tagged[is_new]
        return (tagged >> np.uint64(32)).astype(np.int64), tagged.astype(np.uint32)

    def hashes(self) -> Array:
        """Return two hashes for each text: of its plain words, and of its symbols and numbers in order."""
        hashes = np.zeros((len(self._has_words), 2), np.uint32)
        symbols = self._hashes[self._symbols]
        symbol_texts = self.text_ids[self._symbols]
        hashes[self._has_words, 0] = np.add.reduceat(self._hashes, self._first_words)
        np.subtract.at(hashes[:, 0], symbol_texts, symbols.astype(np.uint32))
        positions = np.arange(len(symbol_texts)) - np.searchsorted(symbol_texts, symbol_texts)
        np.add.at(
            hashes[:, 1], symbol_texts, mix_bits(symbols + positions.astype(np.uint64)).astype(np.uint32)
        )
        return hashes


def _resolve_signs(kinds: Array) -> None:
    """Mark `-` and `!` as symbols before a symbol or at the start of a word, and elsewhere as gaps."""
    signs = np.flatnonzero(kinds == letters.SIGN)
    before = kinds[signs - 1]
    after = kinds[signs + 1]
    is_symbol = (after == letters.SYMBOL) | ((after == letters.LETTER) & (before < letters.LETTER))
    kinds[signs] = np.where(is_symbol, letters.SYMBOL, letters.GAP)


def _hash_pairs(first: Array, second: Array) -> Array:
    """The constants and the shifts are xxHash's."""
    hashes: Array = first * np.uint32(0x9E3779B1) + second * np.uint32(0x85EBCA77)
    hashes ^= hashes >> np.uint32(15)
    hashes *= np.uint32(0xC2B2AE3D)
    hashes ^= hashes >> np.uint32(13)
    return hashes
