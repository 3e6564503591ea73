"""`code`: sample completions on replicas, and test them while sampling goes on."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from ..evaluators.metrics.pass_at_k import choose_k
from ..evaluators.tasks.code.benchmark import Benchmark
from ..evaluators.tasks.code.prompts import examples, prompt_for
from ..runner.grading import Grading
from ..runner.loop import run_stages
from ..runner.outcome import check_likeness, conclude
from ..runner.replica_model import open_model
from ..runner.sampling import Drawing
from ..runner.session import Session, SweepContext
from ..sandbox.pool import local_sandbox
from ..schemas.generation import Prompt, SampleRequest, Sampling
from ..schemas.grading import Sandbox
from ..schemas.results import CodeResult, Graded
from ..schemas.settings.scoring import CodeSettings
from ..storage import items
from ..storage.benchmarks import read_benchmark
from ..storage.ledger import Ledger

_USUAL_N = 10


def run(settings: CodeSettings, sweep: SweepContext | None = None) -> CodeResult:
    n = settings.n or (_USUAL_N if settings.temperature else 1)
    ks = choose_k(settings.k, n, "-n")
    sampling = Sampling(
        settings.temperature, settings.top_p if settings.temperature else 1.0, settings.max_new_tokens
    )
    items.check_target(settings.items, settings.benchmark, settings.shots_from)
    benchmark = _read(settings.benchmark, settings)
    prompts = _prompter(benchmark, settings)
    check_likeness(settings, benchmark, prompts(False))
    total = n * len(prompts(False))
    with closing(Ledger()) as ledger:
        with open_model(settings.model_options(settings.chat), settings.run_options, sweep) as replica_model:
            session = replica_model.session
            folder, progress, setup = session.folder, session.progress, replica_model.setup
            grading = Grading(benchmark, settings.sandbox_options.limits, ledger)
            drawing = Drawing(
                prompts(bool(setup.chat)), (replica_model.checkpoint, setup), sampling, n, settings.seed
            )
            drawing.resume(folder, grading)
            grading.resume(folder, drawing.scope)
            session.stop_if_dry_run(draw for _, draw in drawing.find_missing())
            lanes: list[Any] = []
            if drawing.missing or grading.untested:
                lanes.append((grading, _sandbox(settings, session, on_ray=bool(drawing.missing))))
            if drawing.missing:
                draws = [SampleRequest(prompt, sampling, 0) for prompt in drawing.prompts.values()]
                lanes.append((drawing, replica_model.load(draws, drawing.missing)))
            if lanes:
                grading.record_isolation(lanes[0][1])
                progress.follow("sampled", total, lambda: grading.samples)
                progress.follow("tested", total, lambda: grading.samples - grading.untested)
                session.callback(folder.save)
                run_stages(lanes, session.tick)
        described = replica_model.describe() | {"n": n}
        described |= vars(sampling) | {
            name: getattr(settings, name) for name in ("seed", "shots", "shots_from")
        }
        cut = (
            f"{drawing.truncated} of {total} samples were cut off by --max-new-tokens or the model's window."
        )
        return conclude(
            "code",
            settings,
            folder,
            grading,
            ks=ks,
            described=described,
            describe=lambda graded: _item(benchmark, graded),
            notes=[cut] if drawing.truncated else [],
            sampled=drawing.drawn,
        )


def _sandbox(settings: CodeSettings, session: Session, on_ray: bool) -> Sandbox:
    if not (on_ray or session.cluster.is_connected) and settings.address is None:
        return session.enter_context(local_sandbox(settings.sandbox_options.limits, settings.workers))
    return session.cluster.sandboxes(settings.sandbox_options)


def _read(source: object, settings: CodeSettings) -> Benchmark:
    return Benchmark(str(source), *read_benchmark(str(source), settings.encoding))


def _prompter(benchmark: Benchmark, settings: CodeSettings) -> Callable[[bool], dict[int, Prompt]]:
    """Return the prompts of the chosen problems, by whether the model turns out to be a chat model."""
    source = benchmark if settings.shots_from is None else _read(settings.shots_from, settings)
    pool = source.spare or source.problems
    chosen = {at: benchmark.problems[at] for at in benchmark.chosen(settings.tasks)[: settings.limit]}
    shots = {at: examples(problem, pool, settings.shots) for at, problem in chosen.items()}
    return lambda chat: {at: prompt_for(problem, shots[at], chat) for at, problem in chosen.items()}


def _item(benchmark: Benchmark, graded: Graded) -> dict[str, Any]:
    completion = graded.text if graded.verdict.solution is None else graded.verdict.solution
    return {**benchmark.problems[graded.problem].fields, **graded.fields, "completion": completion}
