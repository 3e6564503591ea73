"""`bench` and `cloze`: the prompts that they make, and whole runs."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import CHAT, ROOT, SMALL, cli, read_lines, write_lines

import stagewise
from stagewise.cluster.startup import connected

pytestmark = pytest.mark.model

CITIES = ["Paris", "Rome", "Oslo"]


def prompts(source, model="gpt2", **settings):
    return stagewise.bench(model, source, show_prompts=True, **settings).details["prompts"]


def numbered(count):
    return [
        {"question": f"Item {number}?", "choices": CITIES, "answer": "ABC"[number % 3]}
        for number in range(count)
    ]


def test_the_prompts_of_mmlu_and_arc_are_those_of_lm_eval(shared):
    folder = shared / "benchmarks"
    for name, settings in (
        ("mmlu/test/management_test.csv", {"shots": 5, "shots_from": folder / "mmlu/dev/management_dev.csv"}),
        ("arc/ARC-Easy-Dev.jsonl", {"limit": 200}),
    ):
        expected = json.loads((folder / name).with_suffix(".expected.json").read_text())["items"]
        found = [
            hashlib.sha256(p["prompt"].encode()).hexdigest()[:12] for p in prompts(folder / name, **settings)
        ]
        assert found == [item["ctx_sha256"] for item in expected]


@pytest.mark.parametrize(
    ("name", "count", "part"),
    [
        ("mmlu", 503, "about abstract algebra.\n\nFind all c in Z_3"),
        ("mmlu/test", 503, "about abstract algebra."),
        ("arc", 570, "\n\nQuestion: Which technology"),
        ("gsm8k", 1319, "#### 72\n\nQuestion: Janet"),
        ("qa/NQ-open.dev.jsonl", 300, "\n\nQuestion: when was the last time anyone was on the moon\nAnswer:"),
        ("qa/cmrc2018_dev.json", None, "\n问题：《战国无双3》是由哪两个公司合作开发的？\n答案："),
        ("custom", None, "以下是关于数学的单项选择题，请选出其中的正确答案。\n\n通常来说"),
        ("custom/qa_example.jsonl", None, "你是一位天文学家\n\n问题：什么动物"),
    ],
)
def test_published_files_open(shared, name, count, part):
    found = prompts(shared / "benchmarks" / name, SMALL, shots=1)
    assert part in found[0]["prompt"] and count in (len(found), None)


def test_neither_an_item_nor_its_duplicate_is_its_shot():
    rows = numbered(4)
    rows.insert(1, {"question": " ITEM 0 ?", "choices": CITIES[::-1], "answer": "C"})
    first, twin, *_, last = prompts(write_lines("own.jsonl", rows), shots=2)
    assert first["prompt"].lower().count("item 0") == twin["prompt"].lower().count("item 0") == 1
    assert "Item 1?" in first["prompt"] and "Item 2?" in first["prompt"] and "Item 0?" in last["prompt"]
    with pytest.raises(stagewise.InputError, match=r"--shots 4 needs .* has 3"):
        prompts("own.jsonl", shots=4)


def test_a_chat_model_gets_its_shots_as_turns():
    write_lines("own.jsonl", [row | {"system": "Be brief."} for row in numbered(2)])
    [shown] = prompts("own.jsonl", CHAT, shots=1, limit=1, method="letter")
    assert shown["prompt"].startswith("<|im_start|>system\nBe brief.<|im_end|>")
    assert "<|im_start|>assistant\nB<|im_end|>\n<|im_start|>user\nItem 0?" in shown["prompt"]
    assert shown["prompt"].endswith("<|im_start|>assistant\n") and shown["continuations"] == ["A", "B", "C"]


def test_a_split_without_answers_gives_way_as_in_c_eval():
    for split, line in (("test", "0,甲？,一,二"), ("val", "0,乙？,一,二,A"), ("dev", "0,丙？,一,二,B")):
        Path(f"ceval/{split}").mkdir(parents=True)
        header = "id,question,A,B" + ",answer" * (split != "test")
        Path(f"ceval/{split}/law_{split}.csv").write_text(f"{header}\n{line}\n")
    [shown] = prompts("ceval", SMALL, shots=1)
    assert shown["prompt"].endswith("丙？\nA. 一\nB. 二\n答案：B\n\n乙？\nA. 一\nB. 二\n答案：")


@pytest.fixture(scope="class")
def one_ray():
    with connected(None):
        yield


@pytest.mark.usefixtures("one_ray")
class TestRuns:
    def test_a_suite_loads_once_scores_each_capability_and_resumes(self, engine):
        folder = ROOT / "examples" / "suite"
        settings = {"engine": engine, "dtype": "float32", "shots": 2, "max_new_tokens": 12, "metrics": "chrf"}
        result = stagewise.bench(SMALL, folder, items="items.jsonl", **settings)
        groups = {name: scores.metrics for name, scores in result.groups.items()}
        assert groups["capitals"]["exact_match"].value >= 0.75 and groups["capitals"]["chrf"].value > 50
        mains = [
            groups[name][key].value
            for name, key in [("capitals", "rouge_l"), ("sums", "number_match"), ("常识", "accuracy")]
        ]
        assert result.metrics["average"].value == pytest.approx(sum(mains) / 3)
        assert [line["category"] for line in read_lines("items.jsonl")] == result.to_arrow()[
            "category"
        ].to_pylist()
        script = f"""
import json, sys, stagewise
print(json.dumps([stagewise.bench({SMALL!r}, {str(folder)!r}, **{settings}).to_dict(), list(sys.modules)]))
"""
        again, modules = json.loads(subprocess.check_output([sys.executable, "-c", script]))
        assert again == result.to_dict() | {"answered": 0}
        assert not {"ray", "torch"} & set(modules)

    def test_a_chat_model_answers_in_a_reply(self):
        write_lines(
            "own.jsonl", [{"question": "What is the capital of France?", "choices": CITIES, "answer": "A"}]
        )
        result = stagewise.bench(CHAT, "own.jsonl", items="items.jsonl", max_new_tokens=24, dtype="float32")
        [line] = read_lines("items.jsonl")
        assert result.settings["methods"] == ["reply"] and "<|" not in line["reply"]
        assert CITIES["ABC".index(line["prediction"])] in line["reply"]
        assert line["correct"] == ("Paris" in line["reply"])

    def test_lost_shots_are_counted_and_reported(self, tiny_model):
        result = stagewise.bench(tiny_model, write_lines("own.jsonl", numbered(40)), shots=39, limit=3)
        assert result.to_dict()["lost_shots"] == 3 and "3 prompts lost shots" in result.notes[1]

    def test_candidates_are_told_apart_by_what_follows_the_blank(self):
        rows = [
            {"text": f"____ is the capital of {land}.", "candidates": CITIES, "answer": city}
            for land, city in zip(("France", "Italy", "Norway"), CITIES, strict=True)
        ]
        result = stagewise.cloze(SMALL, write_lines("own.jsonl", rows))
        assert result.to_arrow()["prediction"].to_pylist() == CITIES and result.metrics["accuracy"].value == 1


def test_shown_prompts_cannot_act_on_the_terminal():
    done = cli(
        "bench",
        "gpt2",
        write_lines("own.jsonl", [{"question": "a\x1b[2Jb", "answer": "c"}]),
        "--show-prompts",
    )
    assert "Question: a\\x1b[2Jb\nAnswer:" in done.stdout and not Path("stagewise-runs").exists()
