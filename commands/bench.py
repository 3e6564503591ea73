"""`bench`: ask a model a benchmark's questions, and grade its answers."""

from ..evaluators.metrics.similarity.scoring import check_metrics
from ..evaluators.scorers.user_function import UserFunction
from ..evaluators.tasks.questions.benchmark import QuestionFiles
from ..evaluators.tasks.questions.prompts import PromptStyle, question_for
from ..evaluators.tasks.questions.scorers import choose_scorers, user_function
from ..evaluators.tasks.questions.shots import with_shots
from ..evaluators.tasks.questions.task import QuestionTask
from ..runner.evaluate import evaluate
from ..runner.replica_model import open_model
from ..runner.session import SweepContext
from ..runner.show_prompts import show_prompts
from ..schemas.errors import InputError
from ..schemas.requests import Question
from ..schemas.results import Result
from ..schemas.settings.scoring import BenchSettings
from ..storage import items as items_file


def run(settings: BenchSettings, sweep: SweepContext | None = None) -> Result:
    check_metrics(settings.metrics, settings.language)
    shots_from = None if settings.shots_from is None else str(settings.shots_from)
    files = QuestionFiles(str(settings.benchmark), shots_from, settings.encoding)
    asked_scorer = files.scorer if settings.scorer == "auto" else settings.scorer
    function = user_function(asked_scorer)
    items_file.check_target(settings.items, *files.paths, *(function.files if function else ()))
    capabilities = files.read(needs_answers=function is None, needs_shots=settings.shots > 0)
    contexts = [
        context
        for capability in capabilities
        for context in with_shots(capability, settings.shots, settings.limit)
    ]
    items = [context.item for context in contexts]
    scorer = function or choose_scorers(items, asked_scorer)
    method = _method(settings.method, needs_replies=asked_scorer not in ("auto", "choice"))

    def style(chat: bool) -> PromptStyle:
        return PromptStyle(method, chat, settings.bos, tuple(settings.stop), settings.max_new_tokens)

    def questions(chat: bool) -> list[Question]:
        return [question_for(context, style(chat)) for context in contexts]

    model_options = settings.model_options(settings.chat)
    if settings.show_prompts:
        return show_prompts(model_options, questions)
    with open_model(model_options, settings.run_options, sweep) as model:
        methods = [style(model.is_chat).method_for(item) for item in items]
        if not isinstance(scorer, UserFunction):
            scorer = scorer.with_methods(methods)
        recorded = settings.select(
            "benchmark", "shots", "shots_from", "stop", "max_new_tokens", "bos", "limit"
        )
        recorded["methods"] = sorted(set(methods))
        task = QuestionTask(
            items, scorer, settings.metric_options, settings.seed, recorded, questions(model.is_chat)
        )
        return evaluate("bench", task, model, model.session)


def _method(asked: str, needs_replies: bool) -> str:
    if not needs_replies:
        return asked
    if asked not in ("auto", "reply"):
        raise InputError(
            f"--scorer grades replies, and with --method {asked} the model writes none. Drop one."
        )
    return "reply"
