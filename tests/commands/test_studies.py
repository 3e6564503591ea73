"""Studies that train: on a real Ray, with real small models."""

import json
import math
import random
import runpy
import string
from functools import partial
from itertools import compress
from pathlib import Path

import pytest
import torch
from support import CHAT, ROOT, write_lines

import stagewise
from stagewise import InputError
from stagewise.cluster import trials
from stagewise.commands.studies.initial_model import find_initial_model
from stagewise.models.training import loop, models
from stagewise.schemas.conversations import read_turns
from stagewise.schemas.generation import Placement
from stagewise.schemas.rows import Row
from stagewise.schemas.training import Recipe, Trial

pytestmark = pytest.mark.model

STDLIB_CORPUS = runpy.run_path(str(ROOT / "examples" / "stdlib_corpus.py"))


@pytest.fixture(scope="module")
def functions(one_ray):
    return STDLIB_CORPUS["functions"](longest=400)


def corpus(name, texts):
    return write_lines(name, [{"text": text} for text in texts])


def invented_texts(count):
    """Unlike the standard library's functions, these are the same under every release of Python."""
    rng = random.Random(0)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 7))) for _ in range(200)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [" ".join(rng.choices(words, weights, k=50)) for _ in range(count)]


@pytest.mark.ray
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
    model = find_initial_model(tiny_model if lora else "config.json", trust_remote_code=False)
    data, _ = loop.encode(model, invented_texts(4), 3)
    trial = Trial(model, Recipe(lora, epochs=1, learning_rate=None, length=64, batch_size=2), [0, 1, 2], 0)
    train = partial(loop.train, trial, data, 3, Placement(0, torch.get_num_threads()))
    result = train(-1, None)
    pauses = 0
    while isinstance(result, bytes):
        result = train(-1, result)
        pauses += 1
    assert pauses >= 2 and result == train(math.inf, None)


@pytest.mark.ray
def test_a_prune_study_finds_planted_redundancy_and_beats_random(functions):
    dirty = corpus("dirty.jsonl", STDLIB_CORPUS["with_copies_and_junk"](functions[:60]))
    held = corpus("held.jsonl", functions[-30:])
    result = stagewise.prune_study("tiny", dirty, held_out=held, shares="45%", quiet=True, plot="p.svg")
    [comparison] = result.details["sets"]
    assert result.metrics["redundancy"].value == pytest.approx(0.45)
    assert comparison["pruned_over_random"]["high"] < 0
    trained = result.to_arrow()["trained"].to_pylist()
    assert max(trained) - min(trained) < 8 * 64 and "random" in Path("p.svg").read_text()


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
    tokenizer, _ = models.read_tokenizer(find_initial_model(model, trust_remote_code=False))
    tokens, loss_mask = tokenizer.encode_for_training(read_turns(Row("", row)))
    end = "<|end|>" if model == "tiny" else "<|im_end|>"
    assert tokenizer.decode(list(compress(tokens, loss_mask))) == f"Four{end}六 six{end}"


@pytest.mark.ray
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
    tokenizer, params = models.read_tokenizer(find_initial_model("config.json", trust_remote_code=False))
    assert params < 30_000 and len(tokenizer.encode_for_training("né")[0]) == 4
