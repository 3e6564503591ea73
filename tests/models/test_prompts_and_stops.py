"""The prompts of code problems, and where a sample ends. Nothing here needs a tokenizer."""

import json
from dataclasses import replace

import pytest
from support import ADD

from stagewise import InputError
from stagewise.evaluators.tasks.code.benchmark import read_benchmark
from stagewise.evaluators.tasks.code.layouts import read_problem
from stagewise.evaluators.tasks.code.prompts import choose_shots, prompt_for
from stagewise.models.local import stopping
from stagewise.schemas.generation import Prompt
from stagewise.schemas.rows import Row

FUNCTION = Prompt("f", "def f(x):\n", stop_at_dedent=True)
HUMANEVAL = read_benchmark("humaneval", "utf-8").problems


def test_a_comment_in_the_first_column_does_not_lose_the_body_before_it():
    assert stopping.end(FUNCTION, "def f(x):", "\n    return x\n# test\nf(1)") == len("\n    return x")


def test_no_humaneval_reference_is_cut_short():
    for problem in HUMANEVAL:
        prompt = prompt_for(problem, [], chat=False)
        shown = prompt.text.rstrip("\n")
        body = problem.reference[len(shown) :].rstrip()
        assert stopping.end(prompt, shown, f"{body}\nprint(1)") == len(body), problem.task_id


def test_a_problem_or_its_twin_is_never_its_own_shot():
    first, second = HUMANEVAL[:2]
    assert choose_shots(first, [first, replace(first, task_id="twin"), second], 1) == [second]
    with pytest.raises(InputError, match="--shots-from"):
        choose_shots(first, [first], 1)


def test_shots_are_solved_code_for_a_base_model_and_turns_for_a_chat_model():
    shot, problem = HUMANEVAL[23], HUMANEVAL[53]
    text, turns = prompt_for(problem, [shot], False).text, prompt_for(problem, [shot], True).turns
    assert text.startswith(shot.reference.strip()) and text.endswith(problem.prompt)
    assert len(turns) == 3 and shot.reference.strip() in turns[1] and problem.prompt.strip() in turns[2]


def test_a_chinese_problem_is_asked_in_chinese():
    row = json.loads(json.dumps(ADD).replace("Return the sum.", "返回两数之和。"))
    assert prompt_for(read_problem(Row("", row), 0), [], chat=True).turns[0].startswith("补全")
