"""Each kind of input reads alike in every form that pandas or a spreadsheet gives it."""

import gzip
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook
from support import ADD, ROOT, read_lines, write_lines

import stagewise
from stagewise import InputError
from stagewise.evaluators.metrics.similarity.pairs import read_pair
from stagewise.evaluators.scaling.runs import read_runs
from stagewise.evaluators.tasks.cloze import items as cloze
from stagewise.evaluators.tasks.code.benchmark import Benchmark
from stagewise.evaluators.tasks.code.samples import read_samples
from stagewise.evaluators.tasks.questions import layouts
from stagewise.schemas import conversations
from stagewise.schemas.rows import Row
from stagewise.storage import reader, spreadsheets

FORMS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "indexed.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", lineterminator="\r\n"),
    "a.txt": lambda table, path: table.to_csv(path, sep="\t", index=False, encoding="utf-8-sig"),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2),
    "a.json": lambda table, path: table.to_json(path, orient="records", indent=2),
}
PLUS = {"task_id": "plus", "base_input": [[1, 2]], "plus_input": [[0.5, 1]], "atol": 0.001}
TURNS = [{"role": "user", "content": "Who's there?"}, {"role": "assistant", "content": 'I, "me"'}]
ARC = {"stem": "Which?", "choices": [{"label": "A", "text": "this"}, {"label": "B", "text": "that"}]}


def problems(rows):
    return [vars(replace(problem, fields={})) for problem in Benchmark("own", rows).problems]


def questions(rows):
    return [replace(item, place="", fields={}) for item in layouts.read_items(rows)]


def blanks(rows):
    return [(item.whole, item.candidates) for item in cloze.read_items(rows, None)]


def samples(rows):
    return [sample[:3] for sample in read_samples(rows, Benchmark("own", [Row("", ADD)]), False)]


def pairs(rows):
    return [read_pair(row).texts for row in rows]


def turns(rows):
    return list(map(conversations.read_turns, rows))


INPUTS = [
    (problems, [*read_lines(ROOT / "examples" / "problems.jsonl"), ADD | PLUS]),
    (problems, [{"task_id": "a", "text": "Say 1.", "test_imports": [], "test_list": ["assert f() == 1"]}]),
    (problems, [{"task_id": "a", "text": "Add.", "fn_name": "f", "inputs": [[1, 2]], "outputs": [3]}]),
    (samples, [{"task_id": "own/add", "completion": text} for text in ("    return a + b\n", "\tpass ")]),
    (questions, [{"question": "2 + 2?", "choices": [3, 4], "answer": "B"}]),
    (questions, [{"question": "Who?", "answers": ["I", "it's me"]}, {"question": "谁？", "answers": ["我"]}]),
    (questions, [{"question": ARC, "answerKey": "B"}]),
    (questions, [{"id": 1, "messages": TURNS}]),
    (blanks, [{"text": "It is ____ here.", "candidates": ["hot", "cold"], "answer": "hot"}]),
    (pairs, [{"prediction": " a b", "references": ["a b", "it's"]}]),
    (
        turns,
        [{"instruction": "Go on.", "output": "Yes.", "history": history} for history in ([], [["Hi", "Ho"]])],
    ),
    (turns, [{"id": 1, "messages": TURNS}]),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("read", "rows"), INPUTS)
def test_a_table_reads_as_its_json_lines(read, rows, form):
    FORMS[form](pd.DataFrame(rows), form)
    keys = ("task_id", "prediction", "text", *layouts.HEADER_FIELDS)
    assert read(list(reader.read_rows(form, keys=keys))) == read([Row("", row) for row in rows])


def test_asserts_that_pandas_printed_still_fail_a_wrong_sample():
    problem = {"task_id": 1, "text": "Say 1.", "test_list": ["assert f() == 1", "assert f() != 'a'"]}
    pd.DataFrame([problem]).to_csv("problems.csv")
    write_lines("samples.jsonl", [{"task_id": 1, "solution": f"def f(): return {n}"} for n in (1, 2)])
    result = stagewise.execute("samples.jsonl", benchmark="problems.csv")
    assert result.verdicts == {"passed": 1, "wrong answer": 1}


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("('assert f() == 1',)", "no check in them runs"),
        ('"""Checks f."""\ndef check(f):\n    assert f()', "nothing in them runs"),
    ],
)
def test_tests_that_run_nothing_pass_no_sample(test, cause):
    write_lines("problems.jsonl", [{"task_id": 1, "text": "Say 1.", "test": test}])
    write_lines("samples.jsonl", [{"task_id": 1, "solution": "def f(): return 0"}])
    with pytest.raises(InputError, match=cause):
        stagewise.execute("samples.jsonl", benchmark="problems.jsonl")


