"""`execute`: test samples that were made elsewhere."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing

from ..cluster.connection import Cluster
from ..evaluators.metrics.pass_at_k import choose_k
from ..evaluators.tasks.code.benchmark import Benchmark
from ..evaluators.tasks.code.samples import Given, read_samples, references
from ..report.progress import Progress
from ..runner.grading import Grading
from ..runner.loop import run_stages
from ..runner.outcome import check_likeness, conclude
from ..sandbox.pool import local_sandbox
from ..schemas.errors import InputError
from ..schemas.grading import Sandbox
from ..schemas.results import CodeResult
from ..schemas.settings.scoring import ExecuteSettings
from ..storage import items
from ..storage.benchmarks import read_benchmark
from ..storage.ledger import Ledger
from ..storage.reader import read_rows
from ..storage.run_folder import open_folder


def run(settings: ExecuteSettings) -> CodeResult:
    items.check_target(settings.items, settings.samples, settings.benchmark)
    benchmark = Benchmark(
        str(settings.benchmark), *read_benchmark(str(settings.benchmark), settings.encoding)
    )
    if settings.samples is None:
        given = references(benchmark)
    else:
        given = read_samples(read_rows(str(settings.samples), settings.encoding), benchmark, settings.extract)
    with closing(Ledger()) as ledger, Progress(settings.quiet) as progress:
        grading = Grading(benchmark, settings.sandbox_options.limits, ledger)
        counts, content = _admit(given, grading, settings)
        check_likeness(settings, benchmark, counts)
        rarest, n = counts.most_common()[-1]
        ks = choose_k(settings.k, n, f"the samples of {benchmark.problems[rarest].task_id}")
        folder = open_folder(settings.out, settings.samples or settings.benchmark)
        grading.resume(folder, "execute")
        if grading.untested:
            progress.follow("tested", grading.samples, lambda: grading.samples - grading.untested)
            with ExitStack() as stack:
                sandbox = _sandbox(settings, stack, progress)
                stack.callback(folder.save)
                grading.record_isolation(sandbox)
                run_stages([(grading, sandbox)], folder.save_if_due)
        return conclude(
            "execute",
            settings,
            folder,
            grading,
            ks=ks,
            described={"samples": settings.samples, "content": content, "n": n, "extract": settings.extract},
            describe=lambda graded: {**graded.fields, "completion": graded.text},
        )


def _admit(given: Iterable[Given], grading: Grading, settings: ExecuteSettings) -> tuple[Counter[int], str]:
    """Return the number of samples for each problem, and a hash of them all."""
    wanted = set(grading.benchmark.chosen(settings.tasks))
    counts: Counter[int] = Counter()
    content = hashlib.sha256()
    for position, sample in enumerate(given):
        if sample.problem in counts or (sample.problem in wanted and len(counts) != settings.limit):
            counts[sample.problem] += 1
            content.update(grading.add(position, *sample).encode())
    if not counts:
        raise InputError(f"{settings.samples} has no samples for the chosen problems")
    return counts, content.hexdigest()[:32]


def _sandbox(settings: ExecuteSettings, stack: ExitStack, progress: Progress) -> Sandbox:
    if settings.address is None:
        return stack.enter_context(local_sandbox(settings.sandbox_options.limits, settings.workers))
    return stack.enter_context(Cluster(settings.address, progress)).sandboxes(settings.sandbox_options)
