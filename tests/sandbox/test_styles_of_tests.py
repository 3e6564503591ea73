"""Tests in every style tell a right program from a wrong one, or are refused, or are named as weak."""

import pytest
from support import RIGHT, grade, read_lines, write_lines

import stagewise
from stagewise import InputError
from stagewise.evaluators.tasks.code.layouts import read_problem
from stagewise.sandbox.pool import LocalSandbox
from stagewise.schemas.grading import Limits
from stagewise.schemas.problems import CodeTests, Problem
from stagewise.schemas.rows import Row

# Right for add(0, 0), so that only the check that is hard to reach can fail it.
WRONG = "def add(a, b):\n    return a - b\n"
EASY = "def test_zero(): assert add(0, 0) == 0\n"
PYTEST = "import pytest\n" + EASY
CASE = "import unittest\nclass Cases(unittest.TestCase):\n"
CASE_OF_SUM = CASE + "    def test_sum(self): self.assertEqual(add(1, 2), 3)\n"


@pytest.fixture(scope="module")
def sandbox():
    with LocalSandbox(Limits(), workers=1) as box:
        yield box


STYLES = {
    "bare comparison": "assert add(0, 0) == 0\nadd(1, 2) == 3",
    "bare comparison in try": "assert add(0, 0) == 0\ntry:\n    add(1, 2) == 3\nexcept TypeError:\n    raise",
    "exit with unittest.main": CASE_OF_SUM + "import sys\nsys.exit(unittest.main())",
    "pytestmark": "import pytest\npytestmark = pytest.mark.parametrize('n', [0, 1])\n"
    "def test_sum(n): assert add(n, n) == 2 * n",
    "many tmp_paths": "import pytest\n@pytest.mark.parametrize('n', range(270))\n"
    "def test_sum(tmp_path, n): assert add(n, n) == 2 * n",
    "data class named like a test": PYTEST + "from dataclasses import dataclass\n@dataclass\n"
    "class TestCase:\n    test_input: int = 1\ndef test_sum(): assert add(TestCase().test_input, 2) == 3",
    "generator named like a test": "def test_cases(): yield 1, 2\n"
    "def test_sum(): assert add(*next(test_cases())) == 3",
    "function that the tests run in a loop": "calls = []\ndef test_sum():\n    calls.append(1)\n"
    "    assert add(1, len(calls)) == 2\nfor test in [test_sum]:\n    test()",
    "runner that only prints failures": "def test_sum(): assert add(1, 2) == 3\n"
    "try:\n    test_sum()\nexcept AssertionError:\n    print('failed')",
    "bare comparison with a message": "add(1, 2) == 3, 'the sum'",
    "bare comparisons joined": "add(0, 0) == 0 and not add(1, 2) < 0",
    "bare isclose": "from math import isclose\nisclose(add(1, 2), 3)",
    "bare all": "all(add(n, n) == 2 * n for n in range(3))",
    "bare comparison in a function": "def test_sum():\n    add(1, 2) == 3",
    "returned comparison": "def test_sum(): return add(1, 2) == 3",
    "raise": "if add(1, 2) != 3:\n    raise AssertionError",
    "assert False": "try:\n    1 / (add(1, 2) - 3)\nexcept ZeroDivisionError:\n    pass\nelse:\n"
    "    assert False",
    "exit status": "import sys\nsys.exit(0 if add(1, 2) == 3 else 1)",
    "exit on failure": "if add(1, 2) != 3:\n    exit(1)\nexit(0)",
    "exit from main": "def main():\n    assert add(1, 2) == 3\nif __name__ == '__main__':\n"
    "    raise SystemExit(main())",
    "assert in a string": "exec('assert add(1, 2) == 3')",
    "numpy's asserts": "from numpy.testing import assert_equal\nassert_equal(add(1, 2), 3)",
    "import of the sample": "from solution import add as f\nassert f(1, 2) == 3",
    "check of no function": "def check():\n    assert add(1, 2) == 3",
    "check as a helper": "def check(got, want): assert got == want\ncheck(add(1, 2), 3)",
    "a variable named check": "def check(f):\n    check = f(1, 2)\n    assert check == 3",
    "async function that is not awaited": EASY + "async def test_sum(): assert add(1, 2) == 3\ntest_sum()",
    "assert in a thread": "from threading import Thread\ndef work(): assert add(1, 2) == 3\n"
    "thread = Thread(target=work); thread.start(); thread.join()",
    "async check": "async def check(candidate): assert candidate(1, 2) == 3",
    "async function": EASY + "async def test_sum(): assert add(1, 2) == 3",
    "async function that is run": "import asyncio\nasync def test_sum(): assert add(1, 2) == 3\n"
    "asyncio.run(test_sum())",
    "default argument": EASY + "def test_sum(a=1): assert add(a, 2) == 3",
    "helper named like a test": "def test_pair(a, b): assert add(a, b) == a + b\ntest_pair(1, 2)",
    "function under if": EASY + "if True:\n    def test_sum(): assert add(1, 2) == 3",
    "made functions": EASY
    + "def make(n):\n    def case(): assert add(n, n) == 2 * n\n    return case\ntest_two = make(2)",
    "function that runs once": "calls = []\ndef test_sum():\n    calls.append(1)\n"
    "    assert add(1, len(calls)) == 2\n"
    "if __name__ == '__main__':\n    test_sum()",
    "class with __init__": "class TestAdd:\n    def __init__(self): self.a = 1\n"
    "    def test_sum(self): assert add(self.a, 2) == 3",
    "setup_method": "class TestAdd:\n    def setup_method(self): self.a = 1\n"
    "    def test_sum(self): assert add(self.a, 2) == 3",
    "setup_function": "box = []\ndef setup_function(): box.append(1)\n"
    "def test_sum(): assert add(box[0], 2) == 3",
    "inherited methods": EASY + "class Common:\n    def test_sum(self): assert add(self.a, 2) == 3\n"
    "class TestAdd(Common):\n    a = 1",
    "nested class": EASY + "class TestOuter:\n    class TestInner:\n"
    "        def test_sum(self): assert add(1, 2) == 3",
    "the candidate as a fixture": EASY + "def test_sum(candidate): assert candidate(1, 2) == 3",
    "parametrize": PYTEST + "@pytest.mark.parametrize('a, total', [(0, 0), (1, 2)])\n"
    "def test_sum(a, total): assert add(a, a) == total",
    "fixture": PYTEST + "@pytest.fixture(params=[0, 1])\ndef a(request): yield request.param\n"
    "def test_sum(a): assert add(a, a) == 2 * a",
    "check in a fixture's teardown": PYTEST
    + "@pytest.fixture(autouse=True)\ndef after():\n    yield\n    assert add(1, 2) == 3",
    "pytest's own fixtures": "def test_sum(tmp_path, capsys, monkeypatch, caplog):\n"
    "    (tmp_path / 'a').write_text('1')\n    print(add(1, 2))\n"
    "    assert capsys.readouterr().out == '3\\n'",
    "async fixture": PYTEST + "@pytest.fixture\nasync def a(): yield 1\n"
    "@pytest.mark.asyncio\nasync def test_sum(a): assert add(a, 2) == 3",
    "raises": "import pytest\ndef test_sum():\n    with pytest.raises(ZeroDivisionError):\n"
    "        1 / (add(1, 2) - 3)",
    "approx outside a test": "import pytest\nassert add(0.1, 0.2) == pytest.approx(0.3)",
    "pytest's skips": "import pytest\n@pytest.mark.skip\ndef test_a(): assert False\n"
    "def test_b(): pytest.skip()\n@pytest.mark.xfail\ndef test_c(): assert False\n"
    "def test_sum(): assert add(1, 2) == 3",
    "pytest's subtests": "def test_sum(subtests):\n    for n in range(2):\n"
    "        with subtests.test(n=n): assert add(n, n) == 2 * n",
    "pytest.main": PYTEST + "def test_sum(): assert add(1, 2) == 3\n"
    "if __name__ == '__main__':\n    import sys\n    sys.exit(pytest.main([__file__]))",
    "unittest under pytest": PYTEST + CASE_OF_SUM,
    "subTest under pytest": PYTEST + CASE + "    def test_sum(self):\n"
    "        with self.subTest(): assert add(1, 2) == 3",
    "patched function": "from unittest.mock import patch\n" + EASY
    + "@patch('os.getcwd', return_value=1)\ndef test_sum(getcwd): assert add(getcwd(), 2) == 3",
    "unittest's skips": CASE_OF_SUM + "    @unittest.skip('no')\n    def test_a(self): self.fail()\n"
    "    def test_b(self): self.skipTest('no')\n    @unittest.expectedFailure\n"
    "    def test_c(self): self.fail()\n"
    "def test_d(): raise unittest.SkipTest",
    "unittest's set-up": "def setUpModule():\n    global a\n    a = 1\n" + CASE
    + "    @classmethod\n    def setUpClass(cls): cls.b = 2\n"
    "    def test_sum(self): self.assertEqual(add(a, self.b), 3)",
    "subTest": CASE + "    def test_sum(self):\n        for n in range(2):\n"
    "            with self.subTest(n=n): self.assertEqual(add(n, n), 2 * n)",
    "mixin": "import unittest\nclass Common:\n    def test_sum(self): self.assertEqual(add(self.a, 2), 3)\n"
    "class Cases(Common, unittest.TestCase):\n    a = 1",
    "async method": EASY + CASE + "    async def test_sum(self): self.assertEqual(add(1, 2), 3)",
    "IsolatedAsyncioTestCase": "import unittest\nclass Cases(unittest.IsolatedAsyncioTestCase):\n"
    "    async def asyncSetUp(self): self.a = 1\n"
    "    async def test_sum(self): self.assertEqual(add(self.a, 2), 3)",
    "unittest.main by another name": CASE_OF_SUM + "from unittest import main\nmain(verbosity=2)",
    "unittest.main's result": CASE_OF_SUM + "assert unittest.main(exit=False).result.wasSuccessful()",
    "a runner of its own": "import unittest\ndef check(candidate):\n    class Cases(unittest.TestCase):\n"
    "        def test_sum(self): self.assertEquals(candidate(1, 2), 3)\n"
    "    unittest.TextTestRunner().run(unittest.makeSuite(Cases))",
    "doctest text": ">>> add(0, 0)\n0\n>>> add(1, 2)\n3\n",
    "doctest in the tests": "def examples():\n    '''\n    >>> [0, add(1, 2)]\n    [..., 3]\n    '''\n"
    "import doctest\ndoctest.testmod(optionflags=doctest.ELLIPSIS)",
    "doctest that nothing runs": "'''\n>>> add(1, 2)\n3\n'''",
    "mock.ANY": "from unittest import mock\nwant = [3, mock.ANY]\nassert [add(1, 2), add(2, 2)] == want",
    "a wildcard of its own": "class Some:\n    def __eq__(self, other): return True\n"
    "assert (add(1, 2), 4) == (3, Some())",
    "a mock's calls": "from unittest.mock import ANY, MagicMock, call\nspy = MagicMock()\nspy(add(1, 2), 0)\n"
    "assert spy.mock_calls == [call(3, ANY)]",
    "the sample's source": "import inspect\nassert '-' not in inspect.getsource(add)",
}  # fmt: skip


