"""`prune --by duplicates`, `overlap`, and the files that `prune` writes."""

import csv
import gzip
import json
import random
import re
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook
from support import cli, read_lines, write_lines

import stagewise
from stagewise import InputError
from stagewise.evaluators.catalogue import find_entry
from stagewise.evaluators.data.copies import find_copies

ONE = "The quick brown fox jumps over the lazy dog, and then it runs far away into the woods."
TWO = "=SUM(1;2) 床前明月光，疑是地上霜。\n举头望明月，低头思故乡。"
ROWS = [{"id": "a", "text": ONE}, {"id": "b", "text": TWO}, {"id": "c", "text": ONE.upper() + " Yes."}]


def trigrams(text):
    bare = re.sub(r"\W", "", text)
    return {bare[start : start + 3] for start in range(len(bare) - 2)}


def jaccard(*texts):
    one, other = (trigrams(text) for text in texts)
    return len(one & other) / len(one | other)


@pytest.mark.parametrize(("options", "threshold", "near"), [((), 0.8, 257), (("--threshold", 0.5), 0.5, 605)])
def test_the_tang_poems_copies_are_found_and_are_real(shared, options, threshold, near):
    path = shared / "text" / "zh_tang_poems.jsonl"
    outputs = ("--kept", "kept.jsonl", "--items", "all.jsonl", "--json")
    done = cli("prune", path, "--by", "duplicates", *options, *outputs)
    dropped = json.loads(done.stdout)["dropped"]
    assert dropped["exact copy"] == 193 and 0.99 * near <= dropped["near copy"] <= near
    lines = read_lines("all.jsonl")
    for index, line in enumerate(lines):
        if not line["kept"]:
            original = lines[line["duplicate_of_row"]]
            assert line["duplicate_of_row"] < index and line["duplicate_of"] == original["id"]
            assert jaccard(line["text"], original["text"]) >= threshold and original["kept"]
    input_lines = path.read_text().splitlines()
    assert Path("kept.jsonl").read_text().splitlines() == [
        text for text, line in zip(input_lines, lines, strict=True) if line["kept"]
    ]


@given(st.lists(st.text("ab 月光，\ud800", max_size=12), min_size=1, max_size=12), st.integers(1, 5))
def test_batches_change_nothing_and_every_repeat_is_found(texts, size):
    whole = find_copies([texts], 0.5)
    parts = find_copies([texts[start : start + size] for start in range(0, len(texts), size)], 0.5)
    assert whole.original.tolist() == parts.original.tolist()
    assert whole.is_exact.tolist() == [text in texts[:index] for index, text in enumerate(texts)]
    assert all(original < index for index, original in enumerate(whole.original))


