"""Streams a corpus through a model's replicas, and keeps their answers for each document."""

import hashlib
import marshal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import NamedTuple

from ..schemas.keys import digest, text_key
from ..schemas.requests import Answer, Request
from ..storage.corpus import Corpus, Document
from ..storage.store import Store
from .loop import run_stages
from .replica_model import ReplicaModel


class _KeyedRequest(NamedTuple):
    key: str
    document_name: str
    request: Request


class CorpusAnswers:
    """Gets the answers that the run folder lacks. It can be iterated while the model's session is open."""

    def __init__(
        self,
        model: ReplicaModel,
        corpus: Corpus,
        limit: int | None,
        method: object,
        requests_for: Callable[[str], Sequence[Request]],
    ) -> None:
        """`method` stands in the keys for what `requests_for` does with a text."""
        session = model.session
        self._model, self._corpus, self._limit = model, corpus, limit
        self._requests_for = requests_for
        self._scope = digest(*model.identity, method)
        self._index = session.enter_context(TemporaryFile())  # noqa: SIM115 - an entry for each document
        self._store = session.enter_context(closing(Store()))
        self._store.resume(session.folder, f"answers/{self._scope}")
        missing = (keyed.request for keyed in self._requests(corpus) if keyed.key not in self._store)
        session.stop_if_dry_run(missing)
        if not model.has_run or next(missing, None) is not None:
            self._ask_model()

    def __iter__(self) -> Iterator[tuple[int, int, str, int, list[Answer]]]:
        """Yield each document's file, position, key, size in bytes and answers."""
        self._index.seek(0)
        for _ in range(self.count):
            file, position, key, size, parts = marshal.load(self._index)
            answers = [Answer(*self._store[digest(self._scope, key, part)]) for part in range(parts)]
            yield file, position, key, size, answers

    def _requests(self, documents: Iterable[Document]) -> Iterator[_KeyedRequest]:
        """Yield all requests. Going through them also writes the index, and sets `count` and `content`."""
        self._index.seek(0)
        self.count = 0
        content = hashlib.sha256()
        for file, position, text, _ in islice(documents, self._limit):
            key = text_key(text)
            requests = self._requests_for(text)
            marshal.dump((file, position, key, len(text.encode()), len(requests)), self._index)
            self.count += 1
            content.update(key.encode())
            name = f"{self._corpus.files[file]}, document {position + 1}"
            for part, request in enumerate(requests):
                yield _KeyedRequest(digest(self._scope, key, part), name, request)
        self.content = content.hexdigest()

    def _ask_model(self) -> None:
        session = self._model.session

        def start_reading() -> Iterator[Document]:
            from ..cluster.corpus_reader import stream

            documents = session.enter_context(closing(stream(self._corpus)))
            return chain([next(documents)], documents)

        self._model.start()
        with ThreadPoolExecutor(1) as background:  # Ray Data starts while the model loads
            documents = background.submit(start_reading)
            replicas = self._model.load(self._requests_for("."), None)
        stage = _MissingAnswers(self._requests(documents.result()), self._store)
        session.progress.follow("tokens", None, lambda: stage.tokens)
        try:
            run_stages([(stage, replicas)], session.tick)
        finally:
            session.folder.save()


class _MissingAnswers:
    """The stage that sends each request whose answer is neither stored nor on its way."""

    def __init__(self, requests: Iterator[_KeyedRequest], store: Store) -> None:
        self._requests, self._store = requests, store
        self._names_in_flight: dict[str, str] = {}
        self.tokens = 0

    def take(self) -> tuple[str, Request] | None:
        for key, name, request in self._requests:
            if key not in self._names_in_flight and key not in self._store:
                self._names_in_flight[key] = name
                return key, request
        return None

    def done(self, tag: str, answer: Answer) -> None:
        self._store.add(tag, answer)
        del self._names_in_flight[tag]
        self.tokens += answer.tokens

    def name(self, tag: str) -> str:
        return self._names_in_flight[tag]
