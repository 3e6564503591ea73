"""Tiny random models, a replica in this process, and what plain transformers gives for the same text."""

import gc
import os
from contextlib import contextmanager
from unittest.mock import patch

import pytest
import torch
from support import SMALL
from transformers import AutoTokenizer

from stagewise.models.local.replica import Replica
from stagewise.schemas.generation import Placement, Setup
from stagewise.schemas.requests import Question
from stagewise.storage import checkpoints

# vLLM's CPU build needs heads of 64 features. Large weights make every difference show in the scores.
SIZES = {
    "vocab_size": 49152,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "initializer_range": 0.1,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
QUESTION = Question("capital", "It was late. The capital of France is", (" Paris, as all know.", " Rome"))
ON_CPU = Placement(0, 1)


def small_tokenizer():
    return AutoTokenizer.from_pretrained(checkpoints.fetch(checkpoints.find(SMALL), weights=False))


def save(model_class, config, folder, tokenizer=None):
    torch.manual_seed(0)
    model = model_class(config).eval()
    model.save_pretrained(folder)
    (tokenizer or small_tokenizer()).save_pretrained(folder)
    return model


@contextmanager
def unloaded_replica(checkpoint, placement=ON_CPU):
    with patch.dict(os.environ, VLLM_WORKER_MULTIPROC_METHOD="spawn"):  # as in a Ray actor
        try:
            yield Replica(checkpoint.base or checkpoint, placement)
        finally:
            gc.enable()


@contextmanager
def loaded_replica(folder, engine, examples=(QUESTION,), **options):
    """Yield a function that answers requests together. It has the attributes `replica` and `requirements`."""
    checkpoint = checkpoints.find(str(folder), **options)
    with unloaded_replica(checkpoint) as replica:
        setup = replica.resolve_setup(checkpoint, Setup(engine, "float32", chat=False))
        requirements, _ = replica.measure(checkpoint, setup, examples)
        replica.load(setup, requirements)

        def answer(*requests):
            futures = [replica.submit((checkpoint, request)) for request in requests]
            return [future.result(300) for future in futures]

        answer.requirements = requirements
        answer.replica = replica
        try:
            yield answer
        finally:
            replica.close()


@torch.no_grad()
def plain_scores(model, question=QUESTION, tokenizer=None):
    tokenizer = tokenizer or small_tokenizer()
    text = question.prompt().text
    totals = []
    for continuation in question.continuations:
        tokens = torch.tensor([tokenizer.encode(text + continuation)])
        logprobs = model(tokens[:, :-1], use_cache=False).logits.log_softmax(-1)
        scored = logprobs.gather(-1, tokens[:, 1:, None])[0, len(tokenizer.encode(text)) - 1 :]
        totals.append(scored.sum().item())
    return pytest.approx(totals, abs=2e-3)


@torch.no_grad()
def plain_greedy_text(model, text, new_tokens):
    """Each token is chosen from a pass over the whole text so far."""
    tokenizer = small_tokenizer()
    tokens = tokenizer.encode(text)
    for _ in range(new_tokens):
        tokens.append(model(torch.tensor([tokens]), use_cache=False).logits[0, -1].argmax().item())
    return tokenizer.decode(tokens, clean_up_tokenization_spaces=False).removeprefix(text)
