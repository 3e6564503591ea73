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
        tokenized = list(map(self.splitter.split, pairs))
        code_columns = [
            (*self._keyword_counts(tokens), *self._structure_counts(texts))
            for tokens, texts in zip(tokenized, pairs, strict=True)
        ]
        return np.concatenate([bleu.counts(tokenized), np.array(code_columns, float)], axis=1)

    def scores(self, sums: Array) -> dict[str, Array]:
        ngrams, keywords, subtrees, flows = np.split(sums, bleu.COLUMNS + np.array([0, 2, 4]), axis=1)
        # Weight the unigram precision, and write it as matches out of the same length.
        length = ngrams[:, bleu.TOTALS.start]
        bonus_matches, bonus_length = _KEYWORD_BONUS * keywords.T
        weighted = ngrams.copy()
        weighted[:, 0] = length * (ngrams[:, 0] + bonus_matches) / np.maximum(length + bonus_length, 1)
        with np.errstate(invalid="ignore"):  # a part that the references lack is NaN, and gets no weight
            parts = np.stack(
                [
                    bleu.bleu(ngrams, effective_order=True),
                    bleu.bleu(weighted, effective_order=True),
                    subtrees[:, 0] / subtrees[:, 1],
                    flows[:, 0] / flows[:, 1],
                ]
            )
            weights = np.where(np.isnan(parts), 0.0, np.array(self.weights)[:, None])
            combined = np.nansum(weights * parts, axis=0) / weights.sum(0)
        return {"codebleu": combined, **dict(zip(PARTS, parts, strict=True))}

    def pair_values(self, statistics: Array) -> dict[str, list[Any]]:
        return {
            name: np.where(np.isnan(scores), np.array(None), scores).tolist()
            for name, scores in self.scores(statistics).items()
        }

    def _keyword_counts(self, tokens: Sequence[list[str]]) -> tuple[int, int]:
        """Return how many of the prediction's keywords match, and how many it has."""
        is_keyword = LANGUAGES[self.language].keywords.__contains__
        predicted, *references = [list(filter(is_keyword, text)) for text in tokens]
        matched = 0
        for keyword in set(predicted):
            allowed = max([reference.count(keyword) for reference in references])
            matched += min(predicted.count(keyword), allowed)
        return matched, len(predicted)

    def _structure_counts(self, texts: Texts) -> tuple[int, ...]:
        """Return matches and totals of subtrees and of data flow, against the most similar reference."""
        prediction, *references = (analyse(text, self.language) for text in texts)
        overlaps = [
            (
                _overlap(prediction.subtrees, reference.subtrees),
                _overlap(prediction.data_flow, reference.data_flow),
            )
            for reference in references
        ]
        subtrees, flows = max(overlaps, key=_mean_recall)
        return *subtrees, *flows


def _overlap(predicted: Counter[Any], expected: Counter[Any]) -> tuple[int, int]:
    """Return how many of the expected elements are predicted, and how many are expected."""
    total = expected.total()
    if predicted is expected:  # equal programs share one cached analysis
        return total, total
    matched = sum([min(predicted[key], expected[key]) for key in predicted.keys() & expected.keys()])
    return matched, total


def _mean_recall(overlaps: tuple[tuple[int, int], ...]) -> float:
    recalls = [matched / total for matched, total in overlaps if total]
    return sum(recalls) / max(len(recalls), 1)
