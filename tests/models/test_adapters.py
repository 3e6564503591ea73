"""Every kind of LoRA adapter scores as it does under PEFT, whether it is switched on or merged."""

import json
from pathlib import Path

import huggingface_hub.constants
import pytest
import torch
from peft import LoraConfig, get_peft_model
from replicas import QUESTION, SIZES, loaded_replica, plain_scores, save, small_tokenizer, unloaded_replica
from support import write_lines
from transformers import AutoModelForCausalLM, CohereConfig, CohereForCausalLM, LlamaConfig, LlamaForCausalLM

import stagewise
from stagewise.schemas.generation import Setup
from stagewise.storage import checkpoints

pytestmark = [pytest.mark.model, pytest.mark.filterwarnings("ignore::UserWarning:peft")]

LAYERS = ["q_proj", "down_proj"]
CHANGING_THE_BASE = {
    "saved head": {"modules_to_save": ["lm_head"]},
    "dora and saved head": {"use_dora": True, "modules_to_save": ["lm_head"]},
    "saved embeddings": {"modules_to_save": ["embed_tokens"]},
    "saved norms": {"modules_to_save": ["norm"]},
    "adapted head": {"target_modules": [*LAYERS, "lm_head"]},
    "adapted embeddings": {"target_modules": [*LAYERS, "embed_tokens"]},
    "trained tokens": {"trainable_token_indices": [314, 7042]},
    "pissa": {"init_lora_weights": "pissa"},
    "more layers": {"layer_replication": [[0, 2], [1, 2]]},
}
BEYOND_VLLM = {"dora": {"use_dora": True}, "rank 600": {"r": 600}}
PLAIN = {
    "plain": {},
    "rslora": {"use_rslora": True},
    "own ranks": {"rank_pattern": {"q_proj": 12}, "alpha_pattern": {"down_proj": 3}},
    "regex": {"target_modules": r".*\.(k_proj|up_proj)"},
}
KINDS = CHANGING_THE_BASE | BEYOND_VLLM | PLAIN


@pytest.fixture(autouse=True)
def _private_cache(tmp_path, monkeypatch):
    """Merged models go to the test's folder, and the hub's models stay where they are."""
    monkeypatch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    save(LlamaForCausalLM, LlamaConfig(**SIZES, tie_word_embeddings=True), folder)
    return folder


def train(base, folder, tokenizer=None, **options):
    """Move the weights that PEFT would train, and save the adapter."""
    torch.manual_seed(1)
    model = AutoModelForCausalLM.from_pretrained(base)
    if tokenizer:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        tokenizer.save_pretrained(folder)
    model = get_peft_model(model, LoraConfig(**{"r": 4, "target_modules": LAYERS} | options)).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model


def measured(folder, engine, dtype="float32"):
    checkpoint = checkpoints.find(str(folder))
    with unloaded_replica(checkpoint) as replica:
        return replica.measure(checkpoint, Setup(engine, dtype), [QUESTION])[0]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_scores_as_under_peft(base, kind):
    model = train(base, "adapter", **KINDS[kind])
    with loaded_replica("adapter", "transformers") as answer:
        assert answer(QUESTION)[0].loglikelihoods == plain_scores(model)
        assert bool(answer.requirements.sole_adapter) == (kind in CHANGING_THE_BASE)


@pytest.mark.vllm
@pytest.mark.parametrize("kind", KINDS)
def test_vllm_is_given_only_the_plain_kinds(base, kind):
    train(base, "adapter", **KINDS[kind])
    requirements = measured("adapter", "vllm")
    assert (requirements.sole_adapter is None) == (kind in PLAIN)
    assert len(requirements.targets) == (2 if kind in PLAIN else 0)


@pytest.mark.vllm
@pytest.mark.parametrize("kind", ["dora and saved head", "own ranks"])
def test_vllm_scores_as_peft_does(base, kind):
    model = train(base, "adapter", **KINDS[kind])
    with loaded_replica("adapter", "vllm") as answer:
        assert answer(QUESTION)[0].loglikelihoods == plain_scores(model)


def test_an_adapter_with_added_tokens_scores_them(base, engine):
    tokenizer = small_tokenizer()
    tokenizer.add_tokens([" Paris, as"])
    model = train(base, "adapter", tokenizer)
    # The config does not mention the resized embeddings, so only the weights show them.
    assert 'modules_to_save": null' in Path("adapter/adapter_config.json").read_text()
    with loaded_replica("adapter", engine) as answer:
        assert answer(QUESTION)[0].loglikelihoods == plain_scores(model, tokenizer=tokenizer)


def test_an_adapter_of_another_base_is_refused(base, tiny_model, engine):
    train(base, "adapter")
    with (
        pytest.raises(stagewise.InputError, match="does not fit its base"),
        loaded_replica("adapter", engine, base=str(tiny_model)) as answer,
    ):
        answer(QUESTION)


@pytest.mark.vllm
def test_a_head_that_vllm_would_pass_over_is_refused():
    save(CohereForCausalLM, CohereConfig(**SIZES), Path("base").resolve())
    train(Path("base").resolve(), "adapter", modules_to_save=["lm_head"])
    with (
        pytest.raises(stagewise.InputError, match="--engine transformers"),
        loaded_replica("adapter", "vllm"),
    ):
        pass


@pytest.mark.vllm
def test_vllm_has_no_float32_lora_on_a_gpu_so_the_adapter_is_merged(base, monkeypatch):
    from vllm.platforms import current_platform

    train(base, "adapter")
    assert not measured("adapter", "vllm").sole_adapter
    monkeypatch.setattr(type(current_platform), "is_cpu", lambda _: False)
    assert measured("adapter", "vllm").sole_adapter
    assert not measured("adapter", "vllm", "bfloat16").sole_adapter


@pytest.mark.ray
def test_in_a_sweep_no_adapter_leaves_a_trace_in_the_next(base):
    models = {"first": train(base, "first", modules_to_save=["norm"]), "second": train(base, "second")}
    write_lines("texts.jsonl", [{"text": QUESTION.text}])
    plan = {"dtype": "float32", "engine": "transformers", "evaluations": [{"perplexity": "texts.jsonl"}]}
    Path("plan.yaml").write_text(json.dumps(plan | {"models": list(models)}))
    stagewise.run("plan.yaml", out="sweep", quiet=True)
    tokenizer = small_tokenizer()
    tokens = torch.tensor([[tokenizer.bos_token_id, *tokenizer.encode(QUESTION.text)]])
    for name, model in models.items():
        expected = -model(tokens, labels=tokens, use_cache=False).loss.item() * (tokens.shape[1] - 1)
        saved = stagewise.perplexity(
            name, "texts.jsonl", out="sweep", dtype="float32", engine="transformers", quiet=True
        )
        assert saved.to_arrow()["loglikelihood"].to_pylist() == pytest.approx([expected], abs=2e-3)
