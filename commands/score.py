"""`score`: grade replies that were made elsewhere."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ..evaluators.metrics.similarity.scoring import check_metrics
from ..evaluators.tasks.questions.benchmark import QuestionFiles
from ..evaluators.tasks.questions.replies import REPLY_FIELDS, Replies, check_not_printed_lists
from ..evaluators.tasks.questions.scorers import choose_scorers, user_function
from ..evaluators.tasks.questions.task import QuestionTask
from ..models.file import FileModel
from ..runner.evaluate import evaluate
from ..runner.session import Session
from ..schemas.errors import InputError
from ..schemas.results import Result
from ..schemas.settings.scoring import ScoreSettings
from ..schemas.workers import Worker
from ..storage import items as items_file
from ..storage.reader import read_all, rows_from
from ..storage.streams import split_name


def run(settings: ScoreSettings) -> Result:
    check_metrics(settings.metrics, settings.language)
    source = str(settings.replies) if isinstance(settings.replies, (str, Path)) else None
    files = QuestionFiles(str(settings.benchmark), None, settings.encoding) if settings.benchmark else None
    asked_scorer = files.scorer if files and settings.scorer == "auto" else settings.scorer
    function = user_function(asked_scorer)
    items_file.check_target(
        settings.items, source, *(files.paths if files else ()), *(function.files if function else ())
    )
    rows = read_all(rows_from(settings.replies, settings.encoding, REPLY_FIELDS))
    if not rows:
        raise InputError("There are no replies to score")
    replies = Replies(rows)
    if source and split_name(source)[1] in (".csv", ".tsv", ".txt", ".xlsx"):
        check_not_printed_lists(rows, replies.field)
    needs_answers = function is None
    if files:
        benchmark = [
            item for capability in files.read(needs_answers, needs_shots=False) for item in capability.items
        ]
        items, outputs = replies.matched_to(benchmark, str(settings.benchmark), settings.limit)
    else:
        benchmark = []
        items, outputs = replies.with_their_items(needs_answers, settings.limit)
    notes = [f"{len(outputs)} replies to {len(items)} items, from the field `{replies.field}`."]
    recorded = settings.select("benchmark", "limit") | {"reply_field": replies.field}
    recorded["subset"] = len(items) < len(benchmark)
    if recorded["subset"]:
        notes.append(
            f"A subset: {len(items)} of the {len(benchmark)} items of {settings.benchmark} are scored."
        )
    scorer = function or choose_scorers(items, asked_scorer)
    task = QuestionTask(items, scorer, settings.metric_options, settings.seed, recorded, notes=notes)
    with Session(settings.run_options, source or "replies") as session:
        if function and settings.address is not None:
            function.open_worker = partial(_cluster_worker, session)
        return evaluate("score", task, FileModel(outputs, {"replies": source}), session)


def _cluster_worker(session: Session, function: Callable[[Any], Any]) -> Worker[Any, Any]:
    resources = session.cluster.resources()
    from ..cluster.function_worker import FunctionWorker

    return FunctionWorker(resources, function)
