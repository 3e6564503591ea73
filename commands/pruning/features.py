"""Computes what pruning needs to know of a corpus: its copies, a model's scores and its embeddings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...cluster.parallel_map import open_mapper
from ...evaluators.arrays import Array
from ...evaluators.data.copies import Copies, find_copies
from ...evaluators.metrics.perplexity import choose_windows, perplexity_requests
from ...runner.corpus import CorpusAnswers
from ...runner.replica_model import open_model
from ...schemas.errors import InputError, RunError
from ...schemas.requests import Answer, EmbeddingRequest, MemorizationRequest, Request
from ...schemas.settings.data import PruneSettings
from ...storage.corpus import Corpus, in_batches
from ...storage.document_index import DocumentIndex
from .unshared_text import UnsharedText

MIN_TOKENS = 5  # a score over fewer tokens is noise, so the document stays unranked
# A text is cut before it is sent, at a length that the model would not reach.
_MAX_TOKEN_CHARACTERS = 128
_MAX_EMBEDDED_CHARACTERS = 1 << 16
_MAX_EXPONENT = 700  # `exp` overflows a little above this


class CorpusFeatures:
    """Each feature is computed on first use, and then cached."""

    def __init__(self, index: DocumentIndex, settings: PruneSettings) -> None:
        self._index = index
        self._settings = settings
        self._copies: dict[float, Copies] = {}
        self._scores: dict[str, Array] = {}
        self._embeddings: tuple[Array, Array] | None = None
        self.model_description: dict[str, object] = {}  # empty until the model has been used

    def count(self) -> int:
        return len(self._index)

    def copies(self, threshold: float) -> Copies:
        if threshold not in self._copies:
            with open_mapper(self._settings.address, threads=True) as mapper:
                self._copies[threshold] = find_copies(in_batches(self._index.texts()), threshold, mapper)
        return self._copies[threshold]

    def scores(self, name: str) -> Array:
        if name not in self._scores:
            answers_by_document = self._ask_model(name, self._index.corpus)
            scores = np.fromiter((_token_mean(name, answers) for answers in answers_by_document), float)
            if name == "perplexity":
                scores = np.exp(np.minimum(scores, _MAX_EXPONENT))
            self._scores[name] = scores
        return self._scores[name]

    def set_scores(self, name: str, scores: Array) -> None:
        """Use scores that were computed elsewhere."""
        self._scores[name] = scores

    def embeddings(self) -> tuple[Array, Array]:
        if self._embeddings is None:
            self._embeddings = self._embed(UnsharedText.of(self._index.corpus, self._settings.limit))
        return self._embeddings

    def _embed(self, corpus: Corpus) -> tuple[Array, Array]:
        from ...evaluators.data.clusters import unit_rows

        indices = []
        content = bytearray()
        unreadable = 0
        is_embedding_model = False
        for index, [answer] in enumerate(self._ask_model("embedding", corpus)):
            if not answer.vector:
                unreadable += 1
            elif answer.tokens >= MIN_TOKENS:
                indices.append(index)
                content += answer.vector
                is_embedding_model = bool(answer.total)
        if unreadable > len(indices):
            raise InputError(
                f"{self._settings.model} has no tokens for much of {unreadable} documents. Give a model "
                f"of their language, such as sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
            )
        if not indices:
            return np.zeros(0, int), np.zeros((0, 1), np.float32)
        vectors = np.frombuffer(content, np.float32).reshape(len(indices), -1)
        return np.array(indices, int), unit_rows(vectors, standardize=not is_embedding_model)

    def _ask_model(self, feature: str, corpus: Corpus) -> Iterator[list[Answer]]:
        """Yield the model's answers for each document."""
        settings = self._settings
        if feature in ("el2n", "embedding"):  # vLLM gives neither whole distributions nor hidden states
            if settings.engine == "vllm":
                raise InputError(f"{feature} scores need --engine transformers")
            settings = replace(settings, engine="transformers")
        with open_model(settings.model_options(chat=False), settings.run_options) as model:
            make_requests: Callable[[str], Sequence[Request]]
            method: object  # stands for `make_requests` in the keys of the saved answers
            if feature == "embedding":
                method = (feature, 0)
                make_requests = _embedding_requests
            elif feature == "memorization":
                method = (feature, settings.prefix)
                make_requests = partial(_memorization_requests, settings.prefix)
            else:
                method = replace(choose_windows(None, None, True, model.setup.window), el2n=feature == "el2n")
                make_requests = partial(perplexity_requests, windows=method)
            documents = CorpusAnswers(model, corpus, settings.limit, method, make_requests)
            if documents.count != self.count():
                raise RunError(f"{settings.corpus} changed while it was read. Run the command again.")
            self.model_description = model.describe()
            yield from (answers for *_, answers in documents)


def _embedding_requests(text: str) -> list[Request]:
    return [EmbeddingRequest(text[:_MAX_EMBEDDED_CHARACTERS])]


def _memorization_requests(prefix: int, text: str) -> list[Request]:
    return [MemorizationRequest(text[: 2 * prefix * _MAX_TOKEN_CHARACTERS], prefix)]


def _token_mean(name: str, answers: list[Answer]) -> float:
    """Return a document's mean score for a token, or NaN if it is too short."""
    tokens = sum(answer.tokens for answer in answers)
    if tokens < MIN_TOKENS:
        return np.nan
    if name == "perplexity":
        return sum(-answer.loglikelihoods[0] for answer in answers) / tokens
    return sum(answer.total for answer in answers) / tokens
