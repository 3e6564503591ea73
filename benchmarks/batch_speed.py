"""The transformers engine against plain transformers on one text at a time, for each kind of layer.

python batch_speed.py DEVICE DTYPE [MODEL ...]

The models have random weights. Plain transformers is timed on the first few texts only.
"""

import sys
import time
from contextlib import closing
from copy import deepcopy
from random import Random

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from stagewise.models.local.engines import transformers_engine
from stagewise.schemas.generation import Sampling, Span, TokenRequest

TEXTS = 128
PLAIN_TEXTS = 3
NEW_TOKENS = 64
MAX_LENGTH = 1024
SMALL = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 8}
GROUPED = SMALL | {"num_key_value_heads": 2}
MODELS = {
    "llama": GROUPED,
    "gemma2": {},
    "gemma3_text": GROUPED | {"sliding_window": 512},
    "gpt_oss": {"num_hidden_layers": 6, "num_local_experts": 8},
    "qwen3_5_text": GROUPED | {"linear_num_value_heads": 16},
    "lfm2": GROUPED | {"full_attn_idxs": list(range(2, 24, 3))},
    "bamba": GROUPED | {"attn_layer_indices": [7, 15, 23], "mamba_n_heads": 32, "mamba_d_state": 64},
    "bloom": {"hidden_size": 1024, "n_layer": 24, "n_head": 16},
}


def rate(work, count: int) -> tuple[float, list]:
    """Texts a second, after one text to warm up."""
    work(1)
    started = time.perf_counter()
    results = work(count)
    return count / (time.perf_counter() - started), results


def start_engine(model, dtype: str, device: str) -> transformers_engine.TransformersEngine:
    """Start the engine on a copy of a model that is in memory, and in no folder."""
    load_model = transformers_engine.load_model
    transformers_engine.load_model = lambda *_: deepcopy(model)
    try:
        return transformers_engine.TransformersEngine("", dtype, device, MAX_LENGTH)
    finally:
        transformers_engine.load_model = load_model


def compare(family: str, device: str, dtype: str) -> None:
    torch.manual_seed(0)
    with torch.device(device):
        config = AutoConfig.for_model(family, **MODELS[family])
        plain = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype)).eval()
    random = Random(0)
    texts = [tuple(random.choices(range(5, 30000), k=random.randint(100, 700))) for _ in range(TEXTS + 1)]

    def first(count: int) -> list[tuple[int, ...]]:
        """The warm-up gets a text of its own, so that the timed ones are in no cache."""
        return texts[-1:] if count == 1 else texts[:count]

    @torch.inference_mode()
    def plain_generate(count: int) -> list:
        options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "eos_token_id": -1, "pad_token_id": 0}
        inputs = [torch.tensor([text], device=device) for text in first(count)]
        return [plain.generate(tokens, **options)[0, -NEW_TOKENS:].tolist() for tokens in inputs]

    @torch.inference_mode()
    def plain_score(count: int) -> list:
        scores = []
        for text in first(count):
            tokens = torch.tensor(text, device=device)
            logprobs = plain(tokens[None], use_cache=False).logits[0, :-1].float().log_softmax(1)
            scores.append(logprobs.gather(1, tokens[1:, None])[:, 0].tolist())
        return scores

    def generate(count: int) -> list:
        sampling = Sampling(0, 1, NEW_TOKENS)
        requests = [
            TokenRequest(text, 0, sampling, frozenset(), lambda _: False, ()) for text in first(count)
        ]
        futures = [engine.submit(request) for request in requests]
        return [future.result() for future in futures]

    def score(count: int) -> list:
        futures = engine.loglikelihood([Span(text, 1) for text in first(count)])
        return [future.result().logprobs for future in futures]

    plain_generated, plain_tokens = rate(plain_generate, PLAIN_TEXTS)
    plain_scored, plain_scores = rate(plain_score, 8 * PLAIN_TEXTS)
    engine = start_engine(plain, dtype, device)
    with closing(engine):
        scored, scores = rate(score, TEXTS)
        generated, tokens = rate(generate, TEXTS)
    errors = torch.cat(
        [
            torch.tensor(ours) - torch.tensor(theirs)
            for ours, theirs in zip(scores, plain_scores, strict=False)
        ]
    )
    same = sum(ours == theirs for ours, theirs in zip(tokens, plain_tokens, strict=False))
    print(
        f"{family} ({plain.num_parameters() / 1e9:.1f}B, {dtype}, {type(engine._batch).__name__}): "
        f"{generated * NEW_TOKENS:.0f} new tokens/s against {plain_generated * NEW_TOKENS:.0f}, "
        f"{same} of {PLAIN_TEXTS} the same; {scored:.1f} texts scored/s against {plain_scored:.1f}, "
        f"log-probabilities {errors.abs().mean():.1e} apart on average",
        flush=True,
    )


if __name__ == "__main__":
    for name in sys.argv[3:] or MODELS:
        compare(name, *sys.argv[1:3])
