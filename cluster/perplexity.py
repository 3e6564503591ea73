"""`perplexity`: stream a corpus through the replicas, and keep a score for each document."""

import hashlib
import marshal
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, partial
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO, Any

from ..evaluators.language.perplexity import Pool, choose_windows, excerpts
from ..schemas import tables
from ..schemas.errors import InputError
from ..schemas.keys import digest
from ..schemas.questions import Excerpt, Windows
from ..schemas.results import Result
from ..schemas.settings import PerplexitySettings
from ..storage import items
from ..storage.answers import Answers
from ..storage.corpus import Corpus, Document
from .asking import Asking
from .pump import pump
from .session import Session


def run(settings: PerplexitySettings) -> Result:
    corpus = Corpus.find(str(settings.corpus), settings.field, settings.split, settings.encoding)
    items.check_target(settings.items, *corpus.files)
    if not any(document.text for document in islice(corpus, settings.limit)):
        raise InputError(f"{settings.corpus} holds no text")
    with Session(settings, chat=False) as session, TemporaryFile() as spool:
        answers = session.enter_context(closing(Answers(session.folder)))
        plan = _Plan(settings, session, spool)
        if not (session.has_run and all(key in answers for key, _ in plan.tasks(corpus))):
            _score(corpus, plan, session, answers)
        return _conclude(settings, corpus, plan, session, answers)


class _Plan:
    """Turns documents into tasks, and notes each on disk for the results."""

    def __init__(self, settings: PerplexitySettings, session: Session, spool: IO[bytes]) -> None:
        self._settings, self._session, self._spool = settings, session, spool

    @cached_property
    def windows(self) -> Windows:
        settings = self._settings
        return choose_windows(settings.window, settings.stride, settings.bos, self._session.setup.window)

    @cached_property
    def _scorer(self) -> str:
        return digest(self._session.checkpoint.identity, self._session.setup, self.windows)

    def key(self, text_key: str, part: int) -> str:
        return digest(self._scorer, text_key, part)

    def tasks(self, documents: Iterable[Document]) -> Iterator[tuple[str, Excerpt]]:
        self._spool.seek(0)
        self.count, self.content = 0, hashlib.sha256()
        for file, position, text, _ in islice(documents, self._settings.limit):
            text_key, size = _known_as(text.encode())
            parts = excerpts(text, self.windows)
            marshal.dump((file, position, text_key, size, len(parts)), self._spool)
            self.count += 1
            self.content.update(text_key.encode())
            yield from ((self.key(text_key, excerpt.part), excerpt) for excerpt in parts)

    def noted(self) -> Iterator[tuple[int, int, str, int, int]]:
        self._spool.seek(0)
        return (marshal.load(self._spool) for _ in range(self.count))


def _known_as(content: bytes) -> tuple[str, int]:
    return hashlib.sha256(content).hexdigest()[:32], len(content)


def _score(corpus: Corpus, plan: _Plan, session: Session, answers: Answers) -> None:
    def start() -> Iterator[Document]:
        from .shards import stream

        documents = session.enter_context(closing(stream(corpus)))
        return chain([next(documents)], documents)

    session.start()
    with ThreadPoolExecutor(1) as beside:  # Ray Data starts while the model loads
        documents = beside.submit(start)
        replicas = session.load([Excerpt("", plan.windows)], None)
    asking = Asking(plan.tasks(documents.result()), answers)
    session.progress.follow("tokens", None, lambda: asking.tokens)
    try:
        pump([(asking, replicas)], session.folder.save_if_due)
    finally:
        session.folder.save()


def _conclude(
    settings: PerplexitySettings, corpus: Corpus, plan: _Plan, session: Session, answers: Answers
) -> Result:
    windows, pool = plan.windows, Pool()
    described = session.described() | {"window": windows.size, "stride": windows.stride, "bos": windows.bos}
    described |= {name: getattr(settings, name) for name in ("corpus", "field", "split", "limit")}
    name = f"results/perplexity-{digest(described, plan.content.hexdigest())[:12]}"
    originals = iter(corpus)

    def rows(write_item: items.Write) -> Iterator[tuple[Any, ...]]:
        for file, position, text_key, size, parts in plan.noted():
            scores = pool.add(size, [answers[plan.key(text_key, part)] for part in range(parts)])
            if settings.items:
                write_item({"file": corpus.files[file]} | next(originals).fields | scores)
            yield corpus.files[file], position, text_key, *scores.values()

    with items.writing(settings.items) as write_item:
        session.folder.write_table(name, tables.DOCUMENTS, rows(write_item))
    start = "a start token before each" if windows.bos else "no start token"
    result = Result(
        pool.metrics(),
        plan.count,
        settings=described,
        details={"tokens": pool.tokens, "bytes": pool.bytes},
        notes=[
            f"{plan.count:,} document(s) in {len(corpus.files):,} file(s); {pool.tokens:,} tokens scored.",
            f"Windows of {windows.size} tokens, stride {windows.stride}, {start}; {session.how()}.",
        ],
        folder=session.folder.location,
        _read=partial(session.folder.read_table, name),
    )
    session.folder.write_json(name, {"command": "perplexity", **result.to_dict()})
    return result
