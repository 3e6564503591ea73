"""Ends a run: scores it, and writes its results table, its summary and the `--items` file."""

import json
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any

from .. import __version__
from ..evaluators.metrics.pass_at_k import Tally
from ..evaluators.tasks.code.benchmark import Benchmark
from ..evaluators.tasks.code.samples import is_unextracted_reply
from ..schemas import tables
from ..schemas.results import CodeResult, Graded
from ..schemas.settings.scoring import GradingSettings
from ..storage import items
from ..storage.run_folder import RunFolder, result_name
from .grading import Grading

# Gives an item's own fields, `completion` among them.
Describe = Callable[[Graded], dict[str, Any]]


def check_likeness(settings: GradingSettings, benchmark: Benchmark, places: Iterable[int]) -> None:
    """Refuse, before any work, `--metrics` that cannot be had."""
    if settings.metrics:
        from ..evaluators.metrics.code_likeness import check

        check((benchmark.problems[at] for at in places), settings.metrics, settings.language)


def conclude(
    command: str,
    settings: GradingSettings,
    folder: RunFolder,
    grading: Grading,
    *,
    ks: Sequence[int],
    described: dict[str, Any],
    describe: Describe,
    notes: Sequence[str] = (),
    sampled: int = 0,
) -> CodeResult:
    """`described` holds the command's own settings, which with the shared ones name the results."""
    problems, tally = grading.benchmark.problems, Tally()
    described |= {
        "benchmark": grading.benchmark.name,
        "benchmark_problems": len(problems),
        "tasks": list(settings.tasks),
        "limit": settings.limit,
        "k": list(ks),
        "timeout": settings.timeout,
        "memory": settings.memory,
        "packages": list(settings.packages),
    }
    likeness: Iterator[dict[str, Any]] = repeat({})
    comparison = None
    if settings.metrics:
        from ..evaluators.metrics.code_likeness import compare

        comparison = compare(problems, grading.ledger.graded(), settings.metrics, settings.language)
        likeness, notes = iter(comparison.pair_values()), [*notes, *comparison.notes()]
        described |= comparison.described()
    name = result_name(command, described, [problem.key for problem in problems])
    described |= {
        "isolation": grading.isolation(),
        "stagewise": __version__,
        "python": platform.python_version(),
    }

    fenced = 0

    def rows(write_item: items.Write) -> Iterator[tuple[Any, ...]]:
        nonlocal fenced
        for graded in grading.ledger.graded():
            problem, verdict, item = problems[graded.problem], graded.verdict, describe(graded)
            number = tally.samples[graded.problem]
            tally.add(graded.problem, verdict)
            fenced += command == "execute" and is_unextracted_reply(graded.text, verdict)
            optional = {"base_passed": verdict.base_passed, "solution": verdict.solution}
            added = {"passed": verdict.passed, "result": verdict.result, "verdict": verdict.kind}
            added |= (alike := next(likeness))
            write_item(item | added | {key: value for key, value in optional.items() if value is not None})
            others = json.dumps(
                {key: value for key, value in (graded.fields | alike).items() if value != graded.text}
            )
            identity = str(problem.task_id), problem.key, number, problem.description or problem.prompt
            yield *identity, graded.text, verdict.passed, verdict.result, *verdict, others

    with items.writing(settings.items) as write_item:
        folder.write_table(name, tables.RESULTS, rows(write_item))
    count = len(tally.samples)
    if count < len(problems):
        notes = [f"A subset: {count} of the {len(problems)} problems of {grading.benchmark.name}.", *notes]
    if tally.weakly_tested:
        notes = [*notes, _weak_tests_note([problems[at].task_id for at in sorted(tally.weakly_tested)])]
    if fenced:
        notes = [*notes, _fences_note(fenced, tally.samples.total())]
    metrics = tally.metrics(ks)
    if comparison:
        metrics |= comparison.metrics(0, units=[graded.problem for graded in grading.ledger.graded()])
    result = CodeResult(
        metrics,
        count,
        settings=described | {"subset": count < len(problems)},
        notes=list(notes),
        folder=folder.location,
        verdicts=dict(tally.kinds.most_common()),
        sampled=sampled,
        tested=grading.programs_run,
        _read=partial(folder.read_table, name),
    )
    return folder.write_result(name, result, verdicts=result.verdicts)


def _weak_tests_note(task_ids: Sequence[str | int]) -> str:
    return (
        f"A program that does nothing passes the tests of {len(task_ids)} problem(s), so a pass there says "
        f"little: {', '.join(map(str, task_ids))}."
    )


def _fences_note(count: int, total: int) -> str:
    return (
        f"{count} of {total} samples hold a code fence and do not compile. If they are chat replies, "
        f"give --extract to test the code in them."
    )
