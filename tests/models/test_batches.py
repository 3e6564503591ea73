"""Rows that join and leave a batch get the scores that the model gives each of them alone."""

from collections import Counter
from contextlib import ExitStack, closing
from copy import deepcopy
from random import Random

import families
import pytest
import torch

from stagewise.models.local.engines import attention, likelihoods, prefix_tree, transformers_engine
from stagewise.models.local.engines.batch_choice import make_batch, try_custom_attention
from stagewise.models.local.engines.likelihoods import LikelihoodRunner
from stagewise.models.local.engines.loading import for_inference, load_model
from stagewise.models.local.engines.padded_batch import PaddedBatch
from stagewise.models.local.engines.prompt_batch import PromptBatch
from stagewise.models.local.engines.sampler import sample_tokens
from stagewise.models.local.engines.slot_batch import SlotBatch
from stagewise.schemas.generation import Sampling, Span, TokenRequest
from stagewise.schemas.keys import digest

pytestmark = pytest.mark.model

BATCHES = dict.fromkeys([*families.ATTENTION, *families.RECURRENT, *families.VISION], SlotBatch)
BATCHES |= dict.fromkeys(families.UNSUPPORTED_ATTENTION, PaddedBatch) | dict.fromkeys(
    families.UNBATCHED, PromptBatch
)
ORIGINAL = 16  # the length after which the rotary frequencies change
LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": ORIGINAL}
LONGROPE |= {"short_factor": [1.0, 1.1, 1.2, 1.3], "long_factor": [2.0, 4.0, 8.0, 16.0]}
LONG = {"max_position_embeddings": 128, "original_max_position_embeddings": ORIGINAL}
DYNAMIC = {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0}
SHORT = {"max_position_embeddings": ORIGINAL}
SCALED = {
    "longrope": ("phi3", LONG | {"rope_parameters": LONGROPE}),
    "mscale": ("phimoe", LONG | {"rope_parameters": LONGROPE | {"short_mscale": 1.1, "long_mscale": 1.4}}),
    "dynamic": ("llama", SHORT | {"rope_parameters": DYNAMIC}),
    "dynamic_in_own_attention": ("deepseek_v32", SHORT | {"rope_parameters": DYNAMIC}),
    "dynamic_m_rope": ("qwen2_vl", SHORT | {"rope_parameters": DYNAMIC | {"mrope_section": [2, 1, 1]}}),
    "dynamic_by_layer": (
        "gemma3_text",
        SHORT
        | {"rope_parameters": {"full_attention": DYNAMIC, "sliding_attention": {"rope_type": "default"}}},
    ),
}


@pytest.fixture(params=BATCHES)
def models(request, monkeypatch):
    monkeypatch.setitem(attention._QUERIES_AT_ONCE, "cpu", 9)
    monkeypatch.setitem(attention._SCORES_AT_ONCE, "cpu", 300)
    plain = families.build(request.param)
    return plain, for_inference(deepcopy(plain), "float32", "cpu"), BATCHES[request.param]


@pytest.fixture
def start(monkeypatch):
    """Starts an engine on a copy of a model."""
    with ExitStack() as engines:

        def start(model, longest):
            monkeypatch.setattr(transformers_engine, "load_model", lambda *_: deepcopy(model))
            engine = transformers_engine.TransformersEngine("", "float32", "cpu", longest)
            return engines.enter_context(closing(engine))

        yield start


def greedy(prompt, new_tokens):
    return TokenRequest(prompt, 0, Sampling(0, 1, new_tokens), frozenset(), lambda tokens: False, ())


@torch.inference_mode()
def generated_alone(model, prompt, new_tokens):
    """On a copy, since dynamic scaling remembers the longest text that it has seen."""
    tokens = deepcopy(model).generate(
        torch.tensor([prompt]), max_new_tokens=new_tokens, do_sample=False, eos_token_id=-1, pad_token_id=-2
    )
    return tokens[0, len(prompt) :].tolist()


@torch.inference_mode()
def scored_alone(model, span):
    logits = deepcopy(model)(torch.tensor([span.tokens[:-1]])).logits[0, span.start - 1 :]
    return logits.log_softmax(1)[range(len(logits)), list(span.tokens[span.start :])].tolist()


