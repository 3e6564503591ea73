"""Scores a list of pairs with the metrics that a user names, with bootstrap intervals and a paired test."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ....schemas.errors import InputError
from ....schemas.results import Metric
from ....schemas.workers import Mapper
from ...arrays import Array
from . import bootstrap
from .measure import BestReference, Measure, Texts, best_score
from .words import Splitter, detect_tokenizer

TEXT_METRICS = ("bleu", "chrf", "chrf++", "meteor", "meteor_nltk", "rouge_l")
CODE_METRICS = ("codebleu", "ruby")
CODE_LANGUAGES = ("python", "java", "csharp", "javascript", "cpp")
EVEN_WEIGHTS = (0.25,) * 4
MAX_CHARACTERS = 1_000_000  # of a prediction and its references together
MAX_REFERENCES = 1000
_ALIASES = {
    "py": "python",
    "c#": "csharp",
    "c_sharp": "csharp",
    "cs": "csharp",
    "js": "javascript",
    "c++": "cpp",
    "english": "en",
    "chinese": "zh",
    "zh_cn": "zh",
    "rougel": "rouge_l",
    "chrfpp": "chrf++",
}
_TOKENIZER_OF_LANGUAGE = {"en": "13a", "zh": "zh"}
_CHUNK_CHARACTERS = 1 << 15  # small enough for the processor's cache


def canonical_name(name: str) -> str:
    """Return the standard spelling of a metric or a language."""
    name = name.strip().lower().replace("-", "_")
    return _ALIASES.get(name, name)


def check_metrics(names: Sequence[str], language: str | None) -> tuple[list[str], str | None]:
    """Refuse unknown or incompatible names. Return the metrics and the language in standard spelling."""
    names = list(dict.fromkeys(map(canonical_name, names)))
    if language:
        language = canonical_name(language)
    known_metrics = TEXT_METRICS + CODE_METRICS
    for name in names:
        if name not in known_metrics:
            raise InputError(f"There is no metric {name}. Choose from {', '.join(known_metrics)}.")
    if language not in (None, "en", "zh", *CODE_LANGUAGES):
        raise InputError(f"There is no language {language}. Choose from en, zh, {', '.join(CODE_LANGUAGES)}.")
    for name in names:
        if name in CODE_METRICS and language not in CODE_LANGUAGES:
            raise InputError(f"{name} needs --language, one of {', '.join(CODE_LANGUAGES)}")
    return names, language


def choose_tokenizer(metric: str, requested: str, language: str | None, pairs: Sequence[Texts]) -> str:
    if metric.startswith("chrf"):
        return "characters" if metric == "chrf" else "characters and words"
    if requested == "auto" and (metric in CODE_METRICS or language in CODE_LANGUAGES):
        return "code"
    if metric == "rouge_l" and requested in ("auto", "13a", "zh", "unspaced"):
        return "words"
    if requested != "auto":
        return requested
    if language in _TOKENIZER_OF_LANGUAGE:
        return _TOKENIZER_OF_LANGUAGE[language]
    return detect_tokenizer(pairs)


@lru_cache(maxsize=64)
def make_measure(name: str, tokenizer: str, language: str | None, weights: tuple[float, ...]) -> Measure:
    """Each metric imports its own libraries, so that the others start quickly."""
    splitter = Splitter(tokenizer)
    if name == "bleu":
        from .bleu import Bleu

        return Bleu(splitter)
    if name.startswith("chrf"):
        from .chrf import Chrf

        return Chrf(name, word_orders=2 if name == "chrf++" else 0)
    if name == "rouge_l":
        from .rouge import rouge_l

        return BestReference(name, splitter, rouge_l)
    if name.startswith("meteor"):
        from .meteor import meteor, meteor_nltk

        return BestReference(name, splitter, meteor if name == "meteor" else meteor_nltk)
    from .code.codebleu import CodeBleu
    from .code.ruby import Ruby

    return Ruby(str(language), splitter) if name == "ruby" else CodeBleu(str(language), splitter, weights)


def _check_size(texts: Texts, pair_number: int) -> int:
    """Refuse a pair above the limits, and return its number of characters."""
    characters = sum(map(len, texts))
    if characters > MAX_CHARACTERS:
        raise InputError(
            f"Pair {pair_number} has {characters:,} characters, above the limit of {MAX_CHARACTERS:,}"
        )
    if len(texts) - 1 > MAX_REFERENCES:
        raise InputError(f"Pair {pair_number} has more references than the limit of {MAX_REFERENCES}")
    return characters


def _chunks(pairs: Sequence[Texts]) -> Iterator[Sequence[Texts]]:
    start = 0
    size = 0
    for end, texts in enumerate(pairs, 1):
        size += len(texts) + _check_size(texts, pair_number=end)
        if size >= _CHUNK_CHARACTERS or end == len(pairs):
            yield pairs[start:end]
            start = end
            size = 0


def _chunk_statistics(measures: list[Measure], chunk: Sequence[Texts]) -> list[Array]:
    """All metrics take a chunk in turn, so that the code metrics find its analyses cached."""
    return [measure.statistics(chunk) for measure in measures]


def score_pair(texts: Texts, name: str, language: str | None) -> float:
    """Score one prediction, the first of `texts`, against the others."""
    name, language = _check_metric(name, language)
    if len(texts) < 2 or not all(isinstance(text, str) for text in texts):
        raise InputError("Give a prediction and at least one reference, all of them text")
    _check_size(texts, pair_number=1)
    measure = make_measure(name, choose_tokenizer(name, "auto", language, [texts]), language, EVEN_WEIGHTS)
    [score] = measure.pair_values(measure.statistics([texts]))[name]
    return float(score)


@lru_cache(maxsize=64)
def _check_metric(name: str, language: str | None) -> tuple[str, str | None]:
    [name], language = check_metrics([name], language)
    return name, language


class SimilarityScores:
    """Computes each pair's statistics once, and then gives the scores of pairs, of groups or of all."""

    def __init__(
        self,
        pairs: Sequence[Texts],
        names: Sequence[str],
        language: str | None,
        *,
        code_language: str | None = None,  # for the code metrics alone, if `language` is not given
        tokenizer: str = "auto",
        weights: Sequence[float] = EVEN_WEIGHTS,
        mapper: Mapper = map,
    ) -> None:
        names, self._language = check_metrics(names, language or code_language)
        self._weights = tuple(weights)
        self._pair_count = len(pairs)
        text_language = self._language if language else None
        self._tokenizers = {name: choose_tokenizer(name, tokenizer, text_language, pairs) for name in names}
        measures = [
            make_measure(name, self._tokenizers[name], self._language, self._weights) for name in names
        ]
        by_chunk = list(mapper(partial(_chunk_statistics, measures), list(_chunks(pairs))))
        self._statistics = [
            (measure, np.concatenate([chunk[index] for chunk in by_chunk]))
            for index, measure in enumerate(measures)
        ]

    def described(self) -> dict[str, Any]:
        """Return the settings that the scores depend on, for the result."""
        settings: dict[str, Any] = {"language": self._language, "tokenizers": self._tokenizers}
        if "codebleu" in self._tokenizers:
            settings["codebleu_weights"] = list(self._weights)
        return settings

    def notes(self) -> list[str]:
        tokenizers = "; ".join(f"{metric}: {tokenizer}" for metric, tokenizer in self._tokenizers.items())
        return [f"Tokenizers: {tokenizers}."]

    def pair_values(self) -> list[dict[str, Any]]:
        """Return each pair's scores, by metric."""
        columns: dict[str, list[Any]] = {}
        for measure, rows in self._statistics:
            columns |= measure.pair_values(rows)
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

    def metrics(
        self, seed: int, indices: Sequence[int] | None = None, units: Sequence[int] | None = None
    ) -> dict[str, Metric]:
        """Score the pairs at `indices`, or all of them, as a corpus.

        Pairs with the same number in `units`, such as the samples of one problem, are resampled together.
        Each unit weighs the same, however many pairs it has.
        """
        return {
            name: bootstrap.interval(estimate, (0.0, best_score(name)))
            for name, estimate in self._estimates(seed, indices, units).items()
        }

    def differences(
        self, seed: int, system: Sequence[int], baseline: Sequence[int]
    ) -> dict[str, dict[str, float]]:
        """Run a paired bootstrap test. Each system is the indices of its pairs, in one order of items."""
        system_estimates = self._estimates(seed, system, None)
        baseline_estimates = self._estimates(seed, baseline, None)
        differs = np.zeros(len(system), bool)
        for _, rows in self._statistics:
            differs |= (rows[list(system)] != rows[list(baseline)]).any(1)
        return {
            name: bootstrap.paired_test(
                estimate, baseline_estimates[name], best_score(name), int(differs.sum())
            )
            for name, estimate in system_estimates.items()
            if name in baseline_estimates
        }

    def _estimates(
        self, seed: int, indices: Sequence[int] | None, units: Sequence[int] | None
    ) -> dict[str, bootstrap.Estimate]:
        count = self._pair_count if indices is None else len(indices)
        unit_of_pair = np.arange(count) if units is None else np.unique(units, return_inverse=True)[1]
        pairs_in_unit = np.bincount(unit_of_pair)[unit_of_pair]
        is_uneven = pairs_in_unit.min() != pairs_in_unit.max()
        estimates = {}
        for measure, rows in self._statistics:
            selected = rows if indices is None else rows[list(indices)]
            if is_uneven:
                selected = selected * (pairs_in_unit.max() / pairs_in_unit)[:, None]
            sums = bootstrap.resampled_sums(selected, unit_of_pair, seed)
            for name, scores in measure.scores(sums).items():
                if not np.isnan(scores[0]):
                    estimates[name] = bootstrap.Estimate(scores[0], scores[1:])
        return estimates
