"""Outputs that replace nothing, an encoding for each file, and how the command ends when it cannot go on."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import ADD, cli, write_lines

import stagewise
from stagewise import InputError
from stagewise.cluster.sweep.planning import read_plan
from stagewise.schemas.encodings import encoding_of, normalized
from stagewise.schemas.settings.sweeps import SweepSettings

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
    before, (name, source) = snapshot(), command.split()
    with pytest.raises(InputError, match=cause):
        getattr(stagewise, name)(source, **options)
    assert snapshot() == before


def test_a_gbk_benchmark_meets_utf8_samples():
    problem = ADD | {"test": "def check(f):\n    assert f('北', '京') == '北京市'\n"}
    Path("题目.jsonl").write_text(json.dumps(problem, ensure_ascii=False), "gbk")
    sample = {"task_id": "own/add", "completion": "    return a + b + '市'"}
    Path("a.jsonl").write_text(json.dumps(sample, ensure_ascii=False))
    words = "execute", "a.jsonl", "--benchmark", "题目.jsonl", "--json"
    assert "--encoding '题目.jsonl=gbk'" in cli(*words).stderr
    done = cli(*words, "--encoding", "gbk", "--encoding", "./a.jsonl=utf8")
    assert json.loads(done.stdout)["metrics"]["pass@1"]["value"] == 1
    for encoding in ("题目.jsonl=gbk", {Path("题目.jsonl").absolute(): "GBK"}):
        assert stagewise.execute("a.jsonl", benchmark="题目.jsonl", encoding=encoding).verdicts == {
            "passed": 1
        }
    causes = {
        "b.jsonl=gbk": "b.jsonl, which is no input",
        "a.jsonl=gkb": "no such encoding",
        "gbk,big5": "two",
    }
    for encoding, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            stagewise.execute("a.jsonl", benchmark="题目.jsonl", encoding=encoding)


@pytest.mark.parametrize(
    ("setting", "path", "expected"),
    [
        ("dev.csv=gbk", "dev.csv", "gbk"),
        ("dev.csv=gbk", "suite/dev.csv", "utf-8"),  # there is a dev.csv, so that one is meant
        ("test.csv=gbk", "suite/test.csv", "gbk"),
        ("test.csv=gbk", "suite/latest.csv", "utf-8"),
        ("suite=gbk,suite/a.csv=big5", "suite/a.csv", "big5"),
        ("suite/a.csv=big5,suite/=gbk", "suite/b.csv", "gbk"),
        ("*.csv=gbk,utf-16", "suite/a.csv", "gbk"),
        ("*.csv=gbk,utf-16", "suite/a.txt", "utf-16"),
        ("lang=zh/a,b [1].csv=gbk", "lang=zh/a,b [1].csv", "gbk"),
        ("s3://bucket/zh=gbk", "s3://bucket/zh/a.csv?region=x", "gbk"),
    ],
)
def test_the_closest_rule_gives_a_files_encoding(setting, path, expected):
    Path("suite").mkdir()
    Path("dev.csv").touch()
    assert encoding_of(path, normalized(setting)) == expected


def test_a_plan_takes_an_encoding_for_one_file():
    Path("plan.yaml").write_text(
        "models: m\nevaluations:\n- bench: {benchmark: 题.csv, encoding: {题.csv: gbk}}\n- cloze: a.txt"
    )
    jobs = read_plan(SweepSettings(plan="plan.yaml", encoding="a.txt=big5")).jobs
    assert [job.settings.encoding for job in jobs] == ["题.csv=gbk", "a.txt=big5"]


def run_main(preparation, *words):
    script = f"import sys\n{preparation}\nfrom stagewise.cli.main import main\nmain()"
    return subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["typer", "pydantic", "numpy._core._multiarray_umath", "pyarrow"])
def test_a_stop_during_start_up_prints_no_traceback(module, number):
    preparation = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def interrupt(event, given):\n"
        f"    if event == 'import' and given[0] == {module!r}: signal.raise_signal({number:d})\n"
        "sys.addaudithook(interrupt)"
    )
    done = run_main(preparation, "similarity", write_lines("pairs.jsonl", PAIRS), "--out", "run")
    assert (done.returncode, done.stderr) == (
        130,
        "Stopped. Finished work is kept, and the same command resumes.\n",
    )


@pytest.mark.parametrize("shape", ["one long line", "many pairs"])
def test_running_out_of_memory_is_a_clear_error(shape):
    text = " ".join(map(str, range(3_000_000 if shape == "one long line" else 100_000)))
    rows = [{"prediction": text, "reference": "a"}] * (2 if shape == "one long line" else 100)
    preparation = (
        "import psutil, resource, stagewise.cli.commands, stagewise.cluster.similarity\n"
        "resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (30 << 20),) * 2)"
    )
    done = run_main(preparation, "similarity", write_lines("pairs.jsonl", rows))
    assert done.returncode == 1 and done.stderr.startswith("Error: This machine ran out of memory.")
    assert done.stderr.count("\n") == 1
