"""`execute`: test samples that were made elsewhere."""

from typing import cast

from ..evaluators.tasks.code.benchmark import read_benchmark
from ..evaluators.tasks.code.samples import read_samples, references, select_samples
from ..evaluators.tasks.code.task import CodeTask
from ..models.file import FileModel
from ..runner.evaluate import evaluate
from ..runner.session import Session
from ..schemas.results import CodeResult
from ..schemas.settings.scoring import ExecuteSettings
from ..storage import items
from ..storage.reader import read_rows
from .sandboxes import unit_tests


def run(settings: ExecuteSettings) -> CodeResult:
    items.check_target(settings.items, settings.samples, settings.benchmark)
    benchmark = read_benchmark(str(settings.benchmark), settings.encoding)
    source = str(settings.samples or settings.benchmark)
    if settings.samples is None:
        samples = references(benchmark)
    else:
        samples = read_samples(read_rows(source, settings.encoding), benchmark, settings.extract)
    samples = select_samples(samples, benchmark.select(settings.tasks), settings.limit, source)
    model = FileModel(samples, settings.select("samples", "extract"))
    with Session(settings.run_options, source) as session:
        scorer = unit_tests(settings.sandbox_options, session)
        task = CodeTask(benchmark, scorer, settings.k, settings.metric_options, settings.recorded)
        return cast(CodeResult, evaluate("execute", task, model, session))
