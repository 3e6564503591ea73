"""Merges a LoRA adapter into its base, for adapters that an engine cannot switch on and off."""

import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig

from ....schemas.errors import InputError
from ....schemas.generation import Checkpoint
from ....schemas.keys import digest
from ....storage import checkpoints
from ....storage.cache import model_folder
from . import weights
from .adapters import apply_adapter
from .loading import embedding_layers, read_model


def merged_folder(checkpoint: Checkpoint, dtype: str) -> str:
    """Return a model folder on this node with the adapter merged into its base. It is made once."""
    assert checkpoint.base
    trust_remote_code = checkpoint.base.trust_remote_code
    base = checkpoints.fetch(checkpoint.base, weights=True)
    adapter = checkpoints.fetch(checkpoint, weights=True)

    def size() -> int:
        return weights.size(base) * (2 if dtype == "float32" else 1)  # the base may be stored in 16 bits

    def write(folder: Path) -> None:
        model = _merge(base, adapter, dtype, trust_remote_code)
        for source in (base, adapter):
            _copy_descriptions(Path(source), folder)
        model.save_pretrained(folder)

    return str(model_folder(digest("merged", checkpoint.identity, dtype), size, write))


def _merge(base: str, adapter: str, dtype: str, trust_remote_code: bool) -> Any:
    with weights.naming_damaged_file(base):
        model = read_model(base, dtype, trust_remote_code)
    peft_model = apply_adapter(model, adapter)
    _untie_weights(model)
    try:
        model = peft_model.merge_and_unload()
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"The adapter {adapter} cannot be merged into its base: {error}") from None
    layers = embedding_layers(model)
    if len(layers) == 2 and torch.equal(layers[0].weight, layers[1].weight):
        model.tie_weights()
    else:
        model.config.tie_word_embeddings = False
        model.config.get_text_config().tie_word_embeddings = False
    # transformers refuses to save some published generation configs.
    model.generation_config = GenerationConfig()
    return model


def _untie_weights(model: Any) -> None:
    """Copy weights that modules share, such as tied embeddings, so that a merge changes only one module."""
    addresses = set()
    for module in model.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            if parameter.data_ptr() in addresses:
                setattr(module, name, torch.nn.Parameter(parameter.detach().clone()))
            addresses.add(parameter.data_ptr())


def _copy_descriptions(source: Path, folder: Path) -> None:
    """Copy the tokenizer, the configs and any code, but no file that describes the source's weights."""
    for file in checkpoints.description_files(source):
        if file.name != checkpoints.ADAPTER_CONFIG and not file.name.endswith(".index.json"):
            shutil.copyfile(file, folder / file.name)
