"""The task of `code` and `execute`: problems, graded by their tests and reduced to pass@k."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from ....schemas import tables
from ....schemas.evaluation import Output, Repeats, Score, ScoreRow, Summary, WorkDone
from ....schemas.generation import Prompt
from ....schemas.grading import Verdict
from ....schemas.options import MetricOptions
from ....schemas.problems import Problem
from ....schemas.results import CodeResult
from ...metrics.pass_at_k import Tally, choose_k
from ...scorers.unit_tests import UnitTests
from .benchmark import Benchmark

_FENCES = ("```", "~~~", "[PYTHON]")


@dataclass(frozen=True)
class CodeTask:
    benchmark: Benchmark
    scorer: UnitTests
    ks: Sequence[int]  # as the user asked; none means the usual ones
    similarity: MetricOptions  # of each sample to its reference solution
    settings: dict[str, Any]  # for the result's record
    repeats: Repeats | None = None  # with `problem_prompts`, only where a model is asked
    problem_prompts: Mapping[int, Prompt] = field(default_factory=dict)

    @property
    def items(self) -> Sequence[Problem]:
        return self.benchmark.problems

    def prompts(self) -> Mapping[int, Prompt]:
        return self.problem_prompts

    def item_name(self, index: int) -> str:
        return str(self.items[index].task_id)

    def content(self) -> object:
        return [problem.key for problem in self.items]

    def check_counts(self, outputs_by_item: Counter[int]) -> None:
        check_similarity([self.items[index] for index in outputs_by_item], self.similarity)
        rarest, count = outputs_by_item.most_common()[-1]
        choose_k(self.ks, count, f"the samples of {self.item_name(rarest)}")

    def summarize(self, graded: Callable[[], Iterable[tuple[Output, Verdict]]], work: WorkDone) -> Summary:
        tally = Tally()
        truncated = fenced = 0
        for output, verdict in graded():
            tally.add(output.item, verdict)
            truncated += output.truncated
            if verdict.kind == "syntax error":
                fenced += _is_unextracted_reply(output, verdict)
        n = min(tally.samples.values())
        ks = choose_k(self.ks, n, "-n")
        metrics = tally.metrics(ks)
        settings = self.settings | {
            "benchmark": self.benchmark.name,
            "benchmark_problems": len(self.items),
            "subset": len(tally.samples) < len(self.items),
            "n": n,
            "k": ks,
        }
        notes = list(self._notes(tally, truncated, fenced))
        similarities: Iterable[dict[str, Any]] = repeat({})
        if self.similarity.names:
            from ...metrics.code_similarity import compare_with_references

            comparison = compare_with_references(self.items, graded(), self.similarity)
            similarities = comparison.pair_values()
            metrics |= comparison.metrics(0, units=[output.item for output, _ in graded()])
            settings |= comparison.described()
            notes += comparison.notes()
        result = CodeResult(
            metrics,
            len(tally.samples),
            settings=settings,
            notes=notes,
            verdicts=dict(tally.kinds.most_common()),
            sampled=work.generated,
            tested=work.scored,
        )
        rows = (
            self._row(output, verdict, similarity)
            for (output, verdict), similarity in zip(graded(), similarities, strict=False)
        )
        return Summary(result, rows, tables.CODE_COLUMNS)

    def _row(self, output: Output, verdict: Verdict, similarity: dict[str, Any]) -> ScoreRow:
        problem = self.items[output.item]
        if output.fields is None:  # a model wrote it
            fields = {
                "task_id": problem.task_id,
                "sample": output.sample,
                "tokens": output.tokens,
                "truncated": output.truncated,
            }
            if output.form == "reply":
                fields["reply"] = output.text
            line = problem.fields | fields | {"completion": verdict.program(output.text)}
        else:
            fields = output.fields
            line = fields | {"completion": output.text}
        passed, outcome = verdict.passed, verdict.result
        line |= {"passed": passed, "result": outcome, "verdict": verdict.kind}
        line |= similarity
        if verdict.base_passed is not None:
            line["base_passed"] = verdict.base_passed
        if verdict.solution is not None:
            line["solution"] = verdict.solution
        task_id = str(problem.task_id)
        return ScoreRow(
            item=task_id,
            item_key=problem.key,
            sample=output.sample,
            prompt=problem.description or problem.prompt,
            completion=output.text,
            category=None,
            scorer="unit_tests",
            score=Score(passed, "pass@1", passed, None, verdict.reason),
            fields={name: value for name, value in (fields | similarity).items() if value != output.text},
            extra_columns=(
                *(task_id, problem.key, passed, outcome),
                *(verdict.kind, verdict.cpu_seconds, verdict.base_passed, verdict.solution),
            ),
            line=line,
        )

    def _notes(self, tally: Tally, truncated: int, fenced: int) -> Iterator[str]:
        problems, samples = len(tally.samples), tally.samples.total()
        if problems < len(self.items):
            yield f"A subset: {problems} of the {len(self.items)} problems of {self.benchmark.name}."
        if truncated:
            yield f"{truncated} of {samples} samples were cut off by --max-new-tokens or the model's window."
        if tally.weakly_tested:
            task_ids = ", ".join(map(self.item_name, sorted(tally.weakly_tested)))
            yield (
                f"A program that does nothing passes the tests of {len(tally.weakly_tested)} problem(s), "
                f"so a pass there says little: {task_ids}."
            )
        if fenced:
            yield (
                f"{fenced} of {samples} samples hold a code fence and do not compile. If they are chat "
                f"replies, give --extract to test the code in them."
            )


def check_similarity(problems: Iterable[Problem], similarity: MetricOptions) -> None:
    """Refuse, before any work, `--metrics` that cannot be had."""
    if similarity.names:
        from ...metrics.code_similarity import check_references  # only now, since it imports numpy

        check_references(problems, similarity)


def _is_unextracted_reply(output: Output, verdict: Verdict) -> bool:
    """Whether a file's sample was tested as it is, though it has a code fence as a chat reply would."""
    if output.fields is None or verdict.solution is not None:
        return False
    return any(fence in output.text for fence in _FENCES)
