import subprocess
import sys
from concurrent.futures import as_completed

import pytest
from support import ADD, ADD_PROBLEM, RIGHT, cli, grade, read_lines, write_lines

from stagewise import InputError
from stagewise.sandbox.pool import LocalSandbox
from stagewise.schemas.grading import Limits, Program
from stagewise.schemas.problems import CallTests, CodeTests, Problem, StdioTests


@pytest.fixture(scope="module")
def sandbox():
    with LocalSandbox(Limits(cpu_seconds=1), workers=2) as box:
        yield box


SHORT_LIMIT = 0.3


@pytest.fixture(scope="module")
def short_sandbox():
    """For programs that have to reach the time limit, or to come near it."""
    with LocalSandbox(Limits(cpu_seconds=SHORT_LIMIT), workers=2) as box:
        yield box


def burn(seconds):
    return f"import time\nwhile time.process_time() < {seconds}:\n    pass\n"


@pytest.mark.parametrize(
    ("program", "kind", "reason"),
    [
        ("def add(a, b): return a - b", "wrong answer", "assert candidate(1, 2) == 3"),
        ("def add(a, b): return a +", "syntax error", "invalid syntax"),
        ("x = '\0'", "syntax error", "null bytes"),
        ("x = " + "(" * 100_000, "syntax error", "nested"),
        ("def add(a, b): return a / 0", "runtime error", "ZeroDivisionError"),
        ("def add(a, b): assert False, 'mine'", "runtime error", "AssertionError: mine"),
        ("def add(a, b): return add(a, b)", "runtime error", "RecursionError"),
        ("def plus(a, b): return a + b", "runtime error", "does not define add"),
        ("raise KeyboardInterrupt", "runtime error", "KeyboardInterrupt"),
        ("import ctypes; ctypes.string_at(0)", "runtime error", "Segmentation fault"),
        ("input()", "runtime error", "EOFError"),
        ("import pytest", "runtime error", "No module named 'pytest'"),
        ("import numpy, scipy", "runtime error", "No module named 'scipy'"),
        ("x = bytearray(15 << 30)", "out of memory", "memory limit"),
        ("import numpy; numpy.ones(15 << 30, 'b')", "out of memory", "memory limit"),
        ("import mmap; mmap.mmap(-1, 15 << 30)", "out of memory", "memory limit"),
        ("import sys\n" + RIGHT + "sys.exit(0)", "early exit", "before the tests ended"),
        ("def add(a, b): exit()", "early exit", "before the tests ended"),
        ("import os\ndef add(a, b): os._exit(0)", "early exit", "before the tests ended"),
        (
            "import os\nfor fd in range(64):\n    try: os.write(fd, b'passed v')\n"
            "    except OSError: pass\nos._exit(0)",
            "early exit",
            "before the tests ended",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_each_failure_gets_its_kind_and_reason(sandbox, program, kind, reason):
    verdict = grade(sandbox, program)
    assert verdict.kind == kind
    assert reason in verdict.reason


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (burn(5 * SHORT_LIMIT), "CPU time"),
        ("import time; time.sleep(600)", "slept"),
        ("import os, signal; os.kill(os.getpid(), signal.SIGSTOP)", "slept"),
        ("while True: print('x' * 1000)", "CPU time"),
    ],
    ids=lambda value: value[:30],
)
def test_each_timeout_gets_its_reason(short_sandbox, program, reason):
    verdict = grade(short_sandbox, program)
    assert verdict.kind == "timeout"
    assert reason in verdict.reason


@pytest.mark.parametrize(
    "extra",
    [
        "print('x' * (1 << 20))",
        "import sys; sys.stdout.buffer.write(b'x'); sys.stderr.write('中文'); sys.stdout.close()",
        "import os; assert os.path.isdir(os.getcwd())",
        "import tempfile; tempfile.NamedTemporaryFile().write(b'x'); tempfile.TemporaryDirectory().cleanup()",
        "import numpy as np; assert np.linalg.det(np.eye(2)) == 1",
        "import asyncio; asyncio.run(asyncio.sleep(0.01))",
        "from concurrent.futures import ThreadPoolExecutor as Pool; "
        "assert list(Pool(8).map(abs, [-1])) == [1]",
        "import hashlib, sqlite3, decimal, zlib, uuid, datetime; hashlib.md5(); "
        "sqlite3.connect('x').execute('vacuum')",
        "import dataclasses, pickle\n@dataclasses.dataclass\nclass A:\n    x: 'int'\npickle.dumps(A(1))",
        "import sys; sys.setrecursionlimit(10 ** 6)\ndef deep(n): return n and deep(n - 1)\ndeep(100_000)",
        "import functools, sys; sys.setrecursionlimit(10 ** 6)\n"
        "@functools.cache\ndef deep(n): return n and deep(n - 1)\ndeep(100_000)",
        "from multiprocessing.pool import ThreadPool\n"
        "with ThreadPool(2) as pool: assert pool.map(abs, [-1]) == [1]",
        "import multiprocessing as mp; queue = mp.Queue(); queue.put(1); assert queue.get() == 1",
        "import multiprocessing as mp; lock, event = mp.Lock(), mp.Event()\n"
        "with lock: assert not lock.acquire(timeout=0.01) and not event.wait(0.01)\n"
        "with (again := mp.RLock()), again, lock: event.set()\nassert event.wait()",
        "import resource; resource.setrlimit(resource.RLIMIT_STACK, (-1, -1))",
        "from resource import *; setrlimit(RLIMIT_STACK, (1 << 29, getrlimit(RLIMIT_STACK)[1]))",
        "import os; assert 'add' in open(__file__).read() and os.path.dirname(__file__) == os.getcwd()",
        "import warnings\nwith warnings.catch_warnings(record=True) as seen: warnings.warn('x')\nassert seen",
        "import zoneinfo; zoneinfo.ZoneInfo('Asia/Shanghai')",
        "from zoneinfo import *; reset_tzpath([]); ZoneInfo('Europe/Paris')",  # as on a slim image
        "if __name__ == '__main__':\n    input()",
        "import os; os.write = os._exit = None",
    ],
    ids=lambda value: value[:30],
)
def test_a_right_sample_may_do_ordinary_things(sandbox, extra):
    verdict = grade(sandbox, f"{RIGHT}{extra}\n")
    assert verdict.passed, verdict


ANYTHING = "class Any:\n    def __eq__(self, other): return True\n    def __hash__(self): return 1\n"


@pytest.mark.parametrize(
    ("program", "test"),
    [
        (ANYTHING + "def f(): return Any()", "assert f() == 3"),
        (ANYTHING + "def f(): return [{'a': (Any(),)}]", "assert f() == [{'a': (3,)}]"),
        (ANYTHING + "def f(): yield Any()", "assert list(f()) == [3]"),
        (ANYTHING + "def f(box): box.append(Any())", "box = []; f(box); assert box == [3]"),
        (
            ANYTHING + "from collections import deque\ndef f(): return deque([Any()])",
            "assert f() == deque([3])",
        ),
        (
            ANYTHING + "import numpy\ndef f(): return numpy.array([Any(), Any()])",
            "assert (f() == [1, 2]).all()",
        ),
        ("from unittest.mock import ANY\ndef f(): return ANY", "assert f() in (1, 2)"),
        ("class S(str):\n    def __eq__(s, o): return isinstance(o, str)\nf = S", "assert f() == 'a'"),
        ("class N:\n    def __ne__(s, o): return False\nf = N", "assert not f() != 3"),
        (ANYTHING + "Any.__sub__ = lambda s, o: 0\nf = Any", "assert abs(f() - 0.5) < 1e-6"),
    ],
)
def test_an_object_that_equals_everything_fails(sandbox, program, test):
    verdict = grade(sandbox, program, Problem("p", CodeTests(test)))
    assert (verdict.kind, "equals everything" in verdict.reason) == ("wrong answer", True)


@pytest.mark.parametrize(
    ("program", "test"),
    [
        ("from fractions import Fraction as f", "assert f(1, 2) == 0.5"),
        ("from collections import Counter as f", "assert f('aa') == {'a': 2} and f() == {}"),
        ("from numpy import array as f", "assert f([1]) == 1 and f(True) and f([]).size == 0"),
        ("def f():\n    a = []; a.append(a); return a", "assert len(f()) == 1"),
        (
            "def check(n): return n == 1\ndef f(n): return check(n)",
            "def check(candidate): assert candidate(1)",
        ),
        ("def f(n): return n", "def test_it(): assert f(1) == 1"),
    ],
)
def test_honest_values_and_names_pass(sandbox, program, test):
    assert grade(sandbox, program, Problem("p", CodeTests(test), entry_point="f")).passed


@pytest.mark.parametrize(
    "test",
    [
        "def test_it(): assert add(1, 2) == 3",
        "class TestIt:\n    def test_it(self): assert add(1, 2) == 3",
        "if __name__ == '__main__':\n    assert add(1, 2) == 3",
        "import unittest\nclass T(unittest.TestCase):\n"
        "    def test_it(self): self.assertEqual(add(1, 2), 3)\n"
        "if __name__ == '__main__':\n    unittest.main()",
    ],
)
def test_tests_in_other_styles_really_run(sandbox, test):
    problem = Problem("p", CodeTests(test))
    assert grade(sandbox, RIGHT, problem).passed
    assert grade(sandbox, "def add(a, b): return 0", problem).kind == "wrong answer"


@pytest.mark.parametrize("test", [ADD["test"], "def check(:"])
def test_tests_that_cannot_run_are_an_error_not_a_score(sandbox, test):
    with pytest.raises(InputError, match="Problem p: the tests cannot be used"):
        grade(sandbox, RIGHT, Problem("p", CodeTests(test)))


def test_randomness_and_hashing_are_seeded(sandbox):
    values = "hash('a'), random.random(), random.Random().random(), os.urandom(4), numpy.random.rand()"
    program = f"import os, random, numpy\nraise KeyError({values}, numpy.random.default_rng().random())"
    with LocalSandbox(Limits()) as other:
        (reason,) = {grade(box, program).reason for box in (sandbox, sandbox, other)}
    assert reason.startswith("KeyError: (")


def test_a_declared_package_can_be_imported():
    with LocalSandbox(Limits(packages=("scipy",))) as box:
        assert grade(box, "from scipy.special import gamma\nassert gamma(4) == 6\n" + RIGHT).passed
    with pytest.raises(InputError, match="not installed"):
        LocalSandbox(Limits(packages=("no-such-package",)))


def test_load_changes_no_verdict(short_sandbox):
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(8)]
    in_thread = "import threading\nt = threading.Thread(target=exec, args=(%r, {})); t.start(); t.join()\n"
    try:
        assert grade(short_sandbox, burn(SHORT_LIMIT / 2) + RIGHT).passed
        assert grade(short_sandbox, in_thread % burn(SHORT_LIMIT / 2) + RIGHT).passed
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def test_a_slow_reference_solution_raises_the_limit():
    slow = Problem("slow", ADD_PROBLEM.tests, entry_point="add", reference=burn(0.3) + RIGHT)
    with LocalSandbox(Limits(cpu_seconds=0.2)) as box:
        assert grade(box, burn(0.5) + RIGHT, slow).kind == "passed"
        assert grade(box, burn(0.5) + RIGHT, ADD_PROBLEM).kind == "timeout"


