"""`perplexity`: a score for each document of a corpus, and for all their tokens."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ..evaluators.metrics.perplexity import Pool, choose_windows, excerpts
from ..runner.corpus import CorpusAnswers
from ..runner.replica_model import ReplicaModel, open_model
from ..runner.session import SweepContext
from ..schemas import tables
from ..schemas.requests import Windows
from ..schemas.results import Result
from ..schemas.settings.scoring import PerplexitySettings
from ..storage import items
from ..storage.corpus import Corpus
from ..storage.run_folder import result_name
from .corpus_input import find_corpus


def run(settings: PerplexitySettings, sweep: SweepContext | None = None) -> Result:
    corpus = find_corpus(settings)
    with open_model(settings.model_options(False, settings.window), settings.run_options, sweep) as model:
        windows = choose_windows(settings.window, settings.stride, settings.bos, model.setup.window)
        reading = CorpusAnswers(model, corpus, settings.limit, windows, partial(excerpts, windows=windows))
        return _conclude(settings, corpus, windows, reading, model)


def _conclude(
    settings: PerplexitySettings,
    corpus: Corpus,
    windows: Windows,
    reading: CorpusAnswers,
    model: ReplicaModel,
) -> Result:
    folder, pool = model.session.folder, Pool()
    described = model.describe() | {"window": windows.size, "stride": windows.stride, "bos": windows.bos}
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
        folder.write_table(name, tables.DOCUMENTS, rows(write_item))
    start = "a start token before each" if windows.bos else "no start token"
    result = Result(
        pool.metrics(),
        reading.count,
        settings=described,
        details={"tokens": pool.tokens, "bytes": pool.bytes},
        notes=[
            f"{reading.count:,} document(s) in {len(corpus.files):,} file(s); {pool.tokens:,} tokens scored.",
            f"Windows of {windows.size} tokens, stride {windows.stride}, {start}; {model.in_words()}.",
        ],
        folder=folder.location,
        _read=partial(folder.read_table, name),
    )
    return folder.write_result(name, result)
