"""`similarity` as a command, and its metrics in `execute`."""

import json
from pathlib import Path
from random import Random

import pytest
from support import ADD, cli, read_lines, write_lines

import stagewise

WORDS = ["the", "cat", "sat", "on", "a", "mat", "and", "dog", "ran", "far"]


def system(noise, count=60, seed=0):
    references, random = Random(0), Random(seed + 1)
    rows = []
    for _ in range(count):
        words = references.choices(WORDS, k=12)
        prediction = [random.choice(WORDS) if random.random() < noise else word for word in words]
        rows.append(
            {"prediction": " ".join(prediction), "reference": " ".join(words), "system": f"noise {noise}"}
        )
    return rows


def test_parallel_files_give_what_rows_give():
    rows = [*system(0.3, 5), {"prediction": "", "reference": "a cat"}]
    for name in ("prediction", "reference"):
        blank_line = "\n" if name == "reference" else ""
        Path(f"{name}.txt").write_text("".join(row[name] + "\r\n" for row in rows) + blank_line)
    done = cli(
        "similarity", "prediction.txt", "--references", "reference.txt", "--json", "--items", "items.jsonl"
    )
    printed = json.loads(done.stdout)
    assert printed["metrics"] == stagewise.similarity(rows).to_dict()["metrics"] and printed["count"] == 6
    assert printed["settings"]["tokenizers"] == {"bleu": "13a", "chrf": "characters", "rouge_l": "words"}
    assert set(read_lines("items.jsonl")[0]) == {"prediction", "references", "bleu", "chrf", "rouge_l"}


def test_more_predictions_than_references_gives_both_counts():
    Path("p.txt").write_text("a\nb\nc\n")
    Path("r.txt").write_text("a\nb\n")
    done = cli("similarity", "p.txt", "--references", "r.txt")
    assert done.returncode == 2 and "3 predictions" in done.stderr and "2 references" in done.stderr


def test_groups_and_the_paired_test():
    rows = system(0.2) + system(0.5) + [row | {"system": "twin"} for row in system(0.2, seed=5)]
    result = stagewise.similarity(rows, by="system", against="noise 0.2", out="run")
    assert result.groups["noise 0.5"].metrics == stagewise.similarity(system(0.5)).metrics
    worse, twin = (result.details["differences"][name]["bleu"] for name in ("noise 0.5", "twin"))
    assert worse["high"] < 0 and worse["p"] < 0.01 and twin["low"] < 0 < twin["high"] and twin["p"] > 0.05
    filed = stagewise.similarity(system(0.5), against=write_lines("other.jsonl", system(0.2)))
    assert filed.details["differences"]["overall"]["bleu"] == worse and filed.count == 60
    assert len(list(Path("run/results").iterdir())) == 2
    with pytest.raises(stagewise.InputError, match="another item"):
        stagewise.similarity(system(0.5)[::-1], against="other.jsonl")


@pytest.mark.parametrize("count", [100, 1500])
def test_the_interval_is_that_of_a_mean(count):
    result = stagewise.similarity(system(0.4, count), metrics="rouge_l")
    metric = result.metrics["rouge_l"]
    standard_error = result.to_arrow()["rouge_l"].to_numpy().std() / count**0.5
    assert metric.high - metric.low == pytest.approx(2 * 1.96 * standard_error, rel=0.15)


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ({"prediction": "a"}, {}, "Pair 1: needs a `prediction`, and `references`"),
        ({"prediction": ["a"], "reference": "a"}, {}, "must be text"),
        ({"prediction": "a" * 2_000_000, "reference": "a"}, {}, "above the limit"),
        ({"prediction": "a", "reference": "a"}, {"metrics": "blue"}, "no metric blue"),
        ({"prediction": "a", "reference": "a"}, {"metrics": "ruby"}, "ruby needs --language"),
        ({"prediction": "a", "reference": "a"}, {"language": "cobol"}, "no language cobol"),
        ({"prediction": "a", "reference": "a"}, {"by": "model"}, "the column `model`"),
    ],
)
def test_bad_input_gets_one_clear_message(row, settings, message):
    with pytest.raises(stagewise.InputError, match=message):
        stagewise.similarity([row], **settings)


def test_execute_compares_what_a_sample_adds_to_the_prompt():
    samples = [
        {"completion": "    return a + b\n"},
        {"solution": "def add(a, b):\n    return a + b\n"},
        {"completion": "    pass\n"},
    ]
    write_lines("samples.jsonl", [{"task_id": ADD["task_id"], **sample} for sample in samples])
    options = {"benchmark": write_lines("problems.jsonl", [ADD]), "items": "items.jsonl", "quiet": True}
    result = stagewise.execute("samples.jsonl", metrics="rouge_l,ruby", **options)
    assert [(line["rouge_l"], line["ruby"]) for line in read_lines("items.jsonl")] == [(1, 1), (1, 1), (0, 0)]
    assert result.metrics["ruby"].value == result.metrics["pass@1"].value == pytest.approx(2 / 3)


def test_five_differing_pairs_show_nothing_among_any_number_of_equal_ones():
    rows = [{"prediction": "a b", "reference": "a b"}] * 100
    baseline = write_lines("rival.jsonl", [{"prediction": "c", "reference": "a b"}] * 5 + rows[5:])
    differences = stagewise.similarity(rows, metrics="rouge_l", against=baseline).details["differences"]
    assert differences["overall"]["rouge_l"]["p"] == 2 / 2**5
