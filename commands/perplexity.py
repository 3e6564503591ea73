"""`perplexity`: a score for each document of a corpus, and for all their tokens."""

from collections.abc import Iterator
from functools import partial

from ..evaluators.metrics.perplexity import PerplexityTotals, choose_windows, perplexity_requests
from ..runner.corpus import CorpusAnswers
from ..runner.replica_model import open_model
from ..runner.results import RowAndLine, write_rows
from ..runner.session import SweepContext
from ..schemas import tables
from ..schemas.results import Result
from ..schemas.settings.scoring import PerplexitySettings
from ..storage.corpus import Corpus
from ..storage.run_folder import result_name
from .corpus_input import find_corpus


def run(settings: PerplexitySettings, sweep: SweepContext | None = None) -> Result:
    corpus = find_corpus(settings)
    with open_model(settings.model_options(False, settings.window), settings.run_options, sweep) as model:
        windows = choose_windows(settings.window, settings.stride, settings.bos, model.setup.window)
        answers = CorpusAnswers(
            model, corpus, settings.limit, windows, partial(perplexity_requests, windows=windows)
        )
        recorded = model.describe() | {"window": windows.size, "stride": windows.stride, "bos": windows.bos}
        recorded |= settings.select("corpus", "field", "split", "limit")
        folder = model.session.folder
        name = result_name("perplexity", recorded, answers.content)
        totals = PerplexityTotals()
        rows = _rows(corpus, answers, totals, with_lines=bool(settings.items))
        write_rows(folder, name, tables.DOCUMENTS, rows, settings.items)
        start = "a start token before each" if windows.bos else "no start token"
        documents = f"{answers.count:,} document(s) in {len(corpus.files):,} file(s)"
        notes = [
            f"{documents}; {totals.tokens:,} tokens scored.",
            f"Windows of {windows.size} tokens, stride {windows.stride}, {start}; {model.in_words()}.",
        ]
        details = {"tokens": totals.tokens, "bytes": totals.bytes}
        result = Result(totals.metrics(), answers.count, settings=recorded, details=details, notes=notes)
        return folder.write_result(name, result)


def _rows(
    corpus: Corpus, answers: CorpusAnswers, totals: PerplexityTotals, with_lines: bool
) -> Iterator[RowAndLine]:
    """Add each document to `totals`. Only the `--items` file needs the corpus read again."""
    documents = iter(corpus)
    for file, position, text_key, size, parts in answers:
        scores = totals.add(size, parts)
        path = corpus.files[file]
        line = {"file": path} | next(documents).row.value | scores if with_lines else {}
        yield (path, position, text_key, *scores.values()), line