def test_decimal_commas_and_letter_case_change_no_question():
    Path("a.csv").write_text("question;answer;category\nHalf of 5?;2,5;Math\nOf 2.25?;1,125;math\n")
    items = layouts.read_items(reader.read_rows("a.csv", keys=("question",)))
    assert [(*item.references, item.category) for item in items] == [("2.5", "Math"), ("1.125", "Math")]
    Path("a.csv").write_text("question;answer\nHow many?;1,234\n")
    with pytest.raises(InputError, match="line 2: the answer is '1,234': the comma may mark"):
        layouts.read_items(reader.read_rows("a.csv", keys=("question",)))


def test_a_pasted_line_break_in_a_workbook_is_a_plain_one():
    book = Workbook()
    book.active.append(["task_id", "completion"])
    book.active.append(["a", "    x = 1_x000D_\n    return x"])
    book.save("a.xlsx")
    assert next(reader.read_rows("a.xlsx")).text("completion") == "    x = 1\n    return x"


def test_joined_files_that_each_have_a_mark_repeat_no_header():
    Path("a.csv").write_text('\ufeff"text",id\na,1\n' * 2)
    assert [row.get("text") for row in reader.read_rows("a.csv", keys=("text",))] == ["a", "a"]


def test_a_txt_file_is_a_table_only_with_a_tabbed_header():
    Path("a.txt").write_text("Prediction\tReference\nthe cat\tthe cat\n")
    assert stagewise.similarity("a.txt", metrics="chrf").metrics["chrf"].value == 100
    Path("a.txt").write_text("prediction\nthe cat\tsat\n")
    assert not reader.holds_records("a.txt", "utf-8", ("prediction",))


@pytest.mark.parametrize("as_table", [pd.DataFrame, pa.Table.from_pylist])
def test_python_takes_tables_in_memory(as_table):
    runs = [{"tokens": 10**power, "loss": 2 + 10 / 2**power} for power in range(3, 9)]
    assert stagewise.scaling(as_table(runs)).metrics == stagewise.scaling(runs).metrics
    rows = [{"prediction": "a b c", "references": ["a b d"]}]
    assert stagewise.similarity(as_table(rows)).metrics == stagewise.similarity(rows).metrics
    with pytest.raises(InputError, match="a list of rows"):
        stagewise.similarity(rows[0])


def test_input_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "MOST_ROWS", 10)
    Path("a.jsonl.gz").write_bytes(gzip.compress(b'{"prediction": "a", "reference": "b"}\n' * 20 + b"{"))
    with pytest.raises(InputError, match=r"a\.jsonl\.gz, line 11: that is past the limit of 10 rows"):
        stagewise.similarity("a.jsonl.gz")
    monkeypatch.setattr(spreadsheets, "MAX_WORKBOOK", 1000)
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as parts:
        parts.writestr("xl/sharedStrings.xml", " " * 1001)
    with pytest.raises(InputError, match="unpacks to over"):
        stagewise.similarity("a.xlsx")


NAMES = "text label stem choices role content input output inputs outputs fn_name language solution"
TEXTS = st.sampled_from(["", " ", "A", "0", "2", "a b", "[]", "[1]", "['a']", '{"a": 1}', "['a", "1,5", "½"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | TEXTS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES.split()), inner, max_size=3)
    ),
    max_leaves=6,
)
OTHER_FIELDS = [
    "answer",
    "system",
    "context",
    "category",
    "A",
    "B",
    "options",
    "data",
    "history",
    "conversations",
    "tolerance",
    "packages",
    "solutions",
    "tests",
    "input_output",
    "public_tests",
    "starter_code",
    "solution",
    "reference_2",
    "params",
    "epochs",
    "flops",
]


@pytest.mark.parametrize(("read", "rows"), [*INPUTS, (read_runs, [{"tokens": 10, "loss": 2}])])
@settings(max_examples=60)
@given(data=st.data())
def test_any_value_in_any_field_is_read_or_refused(read, rows, data):
    row = data.draw(st.sampled_from(rows))
    names = st.sampled_from(list(row)) | st.sampled_from(OTHER_FIELDS)
    with suppress(InputError):
        assert read([Row("row 1", row | data.draw(st.dictionaries(names, VALUES, min_size=1, max_size=2)))])
