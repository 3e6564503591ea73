"""docs/architecture.md is true: its examples work, and the files that it names exist."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import FOLDERS, ROOT, write_lines

PAGE = (ROOT / "docs" / "architecture.md").read_text()
EXAMPLE = re.compile(r"(?s)Write `(\S+)`:\n\n```py\n(.*?)```\n\nThen add `(.*?)` to `(\w+)` in `(\S+)`")


@pytest.fixture
def extended():
    """Runs a command in a copy of the package, to which each example has added its file and its line."""
    package = Path("site", "stagewise")
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "api", package, ignore=ignored)
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, package / folder, ignore=ignored)
    examples = EXAMPLE.findall(PAGE)
    assert len(examples) == 2
    for file, source, line, table, registry in examples:
        (package / file).write_text(source)
        text = (package / registry).read_text()
        (package / registry).write_text(text.replace(f"{table} = {{\n", f"{table} = {{\n    {line}\n"))

    def run(*words):
        command = [sys.executable, "-m", "stagewise", *map(str, words), "--json"]
        environment = os.environ | {"PYTHONPATH": str(package.parent.absolute())}
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def test_a_new_scorer_and_a_new_benchmark_are_one_file_and_one_line_each(extended):
    replies = write_lines("replies.jsonl", [{"id": 10, "reply": "100"}, {"id": 11, "reply": "121 or 122"}])
    by_default = extended("score", replies, "--benchmark", "squares")
    assert by_default["settings"]["scorers"] == ["number"]
    assert by_default["metrics"]["number_match"]["value"] == 0.5
    by_name = extended("score", replies, "--benchmark", "squares", "--scorer", "contains")
    assert by_name["metrics"]["accuracy"]["value"] == 1


@pytest.mark.ray
@pytest.mark.model
def test_a_model_is_asked_the_new_benchmark_with_its_shots(extended, tiny_model):
    options = "--shots", 1, "--limit", 3, "--max-new-tokens", 2, "--scorer", "contains"
    [first, *_] = extended("bench", tiny_model, "squares", *options, "--show-prompts")["prompts"]
    assert first["prompt"].endswith("Question: 0 squared?\nAnswer: 0\n\nQuestion: 10 squared?\nAnswer:")
    result = extended("bench", tiny_model, "squares", *options)
    assert (result["count"], next(iter(result["metrics"]))) == (3, "accuracy")


def test_the_files_that_it_names_exist():
    to_be_written = {example[0] for example in EXAMPLE.findall(PAGE)}
    paths = set(re.findall(rf"`((?:{'|'.join(FOLDERS)})/[\w/*.]*)`", PAGE)) - to_be_written
    assert len(paths) > 20 and [path for path in paths if not list(ROOT.glob(path))] == []


def test_no_variable_has_a_name_that_says_nothing():
    """Each of these could stand for anything."""
    vague = set()
    for file in (file for folder in ("api", *FOLDERS) for file in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            name = getattr(node, "id", None) or getattr(node, "arg", None)
            if name in ("own", "at", "some", "each"):
                vague.add(f"{file.relative_to(ROOT)}: {name}")
    assert not vague
