"""The one runner of `code`, `execute`, `bench`, `cloze` and `score`."""

from contextlib import closing
from typing import Any

from ..models.file import FileModel
from ..schemas.evaluation import Task, WorkDone
from ..schemas.results import Result
from ..storage.store import Store
from .generation import Generation
from .loop import Stage, run_stages
from .replica_model import ReplicaModel
from .results import save_result
from .scoring import Scoring
from .session import Session


def evaluate(command: str, task: Task[Any, Any], model: ReplicaModel | FileModel, session: Session) -> Result:
    """Get the outputs and scores that the run folder lacks, then reduce all scores to a saved result."""
    with closing(Store()) as store:
        scoring = Scoring(task, store)
        if isinstance(model, FileModel):
            for output in model.outputs():
                scoring.add(output)
            task.check_counts(model.outputs_by_item)
            scoring.resume(session.folder, command)
            _run(session, scoring.outputs, scoring)
            work = WorkDone(0, scoring.scored, "")
            prompt_keys = []
        else:
            generation = Generation(command, task, model, scoring)
            generation.resume()
            scoring.resume(session.folder, generation.scope)
            session.stop_if_dry_run(request for _, request in generation.missing_requests())
            _run(session, generation.outputs, scoring, (generation, model) if generation.missing else None)
            work = WorkDone(generation.generated, scoring.scored, model.in_words())
            prompt_keys = generation.prompt_keys
        model_settings = model.describe()
        session.close()  # the replicas and sandboxes are not needed for the rest
        return save_result(
            command,
            task.summarize(scoring.graded, work),
            session.folder,
            session.options.items,
            model_settings=model_settings,
            circumstances=scoring.worker_scorer.describe() if scoring.worker_scorer else {},
            content=(task.content(), prompt_keys),
        )


def _run(
    session: Session, total: int, scoring: Scoring, generating: tuple[Generation, ReplicaModel] | None = None
) -> None:
    """Start only the workers that have something to do, and run them side by side."""
    stages: list[tuple[Stage[Any, Any, Any], Any]] = []
    if generating:
        generation, model = generating
        model.start()  # first, so that a scorer finds Ray running
    scorer = scoring.worker_scorer if generating or scoring.unscored else None
    if scorer:
        stages.append((scoring, scorer.start()))
    if generating:
        stages.append((generation, model.load(generation.examples(), generation.missing)))
        session.progress.follow(generation.progress_label, total, lambda: scoring.outputs)
    if scorer:
        scorer.wait_until_ready()
        session.progress.follow(scorer.progress_label, total, lambda: scoring.outputs - scoring.unscored)
    session.callback(session.folder.save)
    run_stages(stages, session.tick)
