"""CodeBLEU (Ren et al. 2020): n-grams, n-grams with weighted keywords, syntax subtrees and data flow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....arrays import Array
from .. import bleu
from ..measure import Texts
from ..words import Splitter
from .analysis import analyse
from .languages import LANGUAGES

PARTS = ("codebleu_ngram", "codebleu_weighted", "codebleu_syntax", "codebleu_dataflow")
_KEYWORD_BONUS = 4  # a keyword counts five times


@dataclass(frozen=True)
class CodeBleu:
    language: str
    splitter: Splitter
    weights: tuple[float, ...]

    def statistics(self, pairs: Sequence[Texts]) -> Array:
        """BLEU's columns, then matches and totals of keywords, of subtrees and of data flow."""
        split = list(map(self.splitter.split, pairs))
        own = [
            (*self._keywords(tokens), *self._structure(texts))
            for tokens, texts in zip(split, pairs, strict=True)
        ]
        return np.concatenate([bleu.counts(split), np.array(own, float)], axis=1)

    def scores(self, sums: Array) -> dict[str, Array]:
        plain, keywords, subtrees, flows = np.split(sums, bleu.COLUMNS + np.array([0, 2, 4]), axis=1)
        weighted, length = plain.copy(), plain[:, bleu.TOTALS.start]
        extra = _KEYWORD_BONUS * keywords
        weighted[:, 0] = length * (plain[:, 0] + extra[:, 0]) / np.maximum(length + extra[:, 1], 1)
        with np.errstate(invalid="ignore"):
            shares = [counts[:, 0] / counts[:, 1] for counts in (subtrees, flows)]
            parts = np.stack([bleu.bleu(plain, True), bleu.bleu(weighted, True), *shares])
            weights = np.array(self.weights)[:, None] * ~np.isnan(parts)
            whole = np.nansum(weights * parts, axis=0) / weights.sum(0)
        return dict(zip(("codebleu", *PARTS), (whole, *parts), strict=True))

    def pair_values(self, statistics: Array) -> dict[str, list[Any]]:
        return {
            name: np.where(np.isnan(v), np.array(None), v).tolist()
            for name, v in self.scores(statistics).items()
        }

    def _keywords(self, tokens: Sequence[list[str]]) -> tuple[int, int]:
        is_keyword = LANGUAGES[self.language].keywords.__contains__
        own, *others = [list(filter(is_keyword, each)) for each in tokens]
        return sum(
            [min(own.count(word), max([each.count(word) for each in others])) for word in set(own)]
        ), len(own)

    def _structure(self, texts: Texts) -> tuple[int, ...]:
        """Against the one reference that the prediction's structure is most like."""
        own, *others = (analyse(text, self.language) for text in texts)
        found = [(_overlap(own.subtrees, o.subtrees), _overlap(own.data_flow, o.data_flow)) for o in others]
        subtrees, flows = max(found, key=_likeness)
        return *subtrees, *flows


def _overlap(own: Counter[Any], other: Counter[Any]) -> tuple[int, int]:
    """Return how much of the other this has, and the other's size."""
    size = other.total()
    return size if own is other else sum(
        [min(own[key], other[key]) for key in own.keys() & other.keys()]
    ), size


def _likeness(counts: tuple[tuple[int, int], ...]) -> float:
    shares = [found / total for found, total in counts if total]
    return sum(shares) / max(len(shares), 1)
