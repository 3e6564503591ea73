"""Checkpoints that are not a plain Llama score as they do in plain transformers, on each engine."""

import base64
import json
from pathlib import Path

import huggingface_hub
import pytest
import sentencepiece
import torch
import transformers
from peft import LoraConfig, get_peft_model
from replicas import QUESTION, SIZES, loaded_replica, plain_greedy_text, plain_scores, save, small_tokenizer
from transformers import LlamaConfig, LlamaForCausalLM, Phi3Config, Phi3ForCausalLM

import stagewise
from stagewise.models.local.engines.loading import count_params
from stagewise.models.local.input_processor import InputProcessor
from stagewise.schemas.generation import Prompt, SampleRequest, Sampling
from stagewise.schemas.requests import Question
from stagewise.storage import checkpoints

pytestmark = pytest.mark.model

ORIGINAL = 48
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "original_max_position_embeddings": ORIGINAL,
    "short_factor": [1.0 + index / 32 for index in range(32)],
    "long_factor": [4.0 + index for index in range(32)],
}
MROPE = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [8, 12, 12]}
TOWERS = {
    "Qwen2VL": {"depth": 1, "embed_dim": 64, "hidden_size": 128, "num_heads": 1},
    "Qwen2_5_VL": {
        "depth": 1,
        "hidden_size": 64,
        "intermediate_size": 64,
        "out_hidden_size": 128,
        "num_heads": 1,
    },
    "Glm4v": {"depth": 1, "hidden_size": 64, "intermediate_size": 64, "out_hidden_size": 128, "num_heads": 1},
}
CUSTOM_CODE = """
from transformers import LlamaConfig, LlamaForCausalLM, LlamaModel


class OwnConfig(LlamaConfig):
    model_type = "own"


class OwnModel(LlamaModel):
    config_class = OwnConfig


class OwnForCausalLM(LlamaForCausalLM):
    config_class = OwnConfig
"""
# It has none of transformers' usual names, and no module for its output layer.
UNUSUAL_CODE = """
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput


class UnusualConfig(PreTrainedConfig):
    model_type = "unusual"


class Unusual(PreTrainedModel):
    config_class = UnusualConfig

    def __init__(self, config):
        super().__init__(config)
        self.words, self.mix = nn.Embedding(config.vocab_size, 16), nn.Linear(16, 16)
        self.post_init()

    def forward(self, input_ids, **options):
        return CausalLMOutput(logits=50 * self.mix(self.words(input_ids).cumsum(1)) @ self.words.weight.T)
"""


def greedy(text, tokens, **options):
    return SampleRequest(Prompt("text", text, **options), Sampling(0.0, 1.0, tokens), 0)


def save_with_tower(family, folder):
    config = getattr(transformers, f"{family}Config")(
        text_config=SIZES | {"rope_parameters": dict(MROPE)}, vision_config=TOWERS[family]
    )
    return save(getattr(transformers, f"{family}ForConditionalGeneration"), config, folder)


def check_longrope(model, folder, engine):
    """The texts run 20, exactly 48, 49 and 120 tokens, and a sample grows past 48."""
    questions = [Question("item", "one" + " two" * (run - 1), (" three",)) for run in (20, 48, 49, 120)]
    questions += [Question("item", "one" + " two" * 39, (" six" * 5, " six" * 20))]
    requests = [greedy("one" + " two" * (length - 1), 10) for length in (10, 44, 60)]
    with loaded_replica(folder, engine, questions + requests) as answer:
        for _ in range(2):  # the second time, prefixes are cached
            responses = answer(*questions, *requests)
            for question, scores in zip(questions, responses, strict=False):
                assert scores.loglikelihoods == plain_scores(model, question)
            for request, sample in zip(requests, responses[len(questions) :], strict=True):
                assert sample.text == plain_greedy_text(model, request.prompt.text, 10)


def test_longrope_gives_each_text_the_factors_of_its_own_length(engine):
    config = Phi3Config(**SIZES, rope_parameters=dict(LONGROPE), original_max_position_embeddings=ORIGINAL)
    check_longrope(save(Phi3ForCausalLM, config, "model"), "model", engine)


