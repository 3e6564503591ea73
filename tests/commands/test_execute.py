"""`stagewise execute` as a whole command."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest
from human_eval.data import stream_jsonl
from support import ADD, RIGHT, cli, read_lines, write_lines

import stagewise

BODIES = ["    return a + b", "    return a - b", "    return b + a  # 和"]
SAMPLES = [{"task_id": "own/add", "completion": body} for body in BODIES]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in SAMPLES)
PROGRAMS = [ADD["prompt"] + body for body in BODIES]


@pytest.fixture(autouse=True)
def _problems(_in_its_folder):
    write_lines("problems.jsonl", [ADD])


def execute(samples, **settings):
    return stagewise.execute(samples, benchmark="problems.jsonl", quiet=True, **settings)


@pytest.mark.slow
def test_published_samples_get_their_published_scores_and_verdicts(data):
    samples = data / "samples" / "humaneval-codegen16b-n10.jsonl"
    printed = json.loads(cli("execute", samples, "--items", "items.jsonl", "--json").stdout)
    values = {name: round(metric["value"], 4) for name, metric in printed["metrics"].items()}
    assert (values, printed["count"]) == ({"pass@1": 0.2122, "pass@10": 0.4695}, 164)
    published = read_lines(samples.with_suffix(".verdicts.jsonl"))
    assert [item["passed"] for item in read_lines("items.jsonl")] == [row["passed"] for row in published]


FILES = {
    "plain.jsonl": LINES.encode(),
    "windows.jsonl": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "capitals.jsonl": LINES.replace("task_id", "Task_ID").encode(),
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "list.json": json.dumps(SAMPLES, indent=2).encode(),
    "evalplus.jsonl": "\n".join(
        json.dumps({"task_id": "own/add", "solution": text}) for text in PROGRAMS
    ).encode(),
    "generations.json": json.dumps([PROGRAMS]).encode(),
    "generations.json.gz": gzip.compress(json.dumps([PROGRAMS], indent=1).encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_a_samples_file_gives_the_same_verdicts(name):
    Path(name).write_bytes(FILES[name])
    assert execute(name).to_arrow()["passed"].to_pylist() == [True, False, True]


def test_another_encoding_is_named_and_then_read():
    Path("gbk.jsonl").write_bytes(LINES.encode("gbk"))
    with pytest.raises(stagewise.InputError, match="--encoding"):
        execute("gbk.jsonl")
    assert execute("gbk.jsonl", encoding="gbk").to_arrow()["completion"].to_pylist() == BODIES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no records"),
        (LINES + '{"task_id": "own/add", "comp', "line 4 is not valid JSON"),
        (
            LINES + '{"task_id": "own/sub", "completion": ""}',
            "line 4: problems.jsonl has no problem 'own/sub'",
        ),
        (
            '{"task_id": "own/add", "text": ""}',
            "line 1: needs `task_id` and a text in `completion` or `solution`",
        ),
        ('{"task_id": "own/add", "completion": null}', "has task_id, a null completion"),
        ('{"task_id": "own/add", "completion": ["a"]}', "`completion` must be text"),
        ("[[], []]", "more lists of generations than the 1 problems"),
    ],
)
def test_a_bad_samples_file_is_refused_with_its_line_and_cause(content, message):
    Path("samples.jsonl").write_text(content)
    with pytest.raises(stagewise.InputError, match=message):
        execute("samples.jsonl")


def test_a_k_above_the_fewest_samples_of_a_problem_is_an_error():
    done = cli("execute", write_lines("samples.jsonl", SAMPLES), "--benchmark", "problems.jsonl", "-k", "1,4")
    assert done.returncode == 2 and "k = 4 is above n = 3 (the samples of own/add)" in done.stderr


def test_human_evals_options_work_and_its_reader_takes_the_items():
    rows = [row | {"note": index} for index, row in enumerate(SAMPLES)]
    options = ("--problem_file=problems.jsonl", "--n_workers=1", "--k=1,2", "--items", "items.jsonl.gz")
    assert "pass@2  1.0000" in cli("execute", write_lines("samples.jsonl", rows), *options).stdout
    items = list(stream_jsonl("items.jsonl.gz"))
    assert [{name: item[name] for name in rows[0]} for item in items] == rows
    assert [(item["passed"], item["result"][:6]) for item in items[:2]] == [
        (True, "passed"),
        (False, "failed"),
    ]


def test_items_never_overwrite_an_input():
    with pytest.raises(stagewise.InputError, match="would overwrite an input"):
        execute(write_lines("samples.jsonl", SAMPLES), items="./samples.jsonl")
    assert read_lines("samples.jsonl") == SAMPLES


def test_a_subset_is_reported_as_one():
    write_lines("samples.jsonl", [{"task_id": "HumanEval/53", "completion": "    return x + y"}])
    done = cli("execute", "samples.jsonl")
    assert "A subset: 1 of the 164 problems" in done.stdout and "pass@1  1.0000" in done.stdout


def test_identical_programs_run_once_and_verdicts_last_until_tests_or_limits_change():
    write_lines("samples.jsonl", SAMPLES * 5)
    assert [execute("samples.jsonl", timeout=seconds).tested for seconds in (3, 3, 4)] == [3, 0, 3]
    write_lines("problems.jsonl", [ADD | {"test": "def check(f):\n    assert f(2, 1) == 1"}])
    assert execute("samples.jsonl").verdicts == {"wrong answer": 10, "passed": 5}


def test_replies_are_graded_on_their_code():
    write_lines("replies.jsonl", [{"task_id": "own/add", "completion": f"Here:\n```python\n{RIGHT}```"}])
    assert execute("replies.jsonl").verdicts == {"syntax error": 1}
    assert execute("replies.jsonl", extract=True).verdicts == {"passed": 1}


@pytest.mark.parametrize("model", ["gpt-4-0613", "llama-2-70b-chat-hf"])
@pytest.mark.slow
def test_extraction_passes_every_sample_that_the_publishers_does(data, model):
    rows = read_lines(data / "samples" / f"humaneval-fasteval-{model}.jsonl")[:164]
    replies = write_lines("replies.jsonl", [row | {"completion": row["raw"]} for row in rows])
    ours = stagewise.execute(replies, extract=True, quiet=True).to_arrow()["passed"].to_pylist()
    theirs = stagewise.execute(write_lines("theirs.jsonl", rows), quiet=True).to_arrow()["passed"].to_pylist()
    assert any(theirs) and all(our or not their for our, their in zip(ours, theirs, strict=True))


def test_a_reason_cannot_act_on_the_terminal():
    write_lines("problems.jsonl", [ADD | {"canonical_solution": "    raise Exception('\\x1b[2J')"}])
    done = cli("execute", "--check-references", "--benchmark", "problems.jsonl")
    assert "own/add: failed: runtime error: Exception: \\x1b[2J" in done.stdout


def test_a_run_folder_of_a_later_format_is_refused():
    execute(write_lines("samples.jsonl", SAMPLES), out="run")
    Path("run/run.json").write_text('{"format": 99}')
    with pytest.raises(stagewise.InputError, match="Upgrade Stagewise"):
        execute("samples.jsonl", out="run")


def test_execute_imports_neither_ray_nor_torch():
    write_lines("samples.jsonl", SAMPLES)
    script = (
        "import sys, stagewise; stagewise.execute('samples.jsonl', benchmark='problems.jsonl'); "
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "pyarrow" in modules and not {"ray", "torch"} & set(modules)


def test_doctor_names_the_layers_that_hold():
    done = cli("doctor", "--json")
    assert done.returncode == 0 and {"seccomp", "rlimits"} < set(json.loads(done.stdout)["isolation"])


def test_chat_replies_without_extract_get_a_note_that_names_it():
    write_lines(
        "replies.jsonl", [{"task_id": "own/add", "completion": f"Here:\n```python\n{RIGHT}```"}, *SAMPLES]
    )
    [note] = execute("replies.jsonl").notes
    assert note.startswith("1 of 4 samples hold a code fence") and "--extract" in note
    assert execute("replies.jsonl", extract=True).notes == []


def test_a_problem_that_needs_matplotlib_passes_and_leaves_nothing_behind(tmp_path):
    plot = "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.title('a'); plt.savefig('a.png')\n"
    write_lines("problems.jsonl", [ADD | {"packages": ["matplotlib"]}])
    write_lines("samples.jsonl", [{"task_id": "own/add", "solution": plot + RIGHT}])
    (tmp_path / "temporary").mkdir()
    arguments = ("samples.jsonl", "--benchmark", "problems.jsonl", "--quiet")
    done = cli("execute", *arguments, TMPDIR=str(tmp_path / "temporary"))
    assert ("1 passed" in done.stdout, done.stderr) == (True, "")
    assert not list((tmp_path / "temporary").iterdir())
