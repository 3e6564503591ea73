"""`code`: sample completions on replicas, and test them while sampling goes on."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..evaluators.code.benchmark import Benchmark
from ..evaluators.code.prompts import examples, prompt_for
from ..evaluators.code.scoring import choose_k
from ..report.progress import Progress
from ..schemas.generation import Checkpoint, Prompt, Sampling, Setup
from ..schemas.grading import Sandbox
from ..schemas.keys import digest
from ..schemas.results import CodeResult, Graded
from ..schemas.settings import CodeSettings
from ..storage import checkpoints, items
from ..storage.benchmarks import read_benchmark
from ..storage.ledger import Ledger
from .grading import Grading, local_sandbox
from .outcome import conclude, open_folder
from .pump import pump
from .sampling import Drawing

if TYPE_CHECKING:
    from .crews import Replicas

_USUAL_N = 10


def run(settings: CodeSettings) -> CodeResult:
    n = settings.n or (_USUAL_N if settings.temperature else 1)
    ks = choose_k(settings.k, n, "-n")
    sampling = Sampling(
        settings.temperature, settings.top_p if settings.temperature else 1.0, settings.max_new_tokens
    )
    items.check_target(settings.items, settings.benchmark, settings.shots_from)
    benchmark = _read(settings.benchmark, settings)
    prompts = _prompter(benchmark, settings)
    total = n * len(prompts(False))
    checkpoint = checkpoints.find(str(settings.model))
    folder = open_folder(settings, checkpoint.source)
    asked = Setup(settings.engine, settings.dtype, settings.chat, settings.engine_args)
    record = f"setups/{digest(checkpoint.identity, asked)}"
    known = folder.read_json(record)
    with closing(Ledger()) as ledger, Progress(settings.quiet) as progress:
        with ExitStack() as stack:
            cluster = _Cluster(settings, checkpoint, stack, progress)
            setup = Setup(**known["setup"]) if known else cluster.replicas.settle(asked)
            grading = Grading(benchmark, settings.limits, ledger)
            drawing = Drawing(prompts(bool(setup.chat)), (checkpoint, setup), sampling, n, settings.seed)
            drawing.resume(folder, grading)
            grading.resume(folder)
            lanes: list[Any] = []
            if drawing.missing or grading.untested:
                lanes.append((grading, cluster.sandbox(on_ray=bool(drawing.missing))))
                grading.record_isolation(lanes[0][1])
            facts = known["ran_on"] if known else {}
            if drawing.missing:
                facts = cluster.replicas.load(
                    setup, list(drawing.prompts.values()), sampling, drawing.missing
                )
                lanes.append((drawing, cluster.replicas))
            if drawing.missing or not known:
                folder.write_json(record, {"model": checkpoint.source, "setup": vars(setup), "ran_on": facts})
            if lanes:
                progress.follow("sampled", total, lambda: grading.samples)
                progress.follow("tested", total, lambda: grading.samples - grading.untested)
                stack.callback(folder.save)
                pump(lanes, folder.save_if_due)
        described = {"model": settings.model, "weights": checkpoint.identity, **vars(setup), **facts, "n": n}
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


class _Cluster:
    """Starts Ray and its actors only when one is asked for, so that a finished run starts nothing."""

    def __init__(
        self, settings: CodeSettings, checkpoint: Checkpoint, stack: ExitStack, progress: Progress
    ) -> None:
        self._settings, self._checkpoint = settings, checkpoint
        self._stack, self._progress = stack, progress

    @cached_property
    def _crews(self) -> Any:
        self._progress.status("Starting Ray" if self._settings.address is None else "Joining the Ray cluster")
        from . import crews, startup

        self._stack.enter_context(startup.connected(self._settings.address))
        return crews

    @cached_property
    def replicas(self) -> "Replicas":
        crew: Replicas = self._crews.Replicas(self._checkpoint, self._settings, self._progress)
        return self._stack.enter_context(closing(crew))

    def sandbox(self, on_ray: bool) -> Sandbox:
        limits, workers = self._settings.limits, self._settings.workers
        if not on_ray and self._settings.address is None:
            return self._stack.enter_context(local_sandbox(limits, workers))
        crew: Sandbox = self._crews.Sandboxes(limits, workers, self._progress)
        return self._stack.enter_context(closing(crew))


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
