"""Pruning by a model's scores and embeddings."""

import math

import pytest
import torch
from support import read_lines, write_lines
from transformers import AutoModelForCausalLM, AutoTokenizer

import stagewise
from stagewise import InputError

pytestmark = [pytest.mark.ray, pytest.mark.model, pytest.mark.usefixtures("one_ray")]

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "The committee met on Tuesday to discuss the budget for the coming year, and agreed on little.",
    "buy now " * 20,
    "Hi",
    "xq7 zzv pl0k wqq ^^ 9fj rrt zb% oi4 mnx",
    "She planted tomatoes in May, and by August the garden had more than the family could eat.",
    "Rivers carry sediment to the sea, where it settles and slowly turns into rock over the ages.",
]


def pruned(model, texts, **options):
    result = stagewise.prune(
        model, write_lines("a.jsonl", [{"text": text} for text in texts]), quiet=True, **options
    )
    return result.to_arrow().to_pylist()


def test_scores_are_those_of_a_plain_loop_and_the_middle_drops_spam_and_noise(small_model):
    model = AutoModelForCausalLM.from_pretrained(small_model, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(small_model)
    rows_by_score = {
        name: pruned(small_model, TEXTS, by=name, keep=0.6, dtype="float32", prefix=6)
        for name in ("perplexity", "el2n", "memorization")
    }
    for index in (0, 1, 3):
        ids = torch.tensor([tokenizer.bos_token_id, *tokenizer.encode(TEXTS[index])])
        with torch.no_grad():
            probabilities = model(ids[None]).logits[0, :-1].softmax(-1)
        targets = torch.nn.functional.one_hot(ids[1:], probabilities.shape[1])
        generated = model.generate(ids[None, :7], max_new_tokens=6, do_sample=False)[0, 7:]
        expected = {
            "perplexity": math.exp(-(probabilities * targets).sum(1).log().mean()),
            "el2n": float((probabilities - targets).norm(dim=1).mean()),
            "memorization": float((generated == ids[7:13]).float().mean()),
        }
        assert {name: rows[index]["score"] for name, rows in rows_by_score.items()} == pytest.approx(
            expected, rel=1e-3
        )
    reasons = [None, "low perplexity", "too short to rank", "high perplexity", None, None]
    assert [row["reason"] for row in rows_by_score["perplexity"]] == reasons and rows_by_score["perplexity"][
        2
    ]["kept"]
    top = pruned(small_model, TEXTS, keep=0.2, part="top", dtype="float32", kept="kept.jsonl")
    assert [row["text"] for row in read_lines("kept.jsonl")] == TEXTS[2:4]
    assert top[0]["reason"] == "low perplexity"


def test_semdedup_names_the_paraphrased_text_and_d4_goes_on_to_the_share():
    chinese = ["春眠不觉晓，处处闻啼鸟，夜来风雨声", "锄禾日当午，汗滴禾下土，谁知盘中餐"]
    texts = [*TEXTS, TEXTS[0].replace("met on Tuesday", "gathered on Tuesday"), *chinese]
    rows = pruned(EMBEDDER, texts, by="semdedup")
    assert [(row["reason"], row["duplicate_of_row"]) for row in rows if not row["kept"]] == [
        ("semantic copy", 0)
    ]
    reasons = [row["reason"] for row in pruned(EMBEDDER, texts, by="d4", keep=0.5) if not row["kept"]]
    assert sorted(reasons) == ["prototypical", "prototypical", "semantic copy"]
    with pytest.raises(InputError, match="multilingual"):
        pruned(EMBEDDER, chinese, by="semdedup")


def test_semdedup_embeds_neither_a_system_prompt_nor_a_shared_passage():
    passage = " ".join([TEXTS[0], TEXTS[4], TEXTS[5]] * 3)
    pairs = [
        ("When did the committee meet?", "It met on Tuesday."),
        ("What do rivers carry?", "They carry sediment."),
        ("What did she plant?", "She planted tomatoes."),
        ("What do the rivers carry?", "They carry sediment."),
    ]
    rows = [
        {"system": passage, "instruction": f"{passage} {question}", "output": reply}
        for question, reply in pairs
    ]
    result = stagewise.prune(EMBEDDER, write_lines("a.jsonl", rows), by="semdedup", quiet=True)
    assert result.to_arrow()["duplicate_of_row"].to_pylist() == [None, None, None, 1]
    assert result.settings["model"] == EMBEDDER