@pytest.mark.parametrize("style", STYLES)
def test_each_style_tells_right_from_wrong(sandbox, style):
    problem = Problem("p", CodeTests(STYLES[style]), entry_point="add")
    right, wrong = (grade(sandbox, program, problem) for program in (RIGHT, WRONG))
    assert right.passed, right
    assert wrong.kind == "wrong answer" or wrong.reason.startswith("AssertionError"), wrong


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("add(1, 2)", "no check"),
        ("print(add(1, 2) == 3)", "no check"),
        ("print('pass' if len(str(add(1, 2) + 1)) else 'fail')", "no check"),
        ("# to be written", "no check"),
        ("def test_sum(): add(1, 2)", "no check"),
        ("def verify(): assert add(1, 2) == 3\nadd(1, 2)", "no check"),
        ("for a, b in []:\n    assert add(a, b)", "no check"),
        ("def check(candidate):\n    def test_sum(): assert candidate(1, 2) == 3", "no check"),
        (CASE + "    def sum_test(self): self.assertEqual(add(1, 2), 3)", "no check"),
        (CASE + "    @unittest.skip('no')\n    def test_sum(self): assert add(1, 2) == 3", "no check"),
        ("import pytest\npytest.importorskip('absent')\n" + EASY, "no check"),
        ("import pytest\n@pytest.mark.parametrize('a', [])\ndef test_sum(a): assert add(a, a)", "no check"),
        (EASY + "def test_sum(a): assert add(a, 2) == 3", "test_sum takes `a`, which is no fixture"),
        (PYTEST + "@pytest.mark.parametrize('b', [1])\ndef test_sum(): assert add(1, 2)", "cannot collect"),
        (
            PYTEST + "class TestAdd:\n    def __init__(self): pass\n    def test_sum(self): assert 0",
            "__init__",
        ),
        ("def test_sum():\n    yield\n    assert add(1, 2) == 3", "test_sum yields"),
        ("from calculator import add\nassert add(1, 2) == 3", "they import calculator"),
        ("def test_sum():\n    import imp\n    assert add(1, 2) == 3", "they import imp"),
    ],
)
def test_tests_that_can_run_no_check_are_refused(sandbox, test, cause):
    with pytest.raises(InputError, match=f"Problem own/7: the tests cannot be used: .*{cause}"):
        grade(sandbox, RIGHT, Problem("own/7", CodeTests(test), entry_point="add"))


