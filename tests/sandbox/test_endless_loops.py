"""A loop is called endless only if it is. The loops that end here first run long enough to be checked."""

import textwrap

import pytest
from support import RIGHT, grade

from stagewise.sandbox.pool import LocalSandbox
from stagewise.schemas.grading import Limits


@pytest.fixture(scope="module")
def sandbox():
    with LocalSandbox(Limits(cpu_seconds=20)) as box:
        yield box


def in_function(code):
    return f"def work():\n{textwrap.indent(code, '    ')}\nwork()\n{RIGHT}"


@pytest.mark.parametrize(
    "code",
    [
        "while True:\n    pass",
        "s = 'cba'\nwhile len(s) > 2:\n    s = ''.join(sorted(c for c in s))",
        "n, steps = 4, 0\nwhile n:\n    n = n // 2 if n % 2 == 0 else 3 * n + 1\n    steps += 1",
        "import math\na = [1.0, {'b': 2}]\nwhile a:\n    for _ in range(3):\n        a.reverse(); "
        "x = math.sqrt(2)",
    ],
)
def test_a_loop_that_repeats_its_state_is_ended_early(sandbox, code):
    for program in (code, in_function(code)):
        verdict = grade(sandbox, program)
        assert (verdict.kind, "never ends" in verdict.reason) == ("timeout", True)


@pytest.mark.parametrize(
    "code",
    [
        "i = 0\nwhile i < 3_000_000:\n    i += 1",
        "a = [[0]]\nwhile a[0][0] < 2_000_000:\n    a[0][0] += 1",
        "from time import process_time\nwhile process_time() < 0.3:\n    pass",
        "import random\nwhile random.random() > 2e-7:\n    pass",
        "it = iter([1] * 4_000_000 + [0])\nwhile any(it):\n    pass",
        "a = [1] * 4_000_000\npop = a.pop\nwhile pop() and a:\n    pass",
        "from time import process_time as len\nwhile len() < 0.3:\n    pass",
        "for _ in [0] * 1_000_000:\n    i = 0\n    while i < 2:\n        i += 1",
        "for _ in [0] * 5_000_000:\n    while True:\n        break",
        "while True:\n    for _ in [0] * 10_000_000:\n        pass\n    break",
        "while not all([True for _ in [0] * 10_000_000]):\n    pass",
        "for _ in range(6000):\n    s = '(' * 50 + ')' * 50\n    while s != (\n"
        "        s := s.replace('()', '')\n    ):\n        pass",
        "for _ in range(300_000):\n    a = [1]\n    while len(a) != (\n        a.clear() or 0\n    ):\n"
        "        pass",
        "import threading\nflag = []\nthreading.Timer(0.4, flag.append, [1]).start()\nwhile not flag:\n"
        "    pass",
        "import signal\nflag = []\nsignal.signal(signal.SIGALRM, lambda *_: flag.append(1))\n"
        "signal.setitimer(0, 0.4)\nwhile not flag:\n    pass",
        "def ones():\n    while True:\n        yield 1\nfor _ in zip(range(4_000_000), ones()):\n    pass",
    ],
    ids=lambda code: code[:40],
)
def test_a_loop_that_only_seems_to_repeat_runs_to_its_end(sandbox, code):
    for program in (f"{code}\n{RIGHT}", in_function(code)):
        verdict = grade(sandbox, program)
        assert verdict.passed, verdict
