"""Names and helpers that several test files use."""

import json
import os
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from stagewise.schemas.grading import Program
from stagewise.schemas.problems import CodeTests, Problem

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("STAGEWISE_TEST_DATA", ROOT.parent / "shared" / "data"), "code")
PACKAGE_DIRS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
FOLDERS = [folder for folder in PACKAGE_DIRS.values() if folder != "api"]
SMALL, LARGER, CHAT = (f"HuggingFaceTB/SmolLM2-{size}" for size in ("135M", "360M", "135M-Instruct"))
STAGEWISE = str(Path(sys.executable).with_name("stagewise"))

ADD = {
    "task_id": "own/add",
    "prompt": 'def add(a, b):\n    """Return the sum."""\n',
    "entry_point": "add",
    "canonical_solution": "    return a + b\n",
    "test": "def check(candidate):\n    assert candidate(1, 2) == 3\n    assert candidate(-1, 1) == 0\n",
}
ADD_PROBLEM = Problem("add", CodeTests(ADD["test"]), ADD["prompt"], entry_point="add")
RIGHT = "def add(a, b):\n    return a + b\n"


def grade(sandbox, text, problem=ADD_PROBLEM, form="solution"):
    return sandbox.submit(Program(problem, text, form)).result(timeout=120)


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_lines(path):
    with open(path) as file:
        return [json.loads(line) for line in file]


def cli(*arguments, prefix=(), **environment):
    command = [*prefix, STAGEWISE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, env=os.environ | environment)


def saved_rows(journal):
    return [
        row for part in sorted(Path(journal).rglob("*.parquet")) for row in pq.read_table(part).to_pylist()
    ]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def still_running(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(" ".join(process.cmdline()).strip()[:200])
    return alive


def survivors(processes, seconds):
    """Return the command lines of those that do not end in that time."""
    deadline = time.monotonic() + seconds
    while (alive := still_running(processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return alive


def write_sweep(models, n, temperature=1, texts="texts.jsonl", **shared):
    """Write plan.yaml, of code, perplexity and bench, and its inputs."""
    write_lines("problems.jsonl", [ADD])
    write_lines("texts.jsonl", [{"text": f"Text number {number} of a few."} for number in range(20)])
    write_lines(
        "questions.jsonl",
        [
            {"question": f"{number} + 1?", "choices": ["odd", "even"], "answer": "AB"[number % 2]}
            for number in range(12)
        ],
    )
    code = {
        "benchmark": "problems.jsonl",
        "n": n,
        "temperature": temperature,
        "top_p": 1,
        "max_new_tokens": 16,
    }
    evaluations = [{"code": code}, {"perplexity": texts}, {"bench": "questions.jsonl"}]
    plan = {"dtype": "float32", "models": models, "evaluations": evaluations} | shared
    Path("plan.yaml").write_text(json.dumps(plan, default=str))