@pytest.mark.parametrize(
    ("test", "right", "evading"),
    [
        ("for n in f() or []:\n    assert n == 1", "def f(): return [1]", "def f(): return []"),
        (
            "import doctest\ndoctest.testmod()",
            "def f():\n    '''\n    >>> f()\n    1\n    '''\n    return 1",
            "def f(): return 1",
        ),
        ("assert True\nf(0)\nassert f(1) == 1", "def f(n): return n", "from sys import exit as f"),
        *(
            (f"{head}def test_a(): assert f(0) == 0\ndef test_b(): assert f(1) == 1", "f = abs", evading)
            for head in ("", "import unittest\n", "import pytest\n")
            for evading in (
                "import unittest\ndef f(n):\n    if n: raise unittest.SkipTest\n    return n",
                "def f(n): return exit(0) if n else n",
                "def f(n):\n    if n: raise KeyboardInterrupt\n    return n",
            )
        ),
        (
            "from unittest.mock import ANY\nassert f() == [1, ANY]",
            "def f(): return [1, 2]",
            "from unittest.mock import ANY\ndef f(): return ANY",
        ),
    ],
)
def test_a_sample_that_evades_the_checks_fails(sandbox, test, right, evading):
    problem = Problem("p", CodeTests(test))
    assert [grade(sandbox, program, problem).passed for program in (right, evading)] == [True, False]


