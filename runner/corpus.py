"""Streams a corpus through the replicas, and keeps their answers for each document."""

import hashlib
import marshal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from tempfile import TemporaryFile

from ..schemas.keys import digest, text_key
from ..schemas.requests import Answer, Request
from ..storage.answers import Answers
from ..storage.corpus import Corpus, Document
from .asking import Asking
from .loop import run_stages
from .replica_model import ReplicaModel


class CorpusAnswers:
    """Does what the run folder lacks. It can be iterated for as long as the session is open."""

    def __init__(
        self,
        model: ReplicaModel,
        corpus: Corpus,
        limit: int | None,
        how: object,
        tasks_for: Callable[[str], Sequence[Request]],
    ) -> None:
        """`how` stands in the keys for what `tasks_for` does to a text."""
        session = model.session
        self._model, self._limit, self._tasks_for = model, limit, tasks_for
        self._spool = session.enter_context(TemporaryFile())  # noqa: SIM115
        self._scorer = digest(*model.identity, how)
        self._answers = session.enter_context(closing(Answers(session.folder, self._scorer)))
        self._files = corpus.files
        session.stop_if_dry_run(task for key, _, task in self._tasks(corpus) if key not in self._answers)
        if not (model.has_run and all(key in self._answers for key, *_ in self._tasks(corpus))):
            self._score(corpus)

    def __iter__(self) -> Iterator[tuple[int, int, str, int, list[Answer]]]:
        """Yield each document's file, position, key, bytes and answers."""
        self._spool.seek(0)
        for _ in range(self.count):
            file, position, key, size, parts = marshal.load(self._spool)
            answers = [self._answers[digest(self._scorer, key, part)] for part in range(parts)]
            yield file, position, key, size, answers

    def _tasks(self, documents: Iterable[Document]) -> Iterator[tuple[str, str, Request]]:
        self._spool.seek(0)
        self.count, content = 0, hashlib.sha256()
        for file, position, text, _ in islice(documents, self._limit):
            key, tasks = text_key(text), self._tasks_for(text)
            marshal.dump((file, position, key, len(text.encode()), len(tasks)), self._spool)
            self.count += 1
            content.update(key.encode())
            name = f"{self._files[file]}, document {position + 1}"
            yield from ((digest(self._scorer, key, part), name, task) for part, task in enumerate(tasks))
        self.content = content.hexdigest()

    def _score(self, corpus: Corpus) -> None:
        model, session = self._model, self._model.session

        def start() -> Iterator[Document]:
            from ..cluster.shards import stream

            documents = session.enter_context(closing(stream(corpus)))
            return chain([next(documents)], documents)

        model.start()
        with ThreadPoolExecutor(1) as beside:  # Ray Data starts while the model loads
            documents = beside.submit(start)
            replicas = model.load(self._tasks_for("."), None)
        asking = Asking(self._tasks(documents.result()), self._answers)
        session.progress.follow("tokens", None, lambda: asking.tokens)
        try:
            run_stages([(asking, replicas)], session.tick)
        finally:
            session.folder.save()
