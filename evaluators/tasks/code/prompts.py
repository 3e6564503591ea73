"""What a base model and a chat model are shown for a problem."""

import re
from collections.abc import Sequence
from itertools import islice

from ....schemas.errors import InputError
from ....schemas.generation import Prompt
from ....schemas.problems import Problem, StdioTests
from ...scripts import HAN

_NEXT_PROBLEM = ('\n"""', "\n```")
_USAGE = ("\nassert", "\nprint(", "\nif __name__")
_ENGLISH, _CHINESE = 0, 1  # indexes into each pair below
_COMPLETE = (
    "Complete this Python code. Reply with the whole function in one code block.",
    "补全下面的 Python 代码。请在一个代码块中给出完整的函数。",
)
_WRITE = (
    "Solve this in Python. Reply with the code in one code block.",
    "用 Python 解决下面的问题。请在一个代码块中给出代码。",
)
_STDIO = ("Read standard input and write standard output.", "从标准输入读取数据，并写到标准输出。")


def choose_shots(problem: Problem, pool: Sequence[Problem], count: int) -> list[Problem]:
    """Return the first solved problems of the pool that are not this one or a namesake of it."""

    def is_fair(other: Problem) -> bool:
        same_task = (other.prompt, other.description) == (problem.prompt, problem.description)
        namesake = problem.entry_point and other.entry_point == problem.entry_point
        return other.reference not in (None, problem.reference) and not same_task and not namesake

    shots = list(islice(filter(is_fair, pool), count))
    if len(shots) < count:
        raise InputError(
            f"--shots {count} needs that many other problems with a reference solution, and "
            f"{problem.task_id} has {len(shots)}. Give a file of solved problems with --shots-from."
        )
    return shots


def prompt_for(problem: Problem, shots: Sequence[Problem], chat: bool) -> Prompt:
    name = str(problem.task_id)
    if not (problem.prompt.strip() or problem.description.strip()):
        raise InputError(f"Problem {name} has no `prompt` to show a model")
    if chat:
        solved = [turn for shot in shots for turn in (_request(shot), _fenced(shot.reference or ""))]
        return Prompt(name, turns=(*solved, _request(problem)))
    text = "".join(f"{_docstring(shot)}{_tidy(shot.reference or '')}\n\n\n" for shot in shots)
    text += _docstring(problem) + problem.prompt
    if isinstance(problem.tests, StdioTests):
        return Prompt(name, text, stop=_NEXT_PROBLEM)
    if _ends_in_function(problem.prompt):
        return Prompt(name, text, stop_at_dedent=True)
    return Prompt(name, text, stop=_NEXT_PROBLEM + _USAGE)


def _ends_in_function(code: str) -> bool:
    """Whether the last definition is still open: what follows it is its docstring, or indented."""
    code = re.sub(r"""(?s)(\"{3}|'{3}).*?\1""", "''", code)
    outer = [line for line in code.splitlines() if line.strip() and line[0] not in " \t#)"]
    return bool(outer) and outer[-1].startswith(("def ", "async def ", "class "))


def _docstring(problem: Problem) -> str:
    return "" if problem.prompt.strip() else f'"""\n{problem.description.strip()}\n"""\n'


def _request(problem: Problem) -> str:
    has_code = bool(problem.prompt.strip())
    task = _fenced(problem.prompt) if has_code else problem.description.strip()
    # Code has many English words even in a Chinese task, so one Chinese character decides.
    language = _CHINESE if re.search(f"[{HAN}]", task) else _ENGLISH
    instruction = (_COMPLETE if has_code and _ends_in_function(problem.prompt) else _WRITE)[language]
    if isinstance(problem.tests, StdioTests):
        instruction += " " + _STDIO[language]
    return f"{instruction}\n\n{task}"


def _fenced(code: str) -> str:
    return f"```python\n{_tidy(code)}\n```"


def _tidy(code: str) -> str:
    return code.replace("\r\n", "\n").strip("\n").rstrip()
