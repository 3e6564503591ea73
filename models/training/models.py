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

from ...schemas.training import Recipe, Start
from ...storage import checkpoints
from ..local.engines.loading import count_params, model_class, read_model
from ..local.framing import loading, window_of
from ..local.tokenizer import Tokenizer

_END, _BYTE_TOKENS = "<|end|>", 264
_USUAL_LENGTH = 512


@contextmanager
def described(start: Start) -> Iterator[tuple[Any, str]]:
    """Yield the config, and a folder with the tokenizer. A config that has none reads bytes."""
    with loading(start.name), TemporaryDirectory() as scratch:
        folder = checkpoints.fetch(start.checkpoint, weights=False) if start.checkpoint else scratch
        for name, content in start.files.items():
            Path(folder, name).write_bytes(content)
        config = AutoConfig.from_pretrained(folder, trust_remote_code=start.trust_remote_code)
        if start.files and all(name == "config.json" or name.endswith(".py") for name in start.files):
            config.update(
                {"vocab_size": _BYTE_TOKENS, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
            )
            folder = f"{folder}/bytes"  # beside the config, its model type would choose the tokenizer's class
            _byte_tokenizer().save_pretrained(folder)
        yield config, folder


def read_tokenizer(start: Start) -> tuple[Tokenizer, int]:
    """Also return the model's number of parameters."""
    with described(start) as (config, folder):
        tokenizer = Tokenizer(folder, config.get_text_config(), start.trust_remote_code)
        return tokenizer, count_params(config, start.trust_remote_code)


def build(start: Start, recipe: Recipe, frozen_dtype: str) -> Any:
    """Weights that are trained stay in float32."""
    with described(start) as (config, _):
        if start.checkpoint and not start.is_random:
            folder = checkpoints.fetch(start.checkpoint, weights=True)
            model = read_model(folder, frozen_dtype if recipe.lora else "float32", start.trust_remote_code)
        else:
            model = model_class(config).from_config(
                config, dtype=torch.float32, trust_remote_code=start.trust_remote_code
            )
    if not recipe.lora:
        return model
    from peft import LoraConfig, get_peft_model

    return get_peft_model(
        model, LoraConfig(r=recipe.lora, lora_alpha=2 * recipe.lora, target_modules="all-linear")
    )


def row_length(config: Any, recipe: Recipe) -> int:
    return min(recipe.length or _USUAL_LENGTH, window_of(config.get_text_config()))


def peak_rate(config: Any, start: Start, recipe: Recipe) -> float:
    """Wider models need smaller steps."""
    width: int = config.get_text_config().hidden_size
    usual = 3e-4 if recipe.lora else min(5e-3, 0.4 / width) if start.is_random else min(1e-3, 0.06 / width)
    return recipe.learning_rate or usual


def _byte_tokenizer() -> Any:
    alphabet = [_END, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    raw = RawTokenizer(models.BPE({letter: at for at, letter in enumerate(alphabet)}, []))
    raw.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    raw.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=raw, bos_token=_END, eos_token=_END)
