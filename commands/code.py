"""`code`: sample completions on replicas, and test them while sampling goes on."""

from typing import cast

from ..evaluators.metrics.pass_at_k import choose_k
from ..evaluators.tasks.code.benchmark import read_benchmark
from ..evaluators.tasks.code.prompts import choose_shots, prompt_for
from ..evaluators.tasks.code.task import CodeTask, check_similarity
from ..runner.evaluate import evaluate
from ..runner.replica_model import open_model
from ..runner.session import SweepContext
from ..schemas.evaluation import Repeats
from ..schemas.generation import Prompt, Sampling
from ..schemas.results import CodeResult
from ..schemas.settings.scoring import CodeSettings
from ..storage import items
from .sandboxes import unit_tests

_USUAL_N = 10


def run(settings: CodeSettings, sweep: SweepContext | None = None) -> CodeResult:
    is_greedy = settings.temperature == 0
    n = settings.n or (1 if is_greedy else _USUAL_N)
    sampling = Sampling(settings.temperature, 1.0 if is_greedy else settings.top_p, settings.max_new_tokens)
    choose_k(settings.k, n, "-n")
    items.check_target(settings.items, settings.benchmark, settings.shots_from)
    benchmark = read_benchmark(str(settings.benchmark), settings.encoding)
    solved = benchmark
    if settings.shots_from is not None:
        solved = read_benchmark(str(settings.shots_from), settings.encoding)
    problems = {
        index: benchmark.problems[index] for index in benchmark.select(settings.tasks)[: settings.limit]
    }
    shots = {
        index: choose_shots(problem, solved.examples or solved.problems, settings.shots)
        for index, problem in problems.items()
    }

    def prompts(chat: bool) -> dict[int, Prompt]:
        return {index: prompt_for(problem, shots[index], chat) for index, problem in problems.items()}

    prompts(chat=False)  # a problem with nothing to show is refused before anything starts
    check_similarity(problems.values(), settings.metric_options)
    with open_model(settings.model_options(settings.chat), settings.run_options, sweep) as model:
        task = CodeTask(
            benchmark,
            unit_tests(settings.sandbox_options, model.session),
            settings.k,
            settings.metric_options,
            vars(sampling) | settings.select("seed", "shots", "shots_from") | settings.recorded,
            Repeats(n, sampling, settings.seed),
            prompts(model.is_chat),
        )
        return cast(CodeResult, evaluate("code", task, model, model.session))
