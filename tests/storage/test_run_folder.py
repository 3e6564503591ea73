"""The run folder: damage, its history of results, and one that version 0.1.0 wrote on Python 3.11."""

import json
import os
import random
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import ADD, ROOT, cli, saved_rows, write_lines

import stagewise
from stagewise import InputError, RunError
from stagewise.cluster.connection import Cluster
from stagewise.schemas import tables
from stagewise.storage.run_folder import RunFolder


@pytest.fixture
def released(monkeypatch):
    """Its `run` holds a sweep of plan.yaml, then `execute samples.jsonl` and `similarity pairs.jsonl`."""
    shutil.copytree(ROOT / "tests" / "released", ".", dirs_exist_ok=True)
    monkeypatch.setattr(Cluster, "replicas", lambda *_: pytest.fail("the model was asked to load"))


def flip(path, place=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 4 if place is None else place] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("content", ["", "{", "[]", "[1]", '{"name": "mine"}'])
def test_a_damaged_run_json_is_named_with_its_repair(released, content):
    Path("run/run.json").write_text(content)
    with pytest.raises(InputError, match=r'run/run\.json is damaged.*\{"format": 1\}'):
        stagewise.report("run")
    assert Path("run/run.json").read_text() == content


def result_file(folder, command, ending):
    [path] = Path(folder, "results").glob(f"{command}-*.{ending}")
    return path


def executed(out, right, benchmark="dev.jsonl", tag="", model="samples", **options):
    """Test one sample for each of 12 problems, a right one for the first `right`."""
    Path(benchmark).parent.mkdir(exist_ok=True, parents=True)
    write_lines(
        benchmark, [ADD | {"task_id": f"p/{n}", "prompt": f"# {tag}{n}\n" + ADD["prompt"]} for n in range(12)]
    )
    samples = [
        {"task_id": f"p/{n}", "completion": f"    return a + b + {int(n >= right)}"} for n in range(12)
    ]
    return stagewise.execute(
        write_lines(f"{model}.jsonl", samples), benchmark=benchmark, out=out, quiet=True, **options
    )


def test_a_released_run_folder_opens_whole(released):
    groups = stagewise.status("run").groups
    assert {name: scores.count for name, scores in groups.items()} == {
        "model: code problems": 1,
        "model: perplexity texts": 2,
        "model: cloze texts": 2,
        "model: bench questions": 2,
        "samples.jsonl: code problems": 1,
        "pairs.jsonl: similarity": 1,
    }
    report = stagewise.report("run")
    scores = {(entry["model"], entry["metric"]): entry["value"] for entry in report.details["scores"]}
    assert (
        scores["model", "bits_per_byte"] == pytest.approx(8.8094, abs=1e-4) and not report.details["missing"]
    )
    assert scores["samples.jsonl", "pass@1"] == 0.5 and scores["pairs.jsonl", "rouge_l"] == pytest.approx(0.8)
    assert "the ferry leaves at seven" in Path("run/report.html").read_text()
    assert stagewise.compare("run#model", "run#model").count == 7


@pytest.mark.ray
def test_a_released_run_folders_samples_and_answers_are_reused(released):
    before = stagewise.status("run").groups
    samples = [row["text"] for row in sorted(saved_rows("run/samples"), key=lambda row: row["sample"])]
    options = {"dtype": "float32", "engine": "transformers", "out": "run", "quiet": True}
    result = stagewise.code(
        "model", benchmark="problems.jsonl", n=3, temperature=1, max_new_tokens=8, **options
    )
    assert (result.sampled, result.tested) == (0, 3) and result.to_arrow()[
        "completion"
    ].to_pylist() == samples
    after = stagewise.run("plan.yaml", quiet=True).groups
    assert len(after) == 4 and after == {name: before[name] for name in after}
    assert stagewise.status("run").groups == before


