"""Benchmarks by name and from files, in each layout."""

import json
import shutil
from itertools import islice
from pathlib import Path

import pytest
from support import ADD, RIGHT, ROOT, read_lines, write_lines

import stagewise
from stagewise.evaluators.catalogue import humaneval
from stagewise.evaluators.tasks.code.benchmark import Benchmark
from stagewise.storage import downloads
from stagewise.storage.reader import read_rows

SCRIPT = "print(sum(map(int, input().split())))"
CASE = {"input": "1 2\n", "output": "3\n"}
LAYOUTS = {
    "check": (ADD, RIGHT),
    "asserts": ({"text": "Add.", "test_list": ["assert add(1, 2) == 3"]}, RIGHT),
    "asserts with set-up": (
        {"text": "Add.", "test_setup_code": "n = 3", "test_list": ["assert add(1, 2) == n"]},
        RIGHT,
    ),
    "script": ({"prompt": "Add.", "test": "assert add(1, 2) == 3"}, RIGHT),
    "cases": ({"prompt": "Add.", "test_cases": [CASE]}, SCRIPT),
    "APPS": ({"question": "Add.", "input_output": json.dumps({"inputs": ["1 2"], "outputs": ["3"]})}, SCRIPT),
    "APPS calls": (
        {
            "question": "Add.",
            "input_output": json.dumps({"inputs": [[1, 2]], "outputs": [3], "fn_name": "add"}),
        },
        RIGHT,
    ),
    "CodeContests": ({"description": "Add.", "public_tests": {"input": ["1 2"], "output": ["3"]}}, SCRIPT),
}


def references(benchmark, **settings):
    return stagewise.execute(benchmark=benchmark, check_references=True, quiet=True, **settings)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_tells_right_from_wrong(layout):
    problem, right = LAYOUTS[layout]
    write_lines("problems.jsonl", [problem | {"task_id": 7}])
    wrong = right.replace("+", "-").replace("sum(map", "max(map")
    write_lines("samples.jsonl", [{"task_id": 7, "solution": text} for text in (right, wrong)])
    result = stagewise.execute("samples.jsonl", benchmark="problems.jsonl", quiet=True)
    assert result.to_arrow()["verdict"].to_pylist() == ["passed", "wrong answer"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ADD, ADD], "line 2: the task id own/add was used before"),
        ([ADD | {"test": None}], "line 1: needs tests"),
        ([ADD | {"test": "def check(:"}], "own/add: the tests cannot be used"),
        ([ADD | {"entry_point": ""}], "nothing in them runs"),
        ([ADD | {"test": None, "inputs": ["1"], "outputs": []}], "as many outputs as inputs"),
        ([ADD | {"packages": ["no-such-package"]}], "no-such-package, which is not installed"),
    ],
)
def test_a_bad_problem_is_an_error_and_never_a_score(rows, message):
    with pytest.raises(stagewise.InputError, match=message):
        references(write_lines("problems.jsonl", rows))


def test_humaneval_needs_no_download_and_its_references_pass():
    assert references("humaneval").verdicts == {"passed": 164}


def test_humaneval_with_another_checksum_is_refused(monkeypatch):
    monkeypatch.setattr(humaneval, "_SHA256", "0" * 64)
    with pytest.raises(stagewise.RunError, match="wrong SHA-256"):
        references("humaneval")


@pytest.fixture
def mirror(data, server, monkeypatch):
    shutil.copytree(data / "problems", "served", copy_function=shutil.copyfile)
    monkeypatch.setenv(downloads.MIRROR_VARIABLE, f"{server}/served")
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))


@pytest.mark.parametrize(
    ("name", "count", "tricky"),
    [
        ("humaneval+", 164, [0, 2, 10, 32, 38, 50, 53]),
        ("MbppPlus", 378, [2, 63, 106, 124, 252, 259, 558, 580, 581, 737]),
        ("mbpp", 500, [11, 56, 123, 349, 367]),
        ("mbpp-sanitized", 257, [11, 56, 82]),
    ],
)
@pytest.mark.slow
def test_a_benchmark_is_downloaded_once_and_its_tricky_references_pass(
    mirror, monkeypatch, name, count, tricky
):
    result = references(name, tasks=tricky)
    assert (result.verdicts, result.settings["benchmark_problems"]) == ({"passed": len(tricky)}, count)
    monkeypatch.setenv(downloads.MIRROR_VARIABLE, "file:///nowhere")
    assert references(name, tasks=tricky).verdicts == result.verdicts