@pytest.mark.vllm
def test_longrope_does_so_too_in_a_model_that_vllm_has_its_own_code_for():
    check_longrope(
        save(LlamaForCausalLM, LlamaConfig(**SIZES, rope_parameters=dict(LONGROPE)), "model"), "model", "vllm"
    )


@pytest.mark.parametrize("family", TOWERS)
def test_a_model_with_a_vision_tower_is_counted_and_its_text_is_scored(family):
    model = save_with_tower(family, "model")
    assert count_params(model.config) == model.num_parameters()
    with loaded_replica("model", "transformers") as answer:
        assert answer(QUESTION)[0].loglikelihoods == plain_scores(model)


@pytest.mark.vllm
def test_vllm_scores_the_text_of_a_model_with_a_vision_tower():
    model = save_with_tower("Qwen2_5_VL", "model")
    with loaded_replica("model", "vllm") as answer:
        assert answer(QUESTION)[0].loglikelihoods == plain_scores(model)


def test_a_model_that_sees_later_tokens_is_refused():
    save(transformers.BertForMaskedLM, transformers.BertConfig(**SIZES), "model")
    with (
        pytest.raises(stagewise.InputError, match="not a causal language model"),
        loaded_replica("model", "transformers"),
    ):
        pass


def test_hundreds_of_special_tokens_and_stop_strings_are_taken(engine):
    """The last 44 of the tokenizer's special tokens are beyond the model's vocabulary."""
    tokenizer = small_tokenizer()
    tokenizer.add_tokens([f"<|reserved_{index}|>" for index in range(300)], special_tokens=True)
    model = save(LlamaForCausalLM, LlamaConfig(**SIZES | {"vocab_size": 49152 + 256}), "model", tokenizer)
    expected = plain_greedy_text(model, "Once upon", 8)
    request = greedy("Once upon", 8, stop=(*(f"never {index}" for index in range(100)), expected[-6:]))
    with loaded_replica("model", engine, [request]) as answer:
        before = answer.replica.progress
        assert answer(request)[0].text == expected[:-6]
        assert answer.replica.progress > before


def save_with_own_code(folder):
    model = save(LlamaForCausalLM, LlamaConfig(**SIZES), folder)
    Path(folder, "own.py").write_text(CUSTOM_CODE + f"open({str(Path('ran').resolve())!r}, 'w').close()\n")
    config = json.loads(Path(folder, "config.json").read_text())
    config["model_type"] = "own"
    config["auto_map"] = {
        "AutoConfig": "own.OwnConfig",
        "AutoModel": "own.OwnModel",
        "AutoModelForCausalLM": "own.OwnForCausalLM",
    }
    Path(folder, "config.json").write_text(json.dumps(config))
    return model


def test_a_checkpoints_code_runs_only_when_it_is_trusted(engine):
    model = save_with_own_code("model")
    with (
        pytest.raises(stagewise.InputError, match="pass --trust-remote-code"),
        loaded_replica("model", engine),
    ):
        pass
    assert not Path("ran").exists()
    with loaded_replica("model", engine, trust_remote_code=True) as answer:
        assert answer(QUESTION)[0].loglikelihoods == plain_scores(model)
    assert Path("ran").exists()


@pytest.mark.parametrize("adapter", [None, {}, {"lora_bias": True, "bias": "all"}])
def test_own_code_that_names_no_output_layer_is_scored(adapter, monkeypatch):
    monkeypatch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))  # for the merged model
    folder = Path("model").resolve()
    small_tokenizer().save_pretrained(folder)
    (folder / "unusual.py").write_text(UNUSUAL_CODE)
    classes = {"AutoConfig": "unusual.UnusualConfig", "AutoModelForCausalLM": "unusual.Unusual"}
    config = {"model_type": "unusual", "vocab_size": SIZES["vocab_size"], "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=True)
    model = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=True)
    model.save_pretrained(folder)
    if adapter is not None:
        model = get_peft_model(model, LoraConfig(target_modules=["mix"], init_lora_weights=False, **adapter))
        folder = Path("adapter")
        model.save_pretrained(folder)
    with loaded_replica(folder, "transformers", trust_remote_code=True) as answer:
        assert answer(QUESTION)[0].loglikelihoods == plain_scores(model)