@pytest.mark.ray
def test_released_tables_of_scores_pair_with_todays(released):
    shutil.copytree("run", "old")
    stagewise.run("plan.yaml", quiet=True)
    results = {job["command"]: job["result"] for job in stagewise.status("run").details["jobs"]}
    assert all(
        "item" in pq.read_schema(f"run/{results[command]}.parquet").names for command in ("code", "bench")
    )
    compared = stagewise.compare("old#model", "run#model")
    assert (compared.count, compared.details["flipped"]) == (7, [])
    assert all(metric.value == 0 for metric in compared.metrics.values())


def test_no_flipped_bit_changes_what_a_table_holds():
    folder, path = RunFolder("run"), Path("run/results/a.parquet")
    rows = [(f"key {n}", "passed", "", n / 7, n % 2 == 0, None) for n in range(1100)]
    folder.write_table("results/a", tables.VERDICTS, rows)
    whole, content = pq.read_table(path, page_checksum_verification=True), path.read_bytes()
    assert folder.read_table("results/a") == whole and len(whole) == 1100
    refused = 0
    for place in [
        *random.Random(0).sample(range(len(content)), 200),
        *range(len(content) - 1500, len(content), 3),
    ]:
        path.write_bytes(content)
        flip(path, place)
        try:
            assert folder.read_table("results/a") == whole  # the bit was in the checksum's own name
        except RunError as error:
            refused += "run/results/a.parquet is damaged" in str(error)
    assert refused > 680
    path.write_bytes(content)
    flip(path, 100)
    with pytest.raises(OSError, match="checksum"):  # other readers can tell too
        pq.read_table(path, page_checksum_verification=True)


@pytest.mark.parametrize(
    "damage", [flip, lambda path: path.write_bytes(b""), lambda path: os.truncate(path, 300)]
)
def test_damaged_verdicts_are_named_once_and_made_again(damage, caplog):
    first = executed("run", 7)
    damage(part := next(Path("run/verdicts").rglob("*.parquet")))
    again = executed("run", 7)
    assert again.metrics == first.metrics and again.tested > 0 == executed("run", 7).tested
    assert caplog.messages == [f"{part} is damaged, so its work is done again."]
    assert len(saved_rows("run/verdicts")) == 12


@pytest.mark.parametrize("ending", ["parquet", "json"])
@pytest.mark.parametrize("damage", [flip, Path.unlink])
def test_a_damaged_result_is_named_and_never_scored(damage, ending):
    executed("a", 12), executed("b", 12, timeout=2)
    older = set(Path("b/results").iterdir())
    executed("b", 0)
    [path] = (path for path in set(Path("b/results").iterdir()) - older if path.suffix == f".{ending}")
    damage(path)
    with pytest.raises(RunError, match=f"{path.name} is (missing|damaged)"):
        stagewise.compare("a", "b")
    done = cli("report", "b", "--fail-on-regression")
    assert done.returncode == 1 and path.name in done.stdout + done.stderr
    assert executed("b", 0).tested == 0 and stagewise.compare("a", "b").details["verdict"] == "regressed"


def test_a_changed_digit_in_json_is_no_score():
    folder = RunFolder("run")
    for name in ("trials/a", "results/a"):
        folder.write_json(name, {"loss": 2.5})
        assert folder.read_json(name) == {"loss": 2.5}
        path = Path(f"run/{name}.json")
        path.write_text(path.read_text().replace("2.5", "3.5"))
    assert folder.read_json("trials/a") is None
    with pytest.raises(RunError, match=r"results/a\.json is damaged"):
        folder.read_json("results/a")


@pytest.mark.parametrize("damage", [flip, Path.unlink])
@pytest.mark.ray
def test_a_sweep_makes_a_damaged_result_again(released, damage):
    jobs = stagewise.run("plan.yaml", quiet=True).details["jobs"]
    paths = [Path(f"run/{jobs[1]['result']}.parquet"), Path(f"run/{jobs[3]['result']}.json")]
    scores = stagewise.report("run", format="json").details["scores"]
    for path in paths:
        damage(path)
    assert stagewise.run("plan.yaml", dry_run=True).details["states"] == {"done": 2, "waiting": 2}
    assert stagewise.run("plan.yaml", quiet=True).exit_status == 0
    assert stagewise.report("run", format="json").details["scores"] == scores


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [("a/dev.jsonl", "b/dev.jsonl", "code a/dev.jsonl"), ("dev.jsonl", "dev.json", "code dev.jsonl")],
)
def test_benchmarks_with_one_name_are_both_compared(first, second, name):
    for out, right in (("before", 12), ("after", 0)):
        executed(out, right, first, "first"), executed(out, 12, second, "second")
    result = stagewise.compare("before", "after", fail_on_regression=True)
    assert (result.exit_status, result.count) == (3, 24)
    assert {line["evaluation"] for line in result.details["flipped"]} == {name}


