"""Rows that join and leave a batch get the scores that the model gives each of them alone."""

from collections import Counter
from random import Random

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from stagewise.cluster.engines import sampler, scorer, tree
from stagewise.cluster.engines.batch import PromptBatch
from stagewise.cluster.engines.batching import make_batch, opened
from stagewise.cluster.engines.loading import load_model
from stagewise.cluster.engines.slots import SlotBatch
from stagewise.schemas.generation import Sampling, Span
from stagewise.schemas.keys import digest

SIZES = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"initializer_range": 0.2, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
GROUPED = {"num_key_value_heads": 2, "intermediate_size": 32, "head_dim": 8}
ARCHITECTURES = [
    ("llama", GROUPED, SlotBatch),
    ("qwen3", GROUPED, SlotBatch),
    ("mixtral", GROUPED | {"num_local_experts": 3}, SlotBatch),
    ("gpt2", {}, SlotBatch),
    ("gpt_neox", {"intermediate_size": 32}, SlotBatch),
    ("gpt_bigcode", {}, None),
    ("phi3", GROUPED, SlotBatch),
    ("starcoder2", GROUPED, SlotBatch),
    ("opt", {"ffn_dim": 32, "word_embed_proj_dim": 32}, None),
    ("mistral", GROUPED | {"sliding_window": 4}, PromptBatch),
    ("gemma2", GROUPED | {"final_logit_softcapping": 1.0}, PromptBatch),
    ("granite", GROUPED | {"logits_scaling": 3.0}, SlotBatch),
    ("bloom", {}, PromptBatch),
    ("mamba", {}, PromptBatch),
]


@pytest.fixture(params=ARCHITECTURES, ids=[name for name, *_ in ARCHITECTURES])
def models(request):
    name, options, kind = request.param
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(AutoConfig.for_model(name, **SIZES, **options)).save_pretrained("model")
    return AutoModelForCausalLM.from_pretrained("model"), load_model("model", "float32", "cpu"), kind


@torch.inference_mode()
def test_spans_that_share_prefixes_score_as_each_does_alone(models, monkeypatch):
    monkeypatch.setitem(scorer._LOGITS_AT_ONCE, "cpu", 5 * 64)
    monkeypatch.setitem(tree._BLOCK, "cpu", 12)
    plain, model, _ = models
    random, own = Random(1), scorer.Scorer(model, opened(model, 60))
    shots = tuple(random.choices(range(64), k=15))
    for _ in range(12):
        spans, kept = [], random.choice([0, 1, 9, 15, 15])
        for _ in range(random.randint(1, 7)):
            tokens = shots[:kept] + tuple(random.choices(range(3), k=random.choice([2, 3, 5, 40])))
            spans.append(Span(tokens, random.randrange(random.choice([1, max(1, kept)]), len(tokens))))
        for span, found in zip(spans, own.score(spans), strict=True):
            logits = plain(torch.tensor([span.tokens])).logits[0, span.start - 1 : -1]
            targets = list(span.tokens[span.start :])
            expected = logits.log_softmax(1)[range(len(targets)), targets]
            assert found.logprobs == pytest.approx(expected.tolist(), abs=2e-4)
            assert found.greedy == (logits.argmax(1).tolist() == targets)


def test_a_shared_prefix_is_computed_once_and_logits_only_where_scored(tiny_model):
    model, run, scored = load_model(str(tiny_model), "float32", "cpu"), [], []
    with torch.inference_mode():
        own, shots = scorer.Scorer(model, opened(model, 512)), tuple(range(100, 300))
        model.model.embed_tokens.register_forward_hook(lambda _, given, made: run.append(given[0].numel()))
        model.lm_head.register_forward_hook(lambda _, given, made: scored.append(len(made)))
        for batch in ((1, 2, 3), (4, 5)):
            own.score([Span((*shots, *[item] * 10, letter), 210) for item in batch for letter in range(4)])
    assert (run, scored) == ([230, 20], [3, 2])


def test_scores_are_the_models_own(models):
    plain, model, kind = models
    random, rows = Random(0), []
    prompts = [tuple(random.choices(range(1, 64), k=length)) for length in (7, 1, 12, 3)]
    waiting = [prompt for prompt in prompts for _ in range(5)]
    with torch.inference_mode():
        batch = make_batch(model, opened(model, 40), 40)
        assert kind in (type(batch), None)
        while rows or waiting:
            logits = list(batch.step([row[-1] for row in rows])) if rows else []
            for _ in range(6):
                if waiting and batch.accepts(waiting[0]):
                    logits.append(batch.join(waiting[0]))
                    rows.append(list(waiting.pop(0)))
            for row, scores in zip(rows, logits, strict=True):
                torch.testing.assert_close(
                    scores, plain(torch.tensor([row])).logits[0, -1], atol=2e-4, rtol=0
                )
                row.append(random.randrange(1, 64))
            staying = [at for at, row in enumerate(rows) if len(row) < 20 and random.random() < 0.8]
            rows = [rows[at] for at in batch.keep(staying)]


@pytest.mark.parametrize(("temperature", "top_p"), [(1.0, 1.0), (0.5, 1.0), (1.0, 0.7), (2.0, 0.55)])
def test_tokens_follow_the_nucleus_distribution(temperature, top_p):
    logits, count = torch.tensor([0.05, 0.4, 0.1, 0.25, 0.2]).log(), 20_000
    chances = (logits / temperature).softmax(0)
    inside = torch.tensor([chances[chances > chance].sum() < top_p for chance in chances])
    expected = chances * inside / chances[inside].sum()
    streams = [Random(int(digest(number), 16)) for number in range(count)]  # hashed, as real seeds are
    drawn = Counter(sampler.draw(logits.repeat(count, 1), [Sampling(temperature, top_p, 1)] * count, streams))
    assert set(drawn) == set(inside.nonzero()[:, 0].tolist())
    assert [drawn[token] / count for token in range(5)] == pytest.approx(expected.tolist(), abs=0.012)


def test_scores_that_are_not_finite_are_an_error_and_never_a_sample():
    with pytest.raises(FloatingPointError, match="--dtype float32"):
        sampler.draw(torch.tensor([[0.0, float("nan")]]), [Sampling(0, 1, 1)], [Random(0)])
