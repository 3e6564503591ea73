"""How like its problem's reference solution each sample is."""

from collections.abc import Iterable, Sequence

from ...schemas.errors import InputError
from ...schemas.problems import Problem
from ...schemas.results import Graded
from .similarity.scoring import MAX_CHARACTERS, Comparison, check_metrics


def check(problems: Iterable[Problem], metrics: Sequence[str], language: str | None) -> None:
    check_metrics(metrics, language or "python")
    for problem in problems:
        if problem.reference is None:
            raise InputError(f"--metrics needs reference solutions, and problem {problem.task_id} has none")


def compare(
    problems: Sequence[Problem], samples: Iterable[Graded], metrics: Sequence[str], language: str | None
) -> Comparison:
    pairs = []
    for sample in samples:
        problem, text = problems[sample.problem], sample.verdict.solution
        texts = sample.text if text is None else text, problem.reference or ""
        pairs.append([_beyond(problem.prompt, each)[: MAX_CHARACTERS // 2] for each in texts])
    return Comparison(pairs, metrics, language or "python")


def _beyond(prompt: str, program: str) -> str:
    """What the prompt gave is no merit of the sample's, wherever a whole program repeats it."""
    if program.startswith(prompt):
        return program[len(prompt) :]
    given = {line.rstrip() for line in prompt.splitlines() if line.strip()}
    repeats_it = any(line.startswith(("def ", "class ")) and line in given for line in program.splitlines())
    return "".join(line for line in program.splitlines(True) if not (repeats_it and line.rstrip() in given))