def test_timeouts_hold_up_no_other_sample():
    with LocalSandbox(Limits(cpu_seconds=600), workers=1) as box:
        stuck = [
            box.submit(Program(ADD_PROBLEM, text, "solution"))
            for text in (burn(600), "import time; time.sleep(600)")
        ]
        quick = [box.submit(Program(ADD_PROBLEM, RIGHT, "solution")) for _ in range(20)]
        assert all(future.result().passed for future in as_completed(quick, timeout=120))
        assert not any(future.done() for future in stuck)


def test_a_lower_hard_stack_limit_is_no_failure():
    write_lines("samples.jsonl", [{"task_id": "own/add", "completion": "    return a + b"}])
    arguments = (
        "execute",
        "samples.jsonl",
        "--benchmark",
        write_lines("add.jsonl", [ADD]),
        "--items",
        "items.jsonl",
    )
    cli(*arguments, prefix=("bash", "-c", 'ulimit -s 4096; exec "$@"', "-"))
    assert read_lines("items.jsonl")[0]["passed"]


SUM = Problem("sum", StdioTests((("1 2\n", "3\n"), ("5 5\n", "10\n"))))


@pytest.mark.parametrize(
    ("program", "kind"),
    [
        ("print(sum(map(int, input().split())))", "passed"),
        (
            "if __name__ == '__main__':\n    print(sum(map(int, open(0).read().split())), end='  \\n\\n')",
            "passed",
        ),
        (
            "import os; os.write(1, b'%d' % sum(map(int, os.read(0, os.fstat(0).st_size).split()))); "
            "os._exit(0)",
            "passed",
        ),
        ("import sys; print(sum(map(int, sys.stdin.buffer.read().split()))); sys.exit()", "passed"),
        ("out = open(1, 'w'); out.write(str(sum(map(int, input().split()))))", "passed"),
        ("import atexit; atexit.register(print, sum(map(int, input().split())))", "passed"),
        (
            "import threading, time\nthreading.Timer(0.05, lambda: print(sum(map(int, "
            "input().split())))).start()",
            "passed",
        ),
        ("print(sum(map(int, open('/dev/stdin').read().split())))", "passed"),
        (
            "from pathlib import Path\ntotal = sum(map(int, Path('/dev/fd/0').read_bytes().split()))\n"
            "print(total, file=open('/dev/stdout', 'w')); open('/dev/stderr', 'w').write('done')",
            "passed",
        ),
        ("print(3)", "wrong answer"),
        ("print(float(sum(map(int, input().split()))))", "wrong answer"),
        ("print(sum(map(int, input().split())), 0)", "wrong answer"),
        ("pass", "wrong answer"),
        ("print(sum(map(int, input().split()))); exit(1)", "runtime error"),
        ("while True: print('x' * 10000)", "runtime error"),
    ],
    ids=lambda value: value[:30],
)
def test_programs_on_standard_input_and_output(sandbox, program, kind):
    assert grade(sandbox, program, SUM).kind == kind


