"""`code`: sample completions on replicas, and test them while sampling goes on."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from ..evaluators.code.benchmark import Benchmark
from ..evaluators.code.prompts import examples, prompt_for
from ..evaluators.code.scoring import choose_k
from ..schemas.generation import Draw, Prompt, Sampling
from ..schemas.grading import Sandbox
from ..schemas.results import CodeResult, Graded
from ..schemas.settings.scoring import CodeSettings
from ..storage import items
from ..storage.benchmarks import read_benchmark
from ..storage.ledger import Ledger
from .grading import Grading, local_sandbox
from .outcome import check_likeness, conclude
from .pump import pump
from .sampling import Drawing
from .session import Seat, Session

_USUAL_N = 10


def run(settings: CodeSettings, seat: Seat | None = None) -> CodeResult:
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
        with Session(settings, settings.chat, seat) as session:
            folder, progress, setup = session.folder, session.progress, session.setup
            grading = Grading(benchmark, settings.limits, ledger)
            drawing = Drawing(
                prompts(bool(setup.chat)), (session.checkpoint, setup), sampling, n, settings.seed
            )
            drawing.resume(folder, grading)
            grading.resume(folder, drawing.scope)
            session.foresee(draw for _, draw in drawing.find_missing())
            lanes: list[Any] = []
            if drawing.missing or grading.untested:
                lanes.append((grading, _sandbox(settings, session, on_ray=bool(drawing.missing))))
            if drawing.missing:
                draws = [Draw(prompt, sampling, 0) for prompt in drawing.prompts.values()]
                lanes.append((drawing, session.load(draws, drawing.missing)))
            if lanes:
                grading.record_isolation(lanes[0][1])
                progress.follow("sampled", total, lambda: grading.samples)
                progress.follow("tested", total, lambda: grading.samples - grading.untested)
                session.callback(folder.save)
                pump(lanes, session.tick)
        described = session.described() | {"n": n}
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
    if not (on_ray or session.fleet.is_connected) and settings.address is None:
        return session.enter_context(local_sandbox(settings.limits, settings.workers))
    return session.fleet.sandboxes(settings)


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
