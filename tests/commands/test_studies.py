"""Studies that train: on a real Ray, with real small models."""

import csv
import json
import math
import random
import runpy
import string
from functools import partial
from pathlib import Path
from statistics import mean

import pytest
import torch
from support import CHAT, ROOT, write_lines

import stagewise
from stagewise import InputError
from stagewise.cluster import trials
from stagewise.commands.studies.data import find_start
from stagewise.evaluators.data import redundancy
from stagewise.models.training import loop, models
from stagewise.schemas.conversations import read_turns
from stagewise.schemas.generation import Placement
from stagewise.schemas.rows import Row
from stagewise.schemas.training import Recipe, Trial

CORPUS = runpy.run_path(str(ROOT / "examples" / "stdlib_corpus.py"))


@pytest.fixture(scope="module")
def functions(one_ray):
    return CORPUS["functions"](longest=400)


def corpus(name, texts):
    return write_lines(name, [{"text": text} for text in texts])


def invented_texts(count):
    """Unlike the standard library's functions, these are the same under every release of Python."""
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 7))) for _ in range(200)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [" ".join(chance.choices(words, weights, k=50)) for _ in range(count)]


def test_a_scaling_study_trains_resumes_and_is_not_changed_by_pauses(one_ray, monkeypatch):
    texts = invented_texts(180)
    options = {"held_out": corpus("held.jsonl", [texts[0], *texts[160:]]), "seeds": 1, "quiet": True}
    first = stagewise.scaling_study("tiny", corpus("a.jsonl", texts[:160]), subsets=4, **options)
    losses = first.to_arrow()["loss"].to_pylist()
    assert losses == sorted(losses, reverse=True)
    assert first.details["trained"] == 4 and "held.jsonl, line 1" in first.details["held_out"]["removed"]
    # A law has three parameters, so four runs leave too wide an interval for a verdict.
    more = stagewise.scaling_study("tiny", "a.jsonl", subsets=5, **options)
    assert more.details["trained"] == 1 and more.details["verdict"] == "more_data_helps"
    monkeypatch.setattr(trials, "PAUSE_SECONDS", 0.3)
    paused = stagewise.scaling_study("tiny", "a.jsonl", subsets=4, out="paused", **options)
    assert paused.to_arrow()["loss"].to_pylist() == losses
    assert not list(Path("paused").rglob("*.paused"))


@pytest.mark.parametrize("lora", [None, 2])
def test_a_pause_after_every_step_changes_no_bit_even_with_dropout(tiny_model, lora):
    Path("config.json").write_text(
        json.dumps({"model_type": "gpt2", "n_embd": 16, "n_layer": 1, "n_head": 1, "resid_pdrop": 0.5})
    )
    start = find_start(tiny_model if lora else "config.json", trust_remote_code=False)
    data, _ = loop.encode(start, invented_texts(4), 3)
    trial = Trial(start, Recipe(lora, epochs=1, learning_rate=None, length=64, batch_size=2), [0, 1, 2], 0)
    train = partial(loop.train, trial, data, 3, Placement(0, torch.get_num_threads()))
    outcome, pauses = train(-1, None), 0
    while isinstance(outcome, bytes):
        outcome, pauses = train(-1, outcome), pauses + 1
    assert pauses >= 2 and outcome == train(math.inf, None)


def test_a_prune_study_finds_planted_redundancy_and_beats_random(functions):
    dirty = corpus("dirty.jsonl", CORPUS["spoiled"](functions[:60]))
    held = corpus("held.jsonl", functions[-30:])
    result = stagewise.prune_study("tiny", dirty, held_out=held, shares="45%", quiet=True, plot="p.svg")
    [found] = result.details["sets"]
    assert (
        result.metrics["redundancy"].value == pytest.approx(0.45) and found["pruned_over_random"]["high"] < 0
    )
    trained = result.to_arrow()["trained"].to_pylist()
    assert max(trained) - min(trained) < 8 * 64 and "random" in Path("p.svg").read_text()


def test_redundancy_stops_at_the_first_share_that_may_cost_more_than_the_margin():
    losses = [[2.0, 2.1], [2.002, 2.1], [2.02, 2.124], [2.0, 2.1], [2.2, 2.3]]
    compared = redundancy.Trials(losses)
    sets = [{"share": at / 10, "pruned": vars(compared.rise(at, 0))} for at in range(1, 5)]
    assert vars(redundancy.redundancy(sets, "pruned", 0.01)) == {"value": 0.1, "low": 0.1, "high": 0.4}