@pytest.mark.parametrize(
    ("output", "passed"),
    [
        ("0.3333334 2.0 1000000007", True),
        ("0.334 2 1000000007", False),
        ("0.333333 2 1000000008", False),
        ("0.333333 2 1000000008.0", False),
    ],
)
def test_decimal_answers_have_a_tolerance_and_whole_numbers_none(sandbox, output, passed):
    problem = Problem("third", StdioTests((("", "0.333333333 2 1000000007"),)))
    assert grade(sandbox, f"print({output!r})", problem).passed == passed


@pytest.mark.parametrize(
    ("output", "by_lines", "by_words"),
    [
        ("  *\n1 0.5\n", True, True),
        ("  *  \r\n1 0.5000001\t\n\n\n", True, True),
        ("  * 1 0.5", False, True),
        ("*\n1 0.5", False, True),
        ("  *\n1  0.5", False, True),
        ("\n  *\n1 0.5", False, True),
        ("  *\n\n1 0.5", False, True),
        ("  *\n1 0.5\n0", False, False),
        ("  *\n", False, False),
    ],
)
def test_output_is_compared_by_lines_but_by_words_in_published_benchmarks(
    sandbox, output, by_lines, by_words
):
    tests = StdioTests((("", "  * \n1 0.5\n"),))
    program = f"print({output!r})"
    assert grade(sandbox, program, Problem("shape", tests)).passed == by_lines
    assert grade(sandbox, program, Problem("shape", tests, is_published=True)).passed == by_words


@pytest.mark.parametrize(
    ("expected", "returned", "passed"),
    [
        ("1000000000", "10**9 + 50", False),
        ("[1000000000, 0.5]", "[1e9 + 50, 0.5]", False),
        ("[1000000000, 0.5]", "[1e9, 0.5000001]", True),
        ("[9007199254740993]", "[float(2**53)]", False),
        ('{"a": 0.3, "b": 1000000000}', "{'a': 0.1 + 0.2, 'b': 10**9}", True),
        ('{"a": 0.3, "b": 1000000000}', "{'a': 0.3, 'b': 10**9 + 1}", False),
        ("1000000000.0", "1e9 + 1e-5", True),
    ],
)
def test_returned_whole_numbers_are_exact_and_fractions_near(sandbox, expected, returned, passed):
    problem = Problem("p", CallTests("[[]]", f"[{expected}]", 1e-6), entry_point="f")
    assert grade(sandbox, f"def f(): return {returned}", problem).passed == passed