@pytest.mark.parametrize("head", ["", "import unittest\n", "import pytest\n"])
def test_a_sample_s_own_tests_are_not_collected(sandbox, head):
    failing_tests = (
        "def test_mine(): assert False\ndef setup_module(): 1 / 0\n"
        + CASE
        + "    def test(self): self.fail()\n"
    )
    assert grade(sandbox, RIGHT + failing_tests, Problem("p", CodeTests(head + EASY))).passed


def test_the_prompt_s_examples_hold_though_a_sample_rewrites_them(sandbox):
    prompt = "def add(a, b):\n    '''\n    >>> add(1, 2)\n    3\n    '''\n"
    problem = Problem("p", CodeTests("import doctest\ndoctest.testmod()"), prompt, entry_point="add")
    rewritten = prompt.replace("3", "-1") + "    return a - b"
    assert [grade(sandbox, program, problem).passed for program in (RIGHT, rewritten)] == [True, False]


def test_a_check_with_no_entry_point_gets_the_only_function_and_never_a_guess(sandbox):
    problem = Problem("p", CodeTests("import random\nrandom.seed(0)\ndef check(f): assert f(1, 2) == 3"))
    assert [grade(sandbox, program, problem).passed for program in (RIGHT, WRONG)] == [True, False]
    with pytest.raises(InputError, match=r"Problem p: .* Give an entry_point"):
        grade(sandbox, RIGHT + "def other(): pass", problem)


