"""What pruning needs to know of a corpus: its copies, a model's scores and its embeddings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...cluster.mapping import mapping
from ...evaluators.arrays import Array
from ...evaluators.data.copies import Copies, find_copies
from ...evaluators.metrics.perplexity import choose_windows, excerpts
from ...runner.corpus import CorpusAnswers
from ...runner.replica_model import open_model
from ...schemas.errors import InputError, RunError
from ...schemas.requests import Answer, EmbeddingRequest, MemorizationRequest, Request
from ...schemas.settings.data import PruneSettings
from ...storage.corpus import in_batches
from ...storage.register import Register

SHORTEST = 5  # tokens that a score must rest on
_LONGEST_TOKEN = 128  # characters
_EMBEDDED_CHARACTERS = 1 << 16


class CorpusEvidence:
    def __init__(self, register: Register, settings: PruneSettings) -> None:
        self._register, self._settings = register, settings
        self._copies: dict[float, Copies] = {}
        self.known: dict[str, Array] = {}
        self._vectors: tuple[Array, Array] | None = None
        self.described: dict[str, object] = {}  # the model, once it has been used

    def count(self) -> int:
        return len(self._register)

    def copies(self, threshold: float) -> Copies:
        if threshold not in self._copies:
            with mapping(self._settings.address, threads=True) as mapper:
                self._copies[threshold] = find_copies(in_batches(self._register.texts()), threshold, mapper)
        return self._copies[threshold]

    def scores(self, name: str) -> Array:
        if name not in self.known:
            found = ((sum(a.tokens for a in own), _total(name, own)) for own in self._answers(name))
            means = np.fromiter(
                (total / count if count >= SHORTEST else np.nan for count, total in found), float
            )
            self.known[name] = np.exp(np.minimum(means, 700)) if name == "perplexity" else means
        return self.known[name]

    def vectors(self) -> tuple[Array, Array]:
        from ...evaluators.data.clusters import unit_rows

        if self._vectors is None:
            places, content, unread, is_trained = [], bytearray(), 0, False
            for at, [answer] in enumerate(self._answers("embedding")):
                unread += not answer.vector
                if answer.vector and answer.tokens >= SHORTEST:
                    places.append(at)
                    content += answer.vector
                    is_trained = bool(answer.total)
            if unread > len(places):
                raise InputError(
                    f"{self._settings.model} has no tokens for much of {unread} documents. Give a model "
                    f"of their language, such as sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
                )
            vectors = np.frombuffer(content, np.float32).reshape(len(places), -1 if places else 1)
            self._vectors = np.array(places, int), unit_rows(vectors, not is_trained) if places else vectors
        return self._vectors

    def _answers(self, name: str) -> Iterator[list[Answer]]:
        settings = self._settings
        if name in ("el2n", "embedding"):  # vLLM gives neither whole distributions nor states
            if settings.engine == "vllm":
                raise InputError(f"{name} scores need --engine transformers")
            settings = replace(settings, engine="transformers")
        with open_model(settings.model_options(chat=False), settings.run_options) as model:
            tasks_for: Callable[[str], Sequence[Request]]
            how: object = name, settings.prefix if name == "memorization" else 0
            if name == "embedding":
                tasks_for = _passage
            elif name == "memorization":
                tasks_for = partial(_recital, settings.prefix)
            else:
                how = replace(choose_windows(None, None, True, model.setup.window), el2n=name == "el2n")
                tasks_for = partial(excerpts, windows=how)
            reading = CorpusAnswers(model, self._register.corpus, settings.limit, how, tasks_for)
            if reading.count != self.count():
                raise RunError(f"{settings.corpus} changed while it was read. Run the command again.")
            self.described = model.describe()
            yield from (answers for *_, answers in reading)


def _passage(text: str) -> list[Request]:
    return [EmbeddingRequest(text[:_EMBEDDED_CHARACTERS])]


def _recital(prefix: int, text: str) -> list[Request]:
    return [MemorizationRequest(text[: 2 * prefix * _LONGEST_TOKEN], prefix)]


def _total(name: str, answers: list[Answer]) -> float:
    return sum(-answer.loglikelihoods[0] if name == "perplexity" else answer.total for answer in answers)
