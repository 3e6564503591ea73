import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import grade

from stagewise.sandbox.pool import LocalSandbox
from stagewise.schemas.grading import Limits
from stagewise.schemas.problems import CodeTests, Problem, StdioTests

PROMPT = (
    "from typing import List\n\n\ndef twice(x):\n    return 2 * x\n\n\n"
    'def total(xs: List[int]) -> int:\n    """Sum."""\n'
)
TOTAL = Problem("total", CodeTests("def check(f):\n    assert f([1, 2]) == 3"), PROMPT, entry_point="total")
CODE = "def total(xs: List[int]) -> int:\n    return sum(xs)"
WRONG = "def total(xs):\n    return 0"
INDENTED = "    " + CODE.replace("\n", "\n    ")

REPLIES = {
    "bare": CODE,
    "tagged fence": f"Sure!\n```python\n{CODE}\n```\nThat's all.",
    "untagged fence": f"Sure!\n```\n{CODE}\n```",
    "capital tag, CRLF": f"```Python\n{CODE}\n```".replace("\n", "\r\n"),
    "unclosed fence": f"Here:\n```py\n{CODE}",
    "closing fence only": f"{CODE}\n```\nIt returns the sum.",
    "closing fence, then an example": f"{CODE}\n```\nUse it so:\n```python\nprint(total([1]))\n```",
    "fences on shared lines": f"Here it is: ```python\n{CODE}``` Done.",
    "indented fence": f"1. Write it:\n    ```python\n{INDENTED}\n    ```",
    "indented, no fence": f"Here it is:\n\n{INDENTED}\n\nIt's simple.",
    "prose, no fence": f"Here's how (it's easy):\n\n{CODE}\n\nNote: sum\nThis works, doesn't it?",
    "Chinese prose": f"下面是代码：\n```python\n{CODE}\n```\n这个函数返回总和。",
    "other languages around": f"```bash\npip install x\n```\n```python\n{CODE}\n```\n```text\n3\n```",
    "drafts": f"First:\n```python\n{WRONG}\n```\nNo, better:\n```python\n{CODE}\n```",
    "the stub restated last": f"```python\n{CODE}\n```\nfills in\n```python\ndef total(xs):\n    pass\n```",
    "a last draft cut off": f"```python\n{CODE}\n```\nOr:\n```python\ndef total(xs):\n    return (",
    "reasoning": f"<think>\n```python\n{WRONG}\n```\n</think>\n```python\n{CODE}\n```",
    "reasoning opened by the template": f"Hmm ```python\n{WRONG}\n``` no.</think>{CODE}",
    "body": "    return sum(xs)",
    "fenced body": "```python\n    s = sum(xs)\n    return s\n```",
    "flush body": "```python\ns = 0\nfor x in xs:\n    s += x\nreturn s\n```",
    "body without its first indent": "s = 0\n    for x in xs:\n        s += x\n    return s",
    "body between prose": "The body:\n    return sum(xs)\nIt sums.",
    "body and a helper": "    return add(xs)\n\ndef add(xs):\n    return sum(xs)",
    "future import": f"```python\nfrom __future__ import annotations\n{CODE.replace('int:', 'Later:')}\n```",
    "the prompt's helper": "```python\ndef total(xs):\n    return twice(sum(xs)) // 2\n```",
    "helpers in other blocks": "```python\nimport math\n```\n```python\ndef add(xs):\n"
    "    return math.fsum(xs)\n```\n"
    "```python\ndef total(xs):\n    return add(xs)\n```",
    "a table filled at the top": (
        "```python\nT = {}\nfor i in range(9):\n    T[i] = i\ndef total(xs):\n    return T[sum(xs)]\n```"
    ),
    "main block": f"```python\n{CODE}\nif __name__ == '__main__':\n    total(input())\n```",
    "its own wrong tests": (
        f"```python\nimport pytest\n{CODE}\nassert total([]) == 1\nxs = total(None)\nprint(xs)\n```"
    ),
    "a fence in a docstring": (
        '```python\ndef total(xs):\n    """Use:\n    ```\n    total([1])\n'
        '    ```\n    """\n    return sum(xs)\n```'
    ),
    "a fence in a string": "```python\ndef total(xs):\n    mark = '```'\n    return sum(xs)\n```",
}


@pytest.fixture(scope="module")
def sandbox():
    with LocalSandbox(Limits()) as box:
        yield box


@pytest.mark.parametrize("form", REPLIES)
def test_the_code_is_found_in_a_reply(sandbox, form):
    verdict = grade(sandbox, REPLIES[form], TOTAL, "reply")
    assert verdict.passed, verdict
    assert grade(sandbox, verdict.solution, TOTAL).passed


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot help with that.",
        f"<think>Perhaps:\n```python\n{CODE}\n```\nbut",
        f"<think>\n```python\n{CODE}\n```\n</think>I give up.",
        f"```python\n{CODE}\n```\nBetter:\n```python\n{WRONG}\n```",
    ],
)
def test_a_reply_without_a_right_final_answer_fails(sandbox, reply):
    assert not grade(sandbox, reply, TOTAL, "reply").passed


@pytest.mark.parametrize(
    "reply",
    [
        "```python\ndef main():\n    print(2 * int(input()))\nif __name__ == '__main__':\n    main()\n"
        "```\n```\n4\n```",
        "```python\nprint(int(input()))\n```\nFixed:\n```python\nprint(2 * int(input()))\n```",
        "Double it, that's all:\n\nn = int(input())\nprint(2 * n)\n\nDone",
    ],
)
def test_a_script_is_found_with_its_main_block(sandbox, reply):
    assert grade(sandbox, reply, Problem("double", StdioTests((("2\n", "4\n"),))), "reply").passed


@given(
    st.lists(
        st.sampled_from(["```", "```python", "\n", "    ", "def total(", "):", '"""', "</think>", "x", "\0"])
    )
)
def test_any_reply_gets_a_verdict_on_its_code_and_never_on_the_extraction(sandbox, parts):
    verdict = grade(sandbox, "".join(parts), TOTAL, "reply")
    assert not verdict.passed
    assert verdict.solution or verdict.kind == "syntax error"