def test_long_unrelated_english_is_no_copy_and_a_flood_of_copies_is(shared):
    texts = [row["text"] for row in read_lines(shared / "text" / "c4_sample.jsonl")]
    flood = [f"{texts[0]} Visitor {number}." for number in range(3000)]
    originals = find_copies([texts + flood], 0.5).original
    # Two of the pages are one template with different names.
    assert originals.tolist() == [90 if index == 106 else -1 for index in range(len(texts))] + [0] * len(
        flood
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("threshold", [0.5, 0.8])
def test_a_text_goes_only_for_a_copy_that_stays_and_few_copies_stay(seed, threshold):
    rng = random.Random(seed)
    story = "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(1500))
    texts = [story[start : start + 100] for start in rng.choices(range(1400), k=397)]
    if seed % 2:
        texts.sort(key=story.index)
    copies = find_copies([texts[:150], texts[150:]], threshold)
    for text, original, similarity in zip(texts, copies.original, copies.similarity, strict=True):
        if original >= 0:
            assert copies.original[original] < 0
            assert similarity == pytest.approx(jaccard(text, texts[original])) and similarity >= threshold
    kept = sorted(
        (texts[index] for index in range(len(texts)) if copies.original[index] < 0), key=story.index
    )
    assert sum(jaccard(*pair) >= threshold for pair in pairwise(kept)) <= 1


@pytest.mark.parametrize(
    "lines",
    [
        ("if a <= b:", "if a != b:"),
        ("y = a + b", "y = a - b"),
        ("y = -1", "y = 1"),
        ("y = a * b", "y = a / b"),
        ("y = a * 2", "y = a * 3"),
    ],
)
def test_short_code_that_differs_in_a_symbol_is_no_copy(lines):
    start = "".join(f"value{number} = read(file{number}, mode{number})\n" for number in range(10))
    texts = [f"{start}{line}\nreturn y" for line in lines]
    assert find_copies([[*texts, texts[0].replace(" ", "  ")]], 0.8).original.tolist() == [-1, -1, 0]


@pytest.mark.parametrize(
    "template",
    [
        "A farmer sold {} eggs in April, and half as many in May. How many eggs did she sell altogether in "
        "these two months? Think step by step, and give the final number index the end of your reply.",
        "小明四月份卖出了{}个鸡蛋，五月份卖出的是四月份的一半。他这两个月一共卖出了多少个鸡蛋？请写出计算过程。",
    ],
)
def test_short_problems_that_differ_in_a_number_are_no_copies(template):
    texts = [template.format(number) for number in range(10, 60)]
    assert find_copies([[*texts, f" {texts[0]}"]], 0.8).original.tolist() == [-1] * 50 + [0]


def test_kept_in_another_format_names_those_that_fit():
    with pytest.raises(InputError, match=r"must be a \.jsonl file, as the corpus is$"):
        deduplicated(write_lines("a.jsonl", ROWS), "kept.csv")


def test_the_least_alike_copies_are_shown_from_where_they_differ():
    page = " ".join(f"word{number}" for number in range(100))
    Path("x").mkdir()
    write_lines("x/a.jsonl", [{"id": "other", "text": ONE}, {"id": "first", "text": page}])
    changed = {"close": page + " end", "far": page.replace("word50", "\x1b[2J"), "same": page}
    write_lines("x/b.jsonl", [{"id": name, "text": text} for name, text in changed.items()])
    far, close = deduplicated("x", None).details["copies_shown"]
    assert [far["dropped"]["document"], far["kept"]["document"]] == ["far", "first"]
    assert "word49 word50 word51" in far["kept"]["text"] and close["dropped"]["text"].endswith("word99 end")
    shown = cli("prune", "x", "--by", "duplicates").stdout
    assert "far is 94% like first:\n  dropped: …" in shown and "word49 \\x1b[2J word51" in shown


def test_kept_replaces_no_file_of_a_run_folder_or_a_model():
    Path("a.json").write_text(json.dumps(ROWS))
    deduplicated("a.json", "earlier/kept.json", out="earlier")
    for target in ("run/run.json", "earlier/run.json", "earlier/results/a.json"):
        with pytest.raises(InputError, match="the run folder's own files"):
            deduplicated("a.json", target, out="run")
    assert "format" in json.loads(Path("earlier/run.json").read_text())
    Path("model").mkdir()
    Path("model/config.json").write_text("{}")
    with pytest.raises(InputError, match="an input of this run"):
        stagewise.prune("model", "a.json", kept="model/config.json")
    with pytest.raises(InputError, match="the same file"):
        deduplicated("a.json", "b.jsonl", items="./b.jsonl")
    with pytest.raises(InputError, match="the same file"):
        deduplicated("a.json", "folder", items="folder/a.json")


def test_boilerplate_makes_no_copies_but_scattered_changes_do(shared):
    pages = [row["text"] for row in read_lines(shared / "text" / "c4_sample.jsonl")]
    header = max(pages, key=len)[:4000]
    rng = random.Random(0)
    passages = [
        " ".join(page.split()[:30]) for page in pages if len(page.split()) > 30 and page[:99] not in header
    ][:60]
    texts = [f"{header[:3000]}\n{text}\n{header[3000:]}" for text in passages]
    copies = find_copies([texts, [texts[40] + " Thanks.", texts[50], texts[40] + " Thanks."]], 0.8)
    assert copies.original.tolist() == [-1] * 60 + [40, 50, 40]
    changed = [
        " ".join(f"typo{number}" if rng.random() < 0.01 else word for word in header.split())
        for number in range(60)
    ]
    assert find_copies([[header, *changed]], 0.8).original.tolist() == [-1] + [0] * 60


def deduplicated(source, kept, **options):
    return stagewise.prune(source, by="duplicates", kept=kept, quiet=True, **options)


def test_a_json_file_past_the_limit_is_written_as_an_empty_list():
    Path("corpus").mkdir()
    for name in ("a", "b"):
        Path(f"corpus/{name}.json").write_text(json.dumps(ROWS))
    deduplicated("corpus", "kept", limit=1)
    assert [json.loads(Path(f"kept/{name}.json").read_text()) for name in "ab"] == [ROWS[:1], []]


def test_each_format_is_written_as_it_came():
    Path("a.json").write_text(json.dumps(ROWS, indent=1))
    deduplicated("a.json", "kept.json.gz")
    assert json.loads(gzip.decompress(Path("kept.json.gz").read_bytes())) == ROWS[:2]

    table = pa.Table.from_pylist(ROWS).append_column("stars", pa.array([1, None, 3], pa.int8()))
    pq.write_table(table, "a.parquet")
    deduplicated("a.parquet", "kept.parquet")
    assert pq.read_table("kept.parquet") == table.slice(0, 2)

    cells = [["id", "text"], *(list(row.values()) for row in ROWS)]
    for encoding, option in (("gbk", "gbk"), ("utf-8-sig", "utf-8")):
        with open("a.csv", "w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=";").writerows(cells)
        deduplicated("a.csv", "kept.csv", encoding=option)
        kept = Path("kept.csv").read_bytes()
        assert Path("a.csv").read_bytes().startswith(kept) and b"Yes" not in kept

    book = Workbook()
    for row in cells:
        book.active.append(row)
    book.active["B3"].data_type = "s"
    book.save("a.xlsx")
    deduplicated("a.xlsx", "kept.xlsx")
    sheet = load_workbook("kept.xlsx").active
    assert [list(row) for row in sheet.values] == cells[:3] and sheet["B3"].data_type == "s"

    Path("a.txt").write_text(f"  {ONE}\n\nother words\n{ONE}\n")
    deduplicated("a.txt", "kept.txt", split="lines")
    assert Path("kept.txt").read_text() == f"  {ONE}\nother words\n"


def test_a_folder_gives_a_folder_and_is_never_overwritten():
    for name, row in zip(("x/one.txt", "x/y/two.txt", "x/z.txt"), ROWS, strict=True):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(row["text"].encode() + b"\r\n")
    table = deduplicated("x", "kept").to_arrow()
    assert {str(path) for path in Path("kept").rglob("*.txt")} == {"kept/one.txt", "kept/y/two.txt"}
    assert Path("kept/one.txt").read_bytes() == Path("x/one.txt").read_bytes()
    assert table["duplicate_of"].to_pylist() == [None, None, "x/one.txt"]
    for source, target, cause in (
        ("x", "x", "holds files"),
        ("x", "a.csv", "a folder"),
        ("x/z.txt", "x/z.txt", "overwrite"),
    ):
        with pytest.raises(InputError, match=cause):
            deduplicated(source, target)


def test_random_pruning_keeps_the_share_and_follows_the_seed():
    write_lines("a.jsonl", [{"text": f"text {number}"} for number in range(50)])
    kept = [
        stagewise.prune("a.jsonl", by="random", keep="30%", seed=seed).to_arrow()["kept"].to_pylist()
        for seed in (0, 0, 1)
    ]
    assert sum(kept[0]) == sum(kept[2]) == 15 and kept[0] == kept[1] != kept[2]
    with pytest.raises(InputError, match="MODEL"):
        stagewise.prune("a.jsonl")


def disguised(text, rng, others):
    """Other spacing and punctuation, and one character in 25 changed, dropped or doubled."""
    changed = (
        rng.choice([rng.choice(others), "", char * 2]) if rng.random() < 0.04 else char for char in text
    )
    return "".join(
        {"，": ", ", "。": ".\n", "、": "", " ": "  "}.get(char, char) + " " * (rng.random() < 0.1)
        for char in changed
    )


@pytest.mark.parametrize("is_disguised", [False, True])
def test_the_cmrc_passages_are_found_and_no_others(shared, is_disguised):
    rows = read_lines(shared / "text" / "zh_wiki_cmrc2018.jsonl")
    rng = random.Random(0)
    if is_disguised:
        rows = [row | {"text": f"前言。{disguised(row['text'], rng, '的一是不了人我')}后记"} for row in rows]
    benchmark = shared / "benchmarks" / "qa" / "cmrc2018_dev.json"
    lines = stagewise.overlap(write_lines("all.jsonl", rows), benchmark).to_arrow().to_pylist()
    assert all(line["leaked"] for line in lines)
    assert {line["document"] for line in lines} == {row["id"] for row in rows[:40]}
    assert stagewise.overlap(write_lines("rest.jsonl", rows[40:]), benchmark).details["leaked"] == 0


def test_code_is_found_by_its_prompt_or_its_solution():
    problems = [row.value for row in find_entry("humaneval").read().test]
    texts = [
        problems[7]["prompt"].replace("    ", "\t"),
        "def f(s):\n" + problems[1]["canonical_solution"],
        "return len(string)",
    ]
    write_lines(
        "code.jsonl",
        [{"id": index, "content": f"import os\n{text}\nprint(1)"} for index, text in enumerate(texts)],
    )
    lines = stagewise.overlap("code.jsonl", "humaneval").to_arrow().to_pylist()
    leaks = {(line["item"], line["part"], line["document"]) for line in lines if line["leaked"]}
    assert leaks == {("HumanEval/7", "prompt", "0"), ("HumanEval/1", "solution", "1")}


def test_questions_are_found_in_conversations_but_stock_phrases_are_not(shared):
    question = "Which of the following is true?"
    items = [
        {"question": question, "choices": choices, "answer": "A"}
        for choices in (["Cats purr loudly", "Dogs fly south"], ["Water is wet", "Fire is cold"])
    ]
    write_lines("bench.jsonl", [*items, {"question": "1+1?", "answer": "2"}])
    turns = [
        {"from": "human", "value": f"{question}\nA. Water is wet\nB. Fire is cold"},
        {"from": "gpt", "value": "A"},
    ]
    result = stagewise.overlap(write_lines("train.jsonl", [{"conversations": turns}]), "bench.jsonl")
    assert result.to_arrow()["leaked"].to_pylist() == [False, True, None]
    for name in ("mmlu", "arc", "gsm8k", "qa/NQ-open.dev.jsonl"):
        assert not stagewise.overlap(
            shared / "text" / "c4_sample.jsonl", shared / "benchmarks" / name
        ).details["leaked"]


@pytest.mark.parametrize(
    "make_row",
    [
        lambda question, label, right: {"text": question + right},
        lambda question, label, right: {"instruction": question, "output": f"正确答案是 {label}：{right}。"},
        lambda question, label, right: {
            "text": question.replace("（）", right) if "（）" in question else question + right
        },
        lambda question, label, right: {
            "text": f"{question}<|eot_id|><|start_header_id|>assistant<|end_header_id|>The answer is {right}"
        },
        lambda question, label, right: {
            "instruction": question + "请直接给出答案，并说明理由。",
            "output": "这道题的正确答案是" + right,
        },
        lambda question, label, right: {"prompt": question, "chosen": "不知道", "rejected": right},
    ],
)
def test_short_exam_questions_are_found_with_their_right_answers(shared, make_row):
    benchmark = shared / "named" / "cmmlu" / "agronomy"
    rows = [
        make_row(row["Question"], row["Answer"], row[row["Answer"]])
        for row in read_lines(benchmark / "test.jsonl")
    ]
    leaked = stagewise.overlap(write_lines("train.jsonl", rows[:120]), benchmark).to_arrow()["leaked"]
    assert leaked.to_pylist() == [True] * 120 + [False] * 49


@pytest.mark.parametrize(
    "make_row",
    [
        lambda row: row,
        lambda row: {"question": row["Question"], "choices": [row[label] for label in "ABCD"], "answer": 0},
        lambda row: {"问题": row["Question"], "答案": "A"} | {f"选项{label}": row[label] for label in "ABCD"},
    ],
)
def test_exam_questions_are_found_with_their_choices_in_other_fields(shared, make_row):
    benchmark = shared / "named" / "cmmlu" / "agronomy"
    rows = list(map(make_row, read_lines(benchmark / "test.jsonl")))
    leaked = stagewise.overlap(write_lines("train.jsonl", rows[:120]), benchmark).to_arrow()["leaked"]
    assert leaked.to_pylist() == [True] * 120 + [False] * 49


def test_stock_questions_and_stock_answers_are_no_leak(shared):
    wordy = (
        "Which of the following statements about the passage above is most accurate, according to the author?"
    )
    items = [
        ("Which of the following statements is true?", "All of the above", "Copper conducts heat"),
        (wordy, "Both I and II", "Bees dance in the hive to show where the flowers are"),
        ("下列说法正确的是", "以上都对", "铜能导热也能导电"),
        ("下列说法正确的是", "光在真空中沿直线传播", "声音能在真空中传播"),
        ("猪妊娠期平均为", "114天", "285天"),
    ]
    write_lines("bench.jsonl", [{"question": item[0], "choices": item[1:], "answer": "A"} for item in items])
    texts = [f"{question}\nA. Owls hunt\nB. {right}" for question, right, _ in items[:3]]
    texts += ["下列说法正确的是：水在零度结冰", "猪妊娠期平均为多少，书上没有写。"]
    result = stagewise.overlap(write_lines("a.jsonl", [{"text": text} for text in texts]), "bench.jsonl")
    assert result.details["leaked"] == 0 and result.details["unchecked"] == 0
    for name in ("cmmlu", "ceval"):
        corpus = shared / "text" / "zh_wiki_cmrc2018.jsonl"
        assert stagewise.overlap(corpus, shared / "named" / name).details["leaked"] == 0


def test_items_replaces_no_file_of_a_benchmarks_folder():
    Path("suite").mkdir()
    write_lines("suite/test.jsonl", [{"question": ONE, "answer": "A fox"}])
    with pytest.raises(InputError, match="overwrite an input"):
        stagewise.overlap(write_lines("a.jsonl", ROWS), "suite", items="suite/test.jsonl")
