"""A trial's model and tokenizer, on the node that runs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from tokenizers import Tokenizer as RawTokenizer
from tokenizers import decoders, models, pre_tokenizers
from transformers import AutoConfig, PreTrainedTokenizerFast

from ...schemas.training import InitialModel, Recipe
from ...storage import checkpoints
from ..local.engines.loading import count_params, model_class, read_model
from ..local.input_processor import loading, window_of
from ..local.tokenizer import Tokenizer

_END_TOKEN = "<|end|>"
_BYTE_VOCAB_SIZE = 264  # 256 bytes and the end token, rounded up to a multiple of 8
_DEFAULT_ROW_LENGTH = 512
_LORA_LEARNING_RATE = 3e-4


@contextmanager
def _config_and_tokenizer_folder(initial: InitialModel) -> Iterator[tuple[Any, str]]:
    """A config that comes without a tokenizer gets one that reads bytes."""
    with loading(initial.name), TemporaryDirectory() as scratch:
        folder = checkpoints.fetch(initial.checkpoint, weights=False) if initial.checkpoint else scratch
        for name, content in initial.files.items():
            Path(folder, name).write_bytes(content)
        config = AutoConfig.from_pretrained(folder, trust_remote_code=initial.trust_remote_code)
        if initial.files and all(name == "config.json" or name.endswith(".py") for name in initial.files):
            config.update(
                {"vocab_size": _BYTE_VOCAB_SIZE, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
            )
            folder = f"{folder}/bytes"  # beside the config, its model type would choose the tokenizer's class
            _byte_tokenizer().save_pretrained(folder)
        yield config, folder


def read_tokenizer(initial: InitialModel) -> tuple[Tokenizer, int]:
    """Return the tokenizer, and the model's number of parameters."""
    with _config_and_tokenizer_folder(initial) as (config, folder):
        tokenizer = Tokenizer(folder, config.get_text_config(), initial.trust_remote_code)
        return tokenizer, count_params(config, initial.trust_remote_code)


def build(initial: InitialModel, recipe: Recipe, frozen_dtype: str) -> Any:
    """Weights that are trained are in float32. Those that LoRA freezes are in `frozen_dtype`."""
    with _config_and_tokenizer_folder(initial) as (config, _):
        if initial.checkpoint and not initial.has_random_weights:
            folder = checkpoints.fetch(initial.checkpoint, weights=True)
            model = read_model(folder, frozen_dtype if recipe.lora else "float32", initial.trust_remote_code)
        else:
            model = model_class(config).from_config(
                config, dtype=torch.float32, trust_remote_code=initial.trust_remote_code
            )
    if not recipe.lora:
        return model
    from peft import LoraConfig, get_peft_model

    lora_config = LoraConfig(r=recipe.lora, lora_alpha=2 * recipe.lora, target_modules="all-linear")
    return get_peft_model(model, lora_config)


def row_length(config: Any, recipe: Recipe) -> int:
    return min(recipe.length or _DEFAULT_ROW_LENGTH, window_of(config.get_text_config()))


def peak_learning_rate(config: Any, initial: InitialModel, recipe: Recipe) -> float:
    """By default, wider models and pretrained weights get smaller steps."""
    if recipe.learning_rate:
        return recipe.learning_rate
    if recipe.lora:
        return _LORA_LEARNING_RATE
    width: int = config.get_text_config().hidden_size
    if initial.has_random_weights:
        return min(5e-3, 0.4 / width)
    return min(1e-3, 0.06 / width)


def _byte_tokenizer() -> Any:
    alphabet = [_END_TOKEN, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    raw = RawTokenizer(models.BPE({letter: token for token, letter in enumerate(alphabet)}, []))
    raw.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    raw.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=raw, bos_token=_END_TOKEN, eos_token=_END_TOKEN)
