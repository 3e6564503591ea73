"""No output replaces an input or a run folder's own file."""

import json
import os
from pathlib import Path

import pytest
from support import write_lines

import stagewise
from stagewise import InputError

PAIRS = [{"prediction": "a b c d", "reference": "a b c e"}]


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_output_replaces_an_input_or_a_run_folders_file():
    stagewise.similarity(write_lines("pairs.json", PAIRS), out="run")
    stagewise.similarity("pairs.json", out="other")
    os.symlink("run", "link")
    result = next(Path("run/results").glob("*.json"))
    before = snapshot()
    targets = [
        "pairs.json",
        "run/run.json",
        "link/run.json",
        "other/../other/run.json",
        result,
        "run/sweeps/9.json",
    ]
    for target in targets:
        for command in (
            lambda out: stagewise.report("run", out=out),
            lambda out: stagewise.compare("run", "run", items=out),
            lambda out: stagewise.similarity("pairs.json", items=out),
        ):
            with pytest.raises(InputError, match=r"overwrite an input|the run folder's own"):
                command(target)
    assert snapshot() == before
    for _ in range(2):
        stagewise.similarity("pairs.json", out="run", items="run/items.json")
        stagewise.report("run", out="run/report.json")
    assert json.loads(Path("run/items.json").read_text())["rouge_l"] == 0.75


def test_a_report_spares_the_inputs_from_any_directory(monkeypatch):
    Path("run").mkdir()
    Path("run/report.csv").write_text("prediction,reference\na,b\n")
    stagewise.similarity("run/report.csv", out="run")
    monkeypatch.chdir("run")
    for options in ({"out": "report.csv"}, {"format": "csv"}):
        with pytest.raises(InputError, match="overwrite an input"):
            stagewise.report(".", **options)


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        ("execute a.jsonl", {"out": "new", "items": "new/run.json"}, "run folder's own"),
        ("execute a.jsonl", {"items": "stagewise-runs/a/run.json"}, "run folder's own"),
        ("execute a.jsonl", {"out": "new/run", "items": "new"}, "is the run folder or holds it"),
        ("execute a.jsonl", {"items": "s3://bucket/a.jsonl"}, "must be a local file"),
        ("code model", {"items": "model/config.json"}, "overwrite an input"),
        ("prune a.jsonl", {"by": "random", "out": "new", "kept": "new/results"}, "run folder's own"),
        ("scaling a.jsonl", {"items": "a.svg", "plot": "./a.svg"}, "the same file"),
        (
            "select model",
            {"data": "model/config.json", "held_out": "a.*", "items": "a.jsonl"},
            "overwrite an input",
        ),
    ],
)
def test_an_output_is_refused_before_any_work(command, options, cause):
    Path("model").mkdir()
    write_lines("model/config.json", [{}])
    write_lines("a.jsonl", [{"task_id": "HumanEval/0", "completion": "", "text": "a"}])
    before = snapshot()
    name, source = command.split()
    with pytest.raises(InputError, match=cause):
        getattr(stagewise, name)(source, **options)
    assert snapshot() == before