@torch.inference_mode()
def test_spans_that_share_prefixes_score_as_each_does_alone(models, monkeypatch):
    monkeypatch.setitem(likelihoods._LOGITS_AT_ONCE, "cpu", 5 * 64)
    monkeypatch.setitem(prefix_tree._BLOCK_TOKENS, "cpu", 12)
    plain, model, _ = models
    random = Random(1)
    runner = LikelihoodRunner(model, try_custom_attention(model))
    shots = tuple(random.choices(range(1, 64), k=15))
    for _ in range(8):
        spans = []
        kept = random.choice([0, 1, 9, 15, 15])
        for _ in range(random.randint(1, 7)):
            tokens = shots[:kept] + tuple(random.choices(range(1, 4), k=random.choice([2, 3, 5, 40])))
            spans.append(Span(tokens, random.randrange(random.choice([1, max(1, kept)]), len(tokens))))
        for span, likelihood in zip(spans, runner.run(spans), strict=True):
            logits = plain(torch.tensor([span.tokens])).logits[0, span.start - 1 : -1]
            targets = list(span.tokens[span.start :])
            expected = logits.log_softmax(1)[range(len(targets)), targets]
            assert likelihood.logprobs == pytest.approx(expected.tolist(), abs=2e-4)
            assert likelihood.greedy == (logits.argmax(1).tolist() == targets)


def test_a_shared_prefix_is_computed_once_and_logits_only_where_scored(tiny_model):
    model = load_model(str(tiny_model), "float32", "cpu")
    run, scored = [], []
    with torch.inference_mode():
        runner = LikelihoodRunner(model, try_custom_attention(model))
        shots = tuple(range(100, 300))
        model.model.embed_tokens.register_forward_hook(
            lambda _, inputs, output: run.append(inputs[0].numel())
        )
        model.lm_head.register_forward_hook(lambda _, inputs, output: scored.append(len(output)))
        for batch in ((1, 2, 3), (4, 5)):
            runner.run([Span((*shots, *[item] * 10, letter), 210) for item in batch for letter in range(4)])
    assert (run, scored) == ([230, 20], [3, 2])


def test_scores_are_the_models_own(models):
    plain, model, kind = models
    random = Random(0)
    rows = []
    prompts = [tuple(random.choices(range(1, 64), k=length)) for length in (7, 1, 12, 3)]
    waiting = [prompt for prompt in prompts for _ in range(5)]
    with torch.inference_mode():
        batch = make_batch(model, try_custom_attention(model), 40)
        assert type(batch) is kind
        while rows or waiting:
            logits = list(batch.step([row[-1] for row in rows])) if rows else []
            for _ in range(6):
                if waiting and batch.accepts(waiting[0]):
                    logits.append(batch.add(waiting[0]))
                    rows.append(list(waiting.pop(0)))
            for row, scores in zip(rows, logits, strict=True):
                torch.testing.assert_close(
                    scores, plain(torch.tensor([row])).logits[0, -1], atol=2e-4, rtol=0
                )
                row.append(random.randrange(1, 64))
            staying = [index for index, row in enumerate(rows) if len(row) < 20 and random.random() < 0.8]
            rows = [rows[index] for index in batch.keep(staying)]


@pytest.mark.parametrize(
    "family", ["gemma2", "gpt_oss", "jamba", "recurrent_gemma", "bloom", *families.VISION]
)
def test_different_prompts_share_passes_with_scoring_in_between(family, start):
    plain = families.build(family)
    random = Random(0)
    prompts = [tuple(random.choices(range(1, 64), k=length)) for length in (9, 1, 14, 4)]
    engine = start(plain, 32)
    span = Span(prompts[2], 3)
    rows, scores = [], []
    engine._model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, output: rows.append(len(output))
    )

    def score_too(tokens):
        scores.extend(engine.loglikelihood([span]))
        return False

    with engine._condition:
        futures = [engine.submit(greedy(prompt, 6)._replace(has_ended=score_too)) for prompt in prompts]
    assert [future.result() for future in futures] == [
        generated_alone(plain, prompt, 6) for prompt in prompts
    ]
    assert rows.count(len(prompts)) == 5
    assert scores[-1].result().logprobs == pytest.approx(scored_alone(plain, span), abs=2e-4)