def test_one_relative_path_from_two_directories_is_two_benchmarks(monkeypatch, tmp_path):
    for out, right in (("before", 12), ("after", 0)):
        for directory in ("a", "b") if right else ("b", "a", "b"):
            (tmp_path / directory).mkdir(exist_ok=True)
            monkeypatch.chdir(tmp_path / directory)
            executed(f"../{out}", right if directory == "a" else 12, tag=directory)
    result = stagewise.compare("../before", "../after", fail_on_regression=True)
    assert (result.exit_status, result.count) == (3, 24)


def test_the_latest_result_counts_however_its_input_is_spelled_or_the_folder_moved():
    executed("before", 12), executed("first", 1)
    after = shutil.copytree("first", "deeper/after")
    executed(after, 2), executed(after, 12, Path("dev.jsonl").absolute())
    result = stagewise.compare("before", after)
    assert (result.count, result.details["flipped"]) == (12, [])


def test_benchmarks_are_matched_by_their_items_under_other_names():
    executed("before", 12, "a/dev.jsonl", "a"), executed("before", 12, "b/dev.jsonl", "b")
    executed("after", 12, "a/dev.jsonl", "b"), executed("after", 0, "c/test.jsonl", "a")
    flipped = stagewise.compare("before", "after").details["flipped"]
    assert [line["evaluation"] for line in flipped] == ["code a/dev.jsonl"] * 12


@pytest.mark.ray
def test_a_single_command_after_a_sweep_counts(released):
    shutil.copytree("run", "before")
    rows = [json.loads(line) for line in Path("questions.jsonl").read_text().splitlines()]
    options = {"dtype": "float32", "engine": "transformers", "out": "run", "quiet": True}
    stagewise.bench("./model", "questions.jsonl", limit=1, **options)
    with pytest.raises(InputError, match="Cannot compare bench questions: the items differ"):
        stagewise.compare("before#model", "run#model")
    stagewise.run("plan.yaml", quiet=True)
    assert stagewise.compare("before#model", "run#model").count == 7
    stagewise.bench("model", write_lines("questions.json", rows[:1]), **options)
    counts = {name: scores.count for name, scores in stagewise.status("run").groups.items()}
    assert (counts["model: bench questions"], counts["model: bench questions (2)"]) == (2, 1)


def test_a_regression_after_a_sweep_fails_the_gate(released):
    shutil.copytree("run", "before")
    executed("before", 12, "problems.jsonl"), executed("run", 0, "problems.jsonl")
    assert cli("compare", "before#samples.jsonl", "run#samples.jsonl", "--fail-on-regression").returncode == 3
    result = stagewise.compare("before", "run", fail_on_regression=True)
    assert (result.exit_status, result.count) == (3, 7 + 12 + 1)
    assert {line["evaluation"] for line in result.details["flipped"]} == {"samples.jsonl: code problems"}


def test_what_cannot_be_compared_hides_no_regression_from_a_report():
    for model, right, tag in (("first", 12, "old"), ("last", 0, "new")):
        executed("run", right, model=model), executed("run", 12, "other.jsonl", tag, model=model)
    stagewise.similarity([{"prediction": "a", "reference": "b"}], out="run")
    result = stagewise.report("run", format="md", fail_on_regression=True)
    [step] = result.details["stages"]
    assert result.exit_status == 3 and [entry["evaluation"] for entry in step["comparisons"]] == ["code dev"]
