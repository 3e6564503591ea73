"""`perplexity`: a score for each document of a corpus, and for all their tokens."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ..evaluators.language.perplexity import Pool, choose_windows, excerpts
from ..schemas import tables
from ..schemas.questions import Windows
from ..schemas.results import Result
from ..schemas.settings.scoring import PerplexitySettings
from ..storage import items
from ..storage.corpus import Corpus
from ..storage.run_folder import result_name
from .documents import Reading, find_corpus
from .session import Seat, Session


def run(settings: PerplexitySettings, seat: Seat | None = None) -> Result:
    corpus = find_corpus(settings)
    with Session(settings, False, seat) as session:
        windows = choose_windows(settings.window, settings.stride, settings.bos, session.setup.window)
        reading = Reading(session, corpus, settings.limit, windows, partial(excerpts, windows=windows))
        return _conclude(settings, corpus, windows, reading, session)


def _conclude(
    settings: PerplexitySettings, corpus: Corpus, windows: Windows, reading: Reading, session: Session
) -> Result:
    pool = Pool()
    described = session.described() | {"window": windows.size, "stride": windows.stride, "bos": windows.bos}
    described |= {name: getattr(settings, name) for name in ("corpus", "field", "split", "limit")}
    name = result_name("perplexity", described, reading.content)
    originals = iter(corpus)

    def rows(write_item: items.Write) -> Iterator[tuple[Any, ...]]:
        for file, position, text_key, size, answers in reading:
            scores = pool.add(size, answers)
            if settings.items:
                write_item({"file": corpus.files[file]} | next(originals).row.value | scores)
            yield corpus.files[file], position, text_key, *scores.values()

    with items.writing(settings.items) as write_item:
        session.folder.write_table(name, tables.DOCUMENTS, rows(write_item))
    start = "a start token before each" if windows.bos else "no start token"
    result = Result(
        pool.metrics(),
        reading.count,
        settings=described,
        details={"tokens": pool.tokens, "bytes": pool.bytes},
        notes=[
            f"{reading.count:,} document(s) in {len(corpus.files):,} file(s); {pool.tokens:,} tokens scored.",
            f"Windows of {windows.size} tokens, stride {windows.stride}, {start}; {session.how()}.",
        ],
        folder=session.folder.location,
        _read=partial(session.folder.read_table, name),
    )
    return session.folder.write_result(name, result)