@pytest.mark.parametrize("longest", [ORIGINAL, 128])
@pytest.mark.parametrize("scaling", SCALED)
def test_each_text_gets_the_rotary_frequencies_of_its_own_length(scaling, longest, start):
    family, options = SCALED[scaling]
    plain = families.build(family, **options)
    text = tuple(Random(0).choices(range(1, 64), k=40))
    engine = start(plain, longest)
    lengths = [40, 5, ORIGINAL, 30, ORIGINAL + 1, 12, ORIGINAL + 2, ORIGINAL - 1]
    spans = [Span(text[:length], length - 3) for length in lengths]
    together = [future.result() for future in engine.loglikelihood(spans)]
    in_turn = [engine.loglikelihood([span])[0].result() for span in spans]
    for span, *scores in zip(spans, together, in_turn, strict=True):
        assert [score.logprobs for score in scores] == 2 * [
            pytest.approx(scored_alone(plain, span), abs=2e-4)
        ]
    with engine._condition:
        futures = [engine.submit(greedy(text[:length], 8)) for length in lengths]
    for length, future in zip(lengths, futures, strict=True):
        assert future.result() == generated_alone(plain, text[:length], 8)


def test_rows_stay_apart_where_a_checkpoints_own_code_scales_the_frequencies(start):
    plain = families.build("phi3", **SCALED["longrope"][1])
    embed = plain.model.rotary_emb.forward
    plain.model.rotary_emb = torch.nn.Module()
    plain.model.rotary_emb.forward = embed
    engine = start(plain, 64)
    text = tuple(range(1, 41))
    with engine._condition:
        futures = {length: engine.submit(greedy(text[:length], 8)) for length in (40, 5, 12)}
    for length, future in futures.items():
        assert future.result() == generated_alone(plain, text[:length], 8)


@pytest.mark.parametrize("family", ["gemma2", "mamba", "bloom", "bart"])
def test_progress_rises_with_each_layer_of_each_prefill_step_and_score(family, start):
    engine = start(families.build(family), 32)
    readings = []
    for name, module in engine._model.named_modules():
        if name.endswith(("layers.0", "layers.1", "h.0", "h.1", "lm_head")):
            module.register_forward_hook(lambda *_: readings.append(engine.progress))
    with engine._condition:
        futures = [engine.submit(greedy((token, 2, 3), 3)) for token in range(1, 5)]
    for future in [*futures, *engine.loglikelihood([Span((1, 2, 3), 1)])]:
        future.result()
    assert len(readings) > 20
    assert readings == sorted(set(readings))


@torch.inference_mode()
def test_a_sliding_layer_keeps_only_its_window():
    sizes = [
        SlotBatch(try_custom_attention(families.build(name)), 400, 9999, 1 << 20).size
        for name in ("llama", "mistral")
    ]
    assert sizes == [(1 << 20) // (256 * tokens) for tokens in (400, 4)]  # a token takes 256 bytes


@pytest.mark.parametrize(("temperature", "top_p"), [(1.0, 1.0), (0.5, 1.0), (1.0, 0.7), (2.0, 0.55)])
def test_tokens_follow_the_nucleus_distribution(temperature, top_p):
    logits = torch.tensor([0.05, 0.4, 0.1, 0.25, 0.2]).log()
    count = 20_000
    chances = (logits / temperature).softmax(0)
    inside = torch.tensor([chances[chances > chance].sum() < top_p for chance in chances])
    expected = chances * inside / chances[inside].sum()
    generators = [Random(int(digest(number), 16)) for number in range(count)]  # hashed, as real seeds are
    drawn = Counter(
        sample_tokens(logits.repeat(count, 1), [Sampling(temperature, top_p, 1)] * count, generators)
    )
    assert set(drawn) == set(inside.nonzero()[:, 0].tolist())
    assert [drawn[token] / count for token in range(5)] == pytest.approx(expected.tolist(), abs=0.012)


def test_scores_that_are_not_finite_are_an_error_and_never_a_sample():
    with pytest.raises(FloatingPointError, match="--dtype float32"):
        sample_tokens(torch.tensor([[0.0, float("nan")]]), [Sampling(0, 1, 1)], [Random(0)])