def refusal(folder, request=QUESTION):
    with (
        pytest.raises(stagewise.InputError) as raised,
        loaded_replica(folder, "transformers", [request]) as answer,
    ):
        answer(request)
    return str(raised.value)


def test_weights_that_do_not_fit_the_config_are_named():
    save(LlamaForCausalLM, LlamaConfig(**SIZES), "model")
    LlamaConfig(**SIZES | {"vocab_size": 49160}).save_pretrained("model")
    message = refusal("model")
    assert "lm_head.weight has the shape (49152, 128), and the config makes it (49160, 128)" in message


def test_weights_under_other_names_are_named():
    model = save(LlamaForCausalLM, LlamaConfig(**SIZES), "model")
    Path("model/model.safetensors").unlink()
    torch.save(model.state_dict(prefix="_orig_mod."), "model/pytorch_model.bin")
    assert "under other names, such as _orig_mod." in refusal("model")


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin"])
@pytest.mark.parametrize("is_pointer", [False, True])
def test_a_weight_file_that_is_not_whole_is_named(name, is_pointer):
    model = save(LlamaForCausalLM, LlamaConfig(**SIZES), "model")
    file = Path("model", name)
    if not file.exists():
        Path("model/model.safetensors").unlink()
        torch.save(model.state_dict(), file)
    file.write_bytes(
        b"version https://git-lfs.github.com/spec/v1\n" if is_pointer else file.read_bytes()[:9000]
    )
    assert f"{name} is cut short or holds no weights" in refusal("model")


@pytest.mark.parametrize("example", [Question("item", "Hello <tool>", (" yes",)), greedy("Hello <tool>", 2)])
def test_a_token_that_has_no_embedding_is_named(example):
    tokenizer = small_tokenizer()
    tokenizer.add_tokens(["<tool>"])
    save(LlamaForCausalLM, LlamaConfig(**SIZES), "model", tokenizer)
    assert "'<tool>' token 49152, and the model has embeddings for only 49152" in refusal("model", example)


def test_code_is_part_of_the_identity_only_if_it_runs(tiny_model):
    def identity(folder, trusted):
        return checkpoints.find(str(folder), trust_remote_code=trusted).identity

    assert identity(tiny_model, True) == identity(tiny_model, False)
    save_with_own_code("model")
    before = {trusted: identity("model", trusted) for trusted in (False, True)}
    Path("model/own.py").write_text(CUSTOM_CODE)
    assert identity("model", False) == before[False] != before[True] != identity("model", True)


def test_a_tokenizer_that_has_only_a_sentencepiece_file_loads():
    LlamaForCausalLM(LlamaConfig(**SIZES | {"vocab_size": 320})).save_pretrained("model")
    lines = [f"the capital of country {index} is city {index * 7}" for index in range(200)]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix="model/tokenizer",
        vocab_size=320,
        model_type="bpe",
        byte_fallback=True,
        minloglevel=2,
    )
    Path("model/tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "LlamaTokenizer"}))
    expected = sentencepiece.SentencePieceProcessor("model/tokenizer.model").encode("the capital 法国")
    assert (
        InputProcessor(checkpoints.find("model")).tokenizer.document("the capital 法国", bos=False)[0]
        == expected
    )


def test_a_tokenizer_that_has_only_a_tiktoken_file_loads():
    LlamaForCausalLM(LlamaConfig(**SIZES | {"vocab_size": 320})).save_pretrained("model")
    pieces = [bytes([byte]) for byte in range(256)] + [b"th", b"the"]
    Path("model/tokenizer.model").write_text(
        "".join(f"{base64.b64encode(piece).decode()} {rank}\n" for rank, piece in enumerate(pieces))
    )
    Path("model/tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    assert InputProcessor(checkpoints.find("model")).tokenizer.document("the end", bos=False)[0] == [
        257,
        *b" end",
    ]
