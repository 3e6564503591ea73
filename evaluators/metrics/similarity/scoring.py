"""Scores a list of pairs with the metrics that a user names, with bootstrap intervals and a paired test."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ....schemas.errors import InputError
from ....schemas.results import Metric
from ....schemas.workers import Mapper
from ...arrays import Array
from .measure import BestReference, Measure, Texts, best_score
from .words import Splitter, usual_tokenizer

TEXT_METRICS = ("bleu", "chrf", "chrf++", "meteor", "meteor_nltk", "rouge_l")
CODE_METRICS = ("codebleu", "ruby")
CODE_LANGUAGES = ("python", "java", "csharp", "javascript", "cpp")
EVEN_WEIGHTS = (0.25,) * 4
MAX_CHARACTERS, MAX_REFERENCES = 1_000_000, 1000  # of a prediction and its references together
_ALIASES = {
    "py": "python",
    "c#": "csharp",
    "c_sharp": "csharp",
    "cs": "csharp",
    "js": "javascript",
    "c++": "cpp",
}
_ALIASES |= {"english": "en", "chinese": "zh", "zh_cn": "zh", "rougel": "rouge_l", "chrfpp": "chrf++"}
_CHUNK_CHARACTERS = 1 << 15  # small enough for the processor's cache
_DRAWS, _BLOCKS = 1000, 256


def plain_name(name: str) -> str:
    name = name.strip().lower().replace("-", "_")
    return _ALIASES.get(name, name)


def check_metrics(names: Sequence[str], language: str | None) -> tuple[list[str], str | None]:
    """Return both in their usual spelling."""
    names, language = list(dict.fromkeys(map(plain_name, names))), language and plain_name(language)
    if unknown := [name for name in names if name not in TEXT_METRICS + CODE_METRICS]:
        raise InputError(
            f"There is no metric {unknown[0]}. Choose from {', '.join(TEXT_METRICS + CODE_METRICS)}."
        )
    if language not in (None, "en", "zh", *CODE_LANGUAGES):
        raise InputError(f"There is no language {language}. Choose from en, zh, {', '.join(CODE_LANGUAGES)}.")
    if language not in CODE_LANGUAGES and (coded := [name for name in names if name in CODE_METRICS]):
        raise InputError(f"{coded[0]} needs --language, one of {', '.join(CODE_LANGUAGES)}")
    return names, language


def choose_tokenizer(name: str, asked: str, language: str | None, pairs: Sequence[Texts]) -> str:
    if name.startswith("chrf"):
        return "characters" if name == "chrf" else "characters and words"
    if asked == "auto" and (name in CODE_METRICS or language in CODE_LANGUAGES):
        return "code"
    if name == "rouge_l" and asked in ("auto", "13a", "zh", "unspaced"):
        return "words"
    return (
        asked if asked != "auto" else {"en": "13a", "zh": "zh"}.get(language or "") or usual_tokenizer(pairs)
    )


@lru_cache(maxsize=64)
def make_measure(name: str, tokenizer: str, language: str | None, weights: tuple[float, ...]) -> Measure:
    """Each metric imports its own libraries, so that the others start quickly."""
    splitter = Splitter(tokenizer)
    if name == "bleu":
        from .bleu import Bleu

        return Bleu(splitter)
    if name.startswith("chrf"):
        from .chrf import Chrf

        return Chrf(name, word_orders=2 * (name == "chrf++"))
    if name == "rouge_l":
        from .rouge import rouge_l

        return BestReference(name, splitter, rouge_l)
    if name.startswith("meteor"):
        from .meteor import meteor, meteor_nltk

        return BestReference(name, splitter, meteor if name == "meteor" else meteor_nltk)
    from .code.codebleu import CodeBleu
    from .code.ruby import Ruby

    return Ruby(str(language), splitter) if name == "ruby" else CodeBleu(str(language), splitter, weights)


def chunks(pairs: Sequence[Texts]) -> Iterator[Sequence[Texts]]:
    start = size = 0
    for at, texts in enumerate(pairs):
        size += len(texts) + (own := sum(map(len, texts)))
        if own > MAX_CHARACTERS:
            raise InputError(f"Pair {at + 1} has {own:,} characters, above the limit of {MAX_CHARACTERS:,}")
        if len(texts) - 1 > MAX_REFERENCES:
            raise InputError(f"Pair {at + 1} has more references than the limit of {MAX_REFERENCES}")
        if size >= _CHUNK_CHARACTERS or at + 1 == len(pairs):
            yield pairs[start : at + 1]
            start, size = at + 1, 0


def _statistics(measures: list[Measure], chunk: Sequence[Texts]) -> list[Array]:
    """All metrics take a chunk in turn, so that the code metrics find its analyses cached."""
    return [measure.statistics(chunk) for measure in measures]


def score_pair(texts: Texts, name: str, language: str | None) -> float:
    name, language = _checked(name, language)
    if len(texts) < 2 or not all(isinstance(text, str) for text in texts):
        raise InputError("Give a prediction and at least one reference, all of them text")
    measure = make_measure(name, choose_tokenizer(name, "auto", language, [texts]), language, EVEN_WEIGHTS)
    return float(measure.pair_values(measure.statistics(next(chunks([texts]))))[name][0])


@lru_cache(maxsize=64)
def _checked(name: str, language: str | None) -> tuple[str, str | None]:
    [name], language = check_metrics([name], language)
    return name, language


class Comparison:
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
        names, self._parsed_as = check_metrics(names, language or code_language)
        self._weights, self._pairs, language = tuple(weights), len(pairs), language and self._parsed_as
        self._tokenizers = {name: choose_tokenizer(name, tokenizer, language, pairs) for name in names}
        measures = [
            make_measure(name, self._tokenizers[name], self._parsed_as, self._weights) for name in names
        ]
        found = list(mapper(partial(_statistics, measures), list(chunks(pairs))))
        self._measured = [
            (each, np.concatenate([rows[at] for rows in found])) for at, each in enumerate(measures)
        ]

    def described(self) -> dict[str, Any]:
        weights = {"codebleu_weights": list(self._weights)} if "codebleu" in self._tokenizers else {}
        return {"language": self._parsed_as, "tokenizers": self._tokenizers, **weights}

    def notes(self) -> list[str]:
        return [f"Tokenizers: {'; '.join(f'{name}: {each}' for name, each in self._tokenizers.items())}."]

    def pair_values(self) -> list[dict[str, Any]]:
        columns = {k: v for measure, rows in self._measured for k, v in measure.pair_values(rows).items()}
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]

    def metrics(
        self, seed: int, places: Sequence[int] | None = None, units: Sequence[int] | None = None
    ) -> dict[str, Metric]:
        """Pairs with the same number in `units`, such as the samples of one problem, are resampled as one."""
        found = {}
        for name, (value, draws) in self._resampled(seed, places, units).items():
            found[name] = _interval(value, draws if len(draws) else _widest(name))
        return found

    def differences(self, seed: int, own: Sequence[int], other: Sequence[int]) -> dict[str, dict[str, float]]:
        """A paired bootstrap: both systems are scored on the same resampled items."""
        first, second = self._resampled(seed, own, None), self._resampled(seed, other, None)
        differing = np.zeros(len(own), bool)
        for _, rows in self._measured:
            differing |= (rows[list(own)] != rows[list(other)]).any(1)
        # Few differing items can all lean one way by chance, which no resample shows.
        least_p = min(1.0, 2.0 ** (1 - int(differing.sum())))
        found = {}
        for name in filter(second.__contains__, first):
            value, draws = first[name][0] - second[name][0], first[name][1] - second[name][1]
            draws = draws[~np.isnan(draws)]
            spread = _interval(value, draws if len(draws) else _widest(name) * 2 - _widest(name).max())
            chance = max((1 + np.sum(np.abs(draws - value) >= abs(value))) / (1 + len(draws)), least_p)
            found[name] = {
                "difference": spread.value,
                "low": spread.low,
                "high": spread.high,
                "p": float(chance),
            }
        return found

    def _resampled(
        self, seed: int, places: Sequence[int] | None, units: Sequence[int] | None
    ) -> dict[str, tuple[Any, Array]]:
        count = self._pairs if places is None else len(places)
        unit_of = np.arange(count) if units is None else np.unique(units, return_inverse=True)[1]
        blocks, weights = _resampling(seed, int(unit_of.max()) + 1)
        found = {}
        for measure, rows in self._measured:
            rows = rows if places is None else rows[list(places)]
            sums = np.stack([np.bincount(blocks[unit_of], column) for column in rows.T], axis=1)
            for name, values in measure.scores(np.vstack([rows.sum(0), weights @ sums])).items():
                if not np.isnan(values[0]):
                    found[name] = values[0], values[1:]
        return found


@lru_cache(maxsize=2)
def _resampling(seed: int, units: int) -> tuple[Any, Array]:
    """Deal the units into blocks, and count how often each resample draws each block."""
    random, blocks = np.random.default_rng(abs(seed)), min(units, _BLOCKS)
    draws = _DRAWS if units > 1 else 0
    drawn = random.integers(blocks, size=(draws, blocks)) + blocks * np.arange(draws)[:, None]
    weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
    return random.permutation(units) % blocks, weights


def _widest(name: str) -> Array:
    """One pair says nothing about others."""
    return np.repeat([0.0, best_score(name)], _DRAWS)


def _interval(value: float, draws: Array) -> Metric:
    low, high = np.nanquantile(draws, (0.025, 0.975))
    return Metric(float(value), float(min(low, value)), float(max(high, value)))
