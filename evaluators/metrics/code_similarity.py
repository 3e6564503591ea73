"""How similar each sample is to its problem's reference solution."""

from collections.abc import Iterable, Sequence

from ...schemas.errors import InputError
from ...schemas.evaluation import Output
from ...schemas.grading import Verdict
from ...schemas.options import MetricOptions
from ...schemas.problems import Problem
from .similarity.scoring import MAX_CHARACTERS, SimilarityScores, check_metrics


def check_references(problems: Iterable[Problem], metrics: MetricOptions) -> None:
    check_metrics(metrics.names, metrics.language or "python")
    for problem in problems:
        if problem.reference is None:
            raise InputError(f"--metrics needs reference solutions, and problem {problem.task_id} has none")


def compare_with_references(
    problems: Sequence[Problem], samples: Iterable[tuple[Output, Verdict]], metrics: MetricOptions
) -> SimilarityScores:
    pairs = []
    for output, verdict in samples:
        problem = problems[output.item]
        programs = verdict.program(output.text), problem.reference or ""
        pairs.append(
            [_without_prompt(program, problem.prompt)[: MAX_CHARACTERS // 2] for program in programs]
        )
    return SimilarityScores(pairs, metrics.names, metrics.language or "python")


def _without_prompt(program: str, prompt: str) -> str:
    """Remove the prompt's lines from a program that repeats them, since they are no merit of the sample."""
    if program.startswith(prompt):
        return program[len(prompt) :]
    prompt_lines = {line.rstrip() for line in prompt.splitlines() if line.strip()}
    definitions = (line for line in program.splitlines() if line.startswith(("def ", "class ")))
    if prompt_lines.isdisjoint(definitions):
        return program
    return "".join(line for line in program.splitlines(keepends=True) if line.rstrip() not in prompt_lines)
