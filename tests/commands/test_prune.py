"""Pruning by a model's scores and embeddings."""

import math

import numpy as np
import pytest
import torch
from support import read_lines, write_lines
from transformers import AutoModelForCausalLM, AutoTokenizer

import stagewise
from stagewise import InputError
from stagewise.evaluators.data.clusters import semantic_copies, unit_rows

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [
    "The committee met on Tuesday to discuss the budget for the coming year, and agreed on little.",
    "buy now " * 20,
    "Hi",
    "xq7 zzv pl0k wqq ^^ 9fj rrt zb% oi4 mnx",
    "She planted tomatoes in May, and by August the garden had more than the family could eat.",
    "Rivers carry sediment to the sea, where it settles and slowly turns into rock over the ages.",
]


@pytest.fixture(scope="module", autouse=True)
def _ray(one_ray):
    """One start of Ray serves all these tests."""


def pruned(model, texts, **options):
    result = stagewise.prune(
        model, write_lines("a.jsonl", [{"text": text} for text in texts]), quiet=True, **options
    )
    return result.to_arrow().to_pylist()


def test_scores_are_those_of_a_plain_loop_and_the_middle_drops_spam_and_noise(small_model):
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(small_model, dtype=torch.float32),
        AutoTokenizer.from_pretrained(small_model),
    )
    found = {
        name: pruned(small_model, TEXTS, by=name, keep=0.6, dtype="float32", prefix=6)
        for name in ("perplexity", "el2n", "memorization")
    }
    for at in (0, 1, 3):
        ids = torch.tensor([tokenizer.bos_token_id, *tokenizer.encode(TEXTS[at])])
        with torch.no_grad():
            chances = model(ids[None]).logits[0, :-1].softmax(-1)
        true = torch.nn.functional.one_hot(ids[1:], chances.shape[1])
        written = model.generate(ids[None, :7], max_new_tokens=6, do_sample=False)[0, 7:]
        expected = {
            "perplexity": math.exp(-(chances * true).sum(1).log().mean()),
            "el2n": float((chances - true).norm(dim=1).mean()),
            "memorization": float((written == ids[7:13]).float().mean()),
        }
        assert {name: rows[at]["score"] for name, rows in found.items()} == pytest.approx(expected, rel=1e-3)
    reasons = [None, "low perplexity", "too short to rank", "high perplexity", None, None]
    assert [row["reason"] for row in found["perplexity"]] == reasons and found["perplexity"][2]["kept"]
    top = pruned(small_model, TEXTS, keep=0.2, part="top", dtype="float32", kept="kept.jsonl")
    assert [row["text"] for row in read_lines("kept.jsonl")] == TEXTS[2:4] and top[0][
        "reason"
    ] == "low perplexity"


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


def test_clusters_find_what_all_pairs_would():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(3000, 32)).astype(np.float32)
    vectors = unit_rows(np.concatenate([vectors, vectors[:300] + np.float32(0.1) * vectors[-300:]]), False)
    found = semantic_copies(vectors, 0.95, 0).original
    assert (found[:3000] == -1).all() and (found[3000:] == np.arange(300)).mean() > 0.99


@pytest.mark.parametrize(("threshold", "wanted"), [(0.95, 0), (None, 40), (None, 190)])
def test_semantic_copies_do_not_chain(threshold, wanted):
    angles = np.arange(200) / 70
    vectors = np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32)
    found = semantic_copies(vectors, threshold, 0, wanted)
    copies = np.flatnonzero(found.original >= 0)
    assert (found.original[found.original[copies]] < 0).all() and len(copies) >= wanted
    assert found.similarity[copies] == pytest.approx(np.cos((copies - found.original[copies]) / 70), abs=1e-4)
    if threshold:
        assert np.flatnonzero(found.original < 0).tolist() == list(range(0, 200, 23))


def test_semdedup_embeds_neither_a_system_prompt_nor_a_shared_passage():
    passage = " ".join([TEXTS[0], TEXTS[4], TEXTS[5]] * 3)
    pairs = [
        ("When did the committee meet?", "It met on Tuesday."),
        ("What do rivers carry?", "They carry sediment."),
        ("What did she plant?", "She planted tomatoes."),
        ("What do the rivers carry?", "They carry sediment."),
    ]
    rows = [{"system": passage, "instruction": f"{passage} {asked}", "output": said} for asked, said in pairs]
    result = stagewise.prune(EMBEDDER, write_lines("a.jsonl", rows), by="semdedup", quiet=True)
    assert result.to_arrow()["duplicate_of_row"].to_pylist() == [None, None, None, 1]
    assert result.settings["model"] == EMBEDDER