def test_a_download_with_another_checksum_is_refused_and_not_kept(mirror):
    with open("served/mbpp.jsonl", "a") as file:
        file.write("\n")
    with pytest.raises(stagewise.RunError, match="wrong SHA-256"):
        references("mbpp")
    assert not list(Path("cache").rglob("*.jsonl"))


def test_the_added_inputs_of_humaneval_plus_catch_what_the_original_ones_miss(data):
    partly = "    return len(string) if len(string) < 12 else 0"
    write_lines("samples.jsonl", [{"task_id": "HumanEval/23", "completion": partly}])
    result = stagewise.execute(
        "samples.jsonl", benchmark=data / "problems" / "HumanEvalPlus.jsonl.gz", quiet=True
    )
    assert {name: metric.value for name, metric in result.metrics.items()} == {"pass@1": 0, "base_pass@1": 1}


@pytest.mark.parametrize(
    ("marks", "total"),
    [
        ({"task_id": "HumanEval/1"}, 0.9999999999999999),
        ({"challenge_test_list": []}, 0.9999999999999999),
        ({"source_file": "mine.py"}, 1.0),
    ],
)
def test_only_a_published_benchmark_sums_floats_as_the_python_of_its_day(marks, total):
    asserts = [f"assert f({given}) == {total}" for given in ("[0.1] * 10", "iter([0.1] * 10)")]
    asserts += ["assert f(range(4)) == 6 and f([[1], [2]], start=[]) == [1, 2] and f(()) == 0"]
    problem = {"text": "Add.", "code": "def f(xs, start=0): return sum(xs, start)", "test_list": asserts}
    assert references(write_lines("problems.jsonl", [problem | marks])).verdicts == {"passed": 1}


def test_a_published_test_that_asserts_nothing_is_named_and_stops_no_run(data):
    result = references(data / "problems" / "MbppPlus-OriginFmt.jsonl.gz", tasks=[2, 737])
    assert result.verdicts == {"passed": 2} and result.notes[-1].endswith("says little: 737.")


def test_every_published_file_is_known_as_one_and_a_user_s_is_not(data):
    for path in [*(data / "problems").iterdir(), ROOT / "examples" / "problems.jsonl"]:
        first_rows = islice(read_rows(str(path)), 3)
        marks = {problem.is_published for problem in Benchmark(path.name, first_rows).problems}
        assert marks == {path.parent.name != "examples"}, path


@pytest.mark.slow
def test_apps_verdicts_are_the_published_ones(data):
    samples = data / "samples" / "apps-coderl.jsonl"
    result = stagewise.execute(samples, benchmark=data / "problems" / "apps_5.jsonl", quiet=True)
    assert result.to_arrow()["passed"].to_pylist() == [row["published_passed"] for row in read_lines(samples)]


def test_published_contest_problems_open_with_their_cases(data):
    path = data / "problems" / "code_contests_20.jsonl"
    Path("generations.json").write_text(json.dumps([["print('no')"]] * 20))
    assert stagewise.execute("generations.json", benchmark=path, quiet=True).verdicts == {"wrong answer": 20}


def test_cached_reference_outputs_are_used_only_while_whole_and_for_the_same_problem(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    problem = {name: ADD[name] for name in ADD if name != "test"} | {"base_input": [[1, 2]]}
    write_lines("samples.jsonl", [{"task_id": "own/add", "solution": RIGHT}])

    def passes(out, **changes):
        write_lines("problems.jsonl", [problem | changes])
        return (
            "passed"
            in stagewise.execute("samples.jsonl", benchmark="problems.jsonl", out=out, quiet=True).verdicts
        )

    assert passes("first")
    [cached] = Path("cache/stagewise/outputs").iterdir()
    written = cached.stat().st_ino
    assert passes("cached") and cached.stat().st_ino == written
    cached.write_bytes(cached.read_bytes()[:40])
    assert passes("damaged")
    assert not passes("changed", canonical_solution="    return a - b\n")