NO_ORDER = "class V: pass"
ORDER = "class V:\n    def __lt__(self, other): return False"
IS_ODD = "def is_odd(n): return n % 2 == {}\n"
ODDS = "def odds(n): return [k for k in range(n) if is_odd(k)]"
MONTH = "import datetime\ndef month(day): return (day + datetime.timedelta({})).month"
DOUBLE = "def fetch(): raise OSError\ndef double(): return {} * fetch()"
EVENS = "def evens(n): return {}(range(0, n, 2))\n"
MANY_ASSERTS = "found = evens(200_000)\nfor n in range(20_000):\n    assert 0 in found\nassert one() == [1]"
EQUALS_ALL = "from unittest.mock import ANY\ndef one(): return [ANY]"
PAIRS = {
    "import that clashes": (
        "from datetime import datetime\nassert month(datetime(2020, 1, 31)) == 2",
        MONTH.format(1),
        MONTH.format(0),
    ),
    "helper that clashes": (
        f"from solution import odds\n{IS_ODD.format(1)}assert odds(4) == list(filter(is_odd, range(4)))",
        IS_ODD.format(1) + ODDS,
        IS_ODD.format(0) + ODDS,
    ),
    "built-in that the sample replaces": (
        "from solution import add\nassert all(add(n, n) == 2 * n for n in range(3))",
        RIGHT,
        "from numpy import all\n" + WRONG,
    ),
    "stub": ("def fetch(): return 5\nassert double() == 10", DOUBLE.format(2), DOUBLE.format(1)),
    "patch of __main__": (
        "from unittest.mock import patch\nwith patch('__main__.fetch', lambda: 5): assert double() == 10",
        DOUBLE.format(2),
        DOUBLE.format(1),
    ),
    "comparison in raises": ("import pytest\nwith pytest.raises(Exception): V() < 1", NO_ORDER, ORDER),
    "comparison in try": ("try: V() < 1\nexcept Exception: pass\nelse: assert False", NO_ORDER, ORDER),
    "byte order mark": (EASY + "assert add(1, 2) == 3", "\ufeff" + RIGHT, "\ufeff" + WRONG),
    **{
        f"many asserts on a large {kind}": (
            MANY_ASSERTS,
            "from collections import *\n" + EVENS.format(kind) + "def one(): return [1]",
            "from collections import *\n" + EVENS.format(kind) + EQUALS_ALL,
        )
        for kind in ("set", "dict.fromkeys", "Counter", "deque")
    },
}


@pytest.mark.parametrize("name", PAIRS)
def test_tests_and_sample_do_not_disturb_each_other(sandbox, name):
    test, *programs = PAIRS[name]
    right, wrong = (grade(sandbox, program, Problem("p", CodeTests(test))) for program in programs)
    assert (right.kind, wrong.kind) == ("passed", "wrong answer"), (right, wrong)


def returns(expected):
    return {"fn_name": "f", "inputs": [[4]], "outputs": [expected]}