@pytest.mark.parametrize("model", ["tiny", CHAT])
@pytest.mark.parametrize(
    "row",
    [
        {
            "instruction": "And 3+3?",
            "input": "",
            "output": "六 six",
            "history": [["2+2?", "Four"]],
            "system": "Add.",
        },
        {
            "conversations": [
                {"from": who, "value": text}
                for who, text in zip(["human", "gpt"] * 2, ["2+2?", "Four", "3+3?", "六 six"], strict=True)
            ]
        },
        {
            "messages": [
                {"role": who, "content": text}
                for who, text in zip(
                    ["user", "assistant"] * 2, ["Four?", "Four", "3+3?", "六 six"], strict=True
                )
            ]
        },
    ],
)
def test_only_replies_and_their_ends_are_learned(model, row):
    tokenizer, _ = models.read_tokenizer(find_start(model, trust_remote_code=False))
    tokens, is_predicted = tokenizer.lesson(read_turns(Row("", row)))
    end = "<|end|>" if model == "tiny" else "<|im_end|>"
    assert (
        tokenizer.decode([token for token, own in zip(tokens, is_predicted, strict=True) if own])
        == f"Four{end}六 six{end}"
    )


def test_select_fine_tunes_with_lora_and_drops_a_hopeless_model(functions, small_model, tiny_model):
    rows = [{"instruction": f"Double {n}.", "output": f"It is {2 * n}."} for n in range(40)]
    held = write_lines(
        "held.jsonl", [{"instruction": f"What is twice {n}?", "output": f"It is {2 * n}."} for n in (51, 77)]
    )
    bench = write_lines(
        "bench.jsonl", [{"question": "The sky is", "choices": ["blue", "soup"], "answer": "A"}]
    )
    options = {"data": write_lines("a.jsonl", rows), "held_out": held, "share": 0.8, "quiet": True}
    result = stagewise.select([tiny_model, small_model], lora=4, benchmark=bench, **options)
    best, worst = result.details["ranking"]
    assert result.details["chosen"] == str(small_model) and best["losses"][-1] < best["bits_per_byte"]
    assert worst["status"] == "dropped early" and len(worst["sizes"]) < 4 and best["benchmark"] in (0, 1)
    assert stagewise.select([small_model], gpu_memory=4.1, **options).details["chosen"] is None


def test_lins_best_models_are_chosen_from_a_64th_of_the_data(shared):
    with open(shared / "scaling" / "lin_finetune.csv") as file:
        rows = list(csv.DictReader(file))
    early = [row for row in rows if int(row["examples"]) <= 1638400 / 64]
    accuracies = []
    for task, group in stagewise.select(curves=early, by="task", size=1638400).groups.items():
        ends = {
            r["model"]: float(r["loss"]) for r in rows if r["task"] == task and r["examples"] == "1638400"
        }
        worst, best = max(ends.values()), min(ends.values())
        accuracies.append((worst - ends[group.details["chosen"]]) / (worst - best))
        assert (
            mean(own["low"] <= ends[own["model"]] <= own["high"] for own in group.details["ranking"]) >= 0.85
        )
    assert len(accuracies) == 2 and mean(accuracies) >= 0.9


def test_what_fits_the_gpus_decides_the_method_and_the_choice():
    sizes = {"small": ("1B", 2.0), "middle": ("7B", 1.8), "large": ("70B", 1.5)}
    rows = [
        {"model": name, "params": size, "tokens": n, "loss": loss / n**0.01}
        for name, (size, loss) in sizes.items()
        for n in (1e5, 1e6)
    ]
    ranking = stagewise.select(curves=rows, size="1B", gpu_memory=24).details["ranking"]
    assert [(own["model"], own["method"]) for own in ranking] == [
        ("middle", "lora"),
        ("small", "full"),
        ("large", None),
    ]
    assert stagewise.select(curves=rows, size="1B", hours=24).details["chosen"] == "small"


@pytest.mark.parametrize(
    ("texts", "options", "cause"),
    [
        (["one text"], {}, "one document"),
        (["the same text"] * 40, {}, "all of the held-out text occurs in training"),
        ([f"text {n}" for n in range(9)], {}, "Lower --subsets"),
        ([f"text {n}" for n in range(99)], {"lora": 4}, "needs a checkpoint"),
    ],
)
def test_a_study_that_cannot_work_is_refused(texts, options, cause):
    with pytest.raises(InputError, match=cause):
        stagewise.scaling_study("tiny", corpus("a.jsonl", texts), **options)


def test_a_config_alone_makes_a_proxy_of_any_architecture():
    Path("config.json").write_text(
        json.dumps({"model_type": "gpt2", "n_embd": 16, "n_layer": 1, "n_head": 1})
    )
    tokenizer, params = models.read_tokenizer(find_start("config.json", trust_remote_code=False))
    assert params < 30_000 and len(tokenizer.lesson("né")[0]) == 4