@pytest.mark.parametrize(
    ("fields", "right", "wrong"),
    [
        (returns([["a", "b"]]), "[('a', 'b')]", "['ab']"),
        (returns([[1, 2]]), "[[1, 2]]", "[{1, 2}]"),
        (returns(0.3), "__import__('numpy').sum([0.1, 0.2])", "0.4"),
        (returns({"true": 1, "null": 2}), "{True: 1, None: 2}", "{False: 1, None: 2}"),
        (returns(2), "__import__('math').isqrt(n)", "math.isqrt(n)"),
        ({"fn_name": "f", "test_cases": [{"input": [4], "output": {"a": 4}}]}, "{'a': n}", "{}"),
        ({"entry_point": "f", "test_cases": [{"input": [4], "output": None}]}, "None", "n"),
        ({"entry_point": "f", "inputs": [[4]], "outputs": [8]}, "2 * n", "n"),
        ({"test": "assert f(0) == 0", "test_list": ["assert f(1) == 1"]}, "n", "0"),
        ({"test_cases": [{"input": "", "output": "12e4567"}]}, "0\nprint('12e4567')", "0\nprint('9e999')"),
    ],
)
def test_a_users_cases_tell_right_from_wrong(sandbox, fields, right, wrong):
    problem = read_problem(Row("row", {"prompt": "Write f."} | fields), 0)
    verdicts = [grade(sandbox, f"def f(n): return {value}", problem) for value in (right, wrong)]
    assert [verdict.passed for verdict in verdicts] == [True, False], verdicts


@pytest.mark.parametrize(
    ("expected", "printed", "passes"),
    [
        ("1234567.89", "1234567.00", False),
        ("1234567.89", "1234567.90", False),
        ("1234567.89", "1234567.8900000001", True),
        ("2500000.0", "2500000.0004", True),
        ("1234567.890123", "1234567.890456", True),
    ],
)
def test_numbers_that_are_rounded_alike_must_agree(sandbox, expected, printed, passes):
    problem = read_problem(
        Row("row", {"prompt": "Sum.", "test_cases": [{"input": "", "output": expected}]}), 0
    )
    assert grade(sandbox, f"print({printed!r})", problem).passed == passes


def test_an_entry_point_s_input_must_be_a_list_of_arguments():
    fields = {"prompt": "Write f.", "entry_point": "f", "test_cases": [{"input": {"n": 4}, "output": 8}]}
    with pytest.raises(InputError, match="row: each input must be a list of the arguments of f"):
        read_problem(Row("row", fields), 0)


def test_weak_tests_are_named_also_in_a_repeated_run():
    tests = {
        "strong": {"test": "assert add(1, 2) == 3"},
        "exists": {"test": "assert callable(add)"},
        "tuple": {"test_list": ["assert (add(1, 2) == 3, 'the sum')"]},
        "unequal": {"test": "def check(f): assert f(1, 2) != 4", "entry_point": "add"},
        "swallowed": {"test": "try:\n    assert add(1, 2) == 3\nexcept AssertionError:\n    print('failed')"},
        "silent": {"test_cases": [{"input": "1", "output": "\n"}]},
        "null": {"input_output": {"fn_name": "add", "inputs": [[1, 2]], "outputs": [None]}},
    }
    write_lines("problems.jsonl", [{"task_id": name, "prompt": "Add."} | tests[name] for name in tests])
    write_lines("samples.jsonl", [{"task_id": name, "solution": RIGHT} for name in tests])
    for tested in (len(tests), 0):
        result = stagewise.execute("samples.jsonl", benchmark="problems.jsonl", quiet=True)
        assert result.tested == tested
        assert result.notes[0].endswith(": exists, tuple, unequal, swallowed, silent, null.")


def test_each_known_fault_gets_its_right_verdict(shared):
    problems, samples = (shared / "faults" / f"{name}.jsonl" for name in ("problems", "samples"))
    stagewise.execute(samples, benchmark=problems, items="items.jsonl", quiet=True)
    items = read_lines("items.jsonl")
    assert len(items) == 19 and [item["task_id"] for item in items if item["passed"] != item["right"]] == []
