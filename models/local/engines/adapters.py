"""LoRA adapters: which of them an engine can switch on and off, and merging the others into their base."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import torch
from transformers import GenerationConfig

from ....schemas.errors import InputError
from ....schemas.generation import Checkpoint, Setup
from ....schemas.keys import digest
from ....storage import checkpoints
from ....storage.cache import model_folder
from . import weights
from .loading import adapt, embedding_layers, read_model, skeleton

# Its groups are a module's path from its layer's number on, and which of the two matrices this is.
_PLAIN_WEIGHT = re.compile(r".*?\.(\d+\..+)\.lora_([AB])\.weight")
_NOT_TEXT_LAYER = re.compile(r"(^|\.)(visual|vision\w*|audio\w*|multi_modal_projector|experts)\.")
_BASE_CHANGING_STARTS = ("pissa", "olora", "corda", "loftq")  # PEFT rewrites the base as it loads these


class Adapter:
    """What an adapter's files say: its config, and the names and shapes of its weights."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        assert checkpoint.base
        self._base = checkpoint.base
        folder = checkpoints.fetch(checkpoint, weights=True)
        self._config = json.loads(Path(folder, checkpoints.ADAPTER_CONFIG).read_bytes())
        self._tensors = weights.tensors(folder)

    @property
    def targets(self) -> frozenset[str]:
        """The last parts of the names of the modules that it adapts."""
        matches = filter(None, map(_PLAIN_WEIGHT.fullmatch, self._tensors))
        return frozenset(match[1].rpartition(".")[2] for match in matches)

    @property
    def saved_rows(self) -> int:
        """The most rows of a weight that it holds whole, such as embeddings with added tokens."""
        whole = (tensor for name, tensor in self._tensors.items() if ".lora_" not in name and tensor.ndim)
        return max(map(len, whole), default=0)

    def can_be_switched(self, base_config: Any, setup: Setup) -> bool:
        """Whether the engine can apply it to some requests and leave the base as it is for others."""
        if self._changes_base():
            return False
        if setup.engine != "vllm":
            return True
        from . import vllm_settings

        base_folder = checkpoints.fetch(self._base, weights=False)
        return (
            vllm_settings.accepts_adapter(self._config)
            and vllm_settings.serves_adapters(base_folder, setup, self._base.trust_remote_code)
            and self._fits_text_layers(base_config)
        )

    def _changes_base(self) -> bool:
        return (
            any(".lora_" not in name for name in self._tensors)
            or bool(self._config.get("layer_replication") or self._config.get("alora_invocation_tokens"))
            or str(self._config.get("init_lora_weights")).lower().startswith(_BASE_CHANGING_STARTS)
        )

    def _fits_text_layers(self, base_config: Any) -> bool:
        """vLLM dies of a weight of the wrong shape, and passes over one whose module it cannot find."""
        shapes = {
            match[1]: (module.in_features, module.out_features)
            for name, module in skeleton(base_config, self._base.trust_remote_code).named_modules()
            if isinstance(module, torch.nn.Linear) and not _NOT_TEXT_LAYER.search(name)
            if (match := _PLAIN_WEIGHT.fullmatch(f"{name}.lora_A.weight"))
        }
        has_tower = base_config.get_text_config() is not base_config
        for name, tensor in self._tensors.items():
            match = _PLAIN_WEIGHT.fullmatch(name)
            if not match or match[1] not in shapes or _NOT_TEXT_LAYER.search(name):
                return False
            if has_tower and ".language_model." not in name:
                return False
            inputs, outputs = shapes[match[1]]
            if (tensor.shape[1] != inputs) if match[2] == "A" else (tensor.shape[0] != outputs):
                return False
        return True


def merged_folder(checkpoint: Checkpoint, dtype: str) -> str:
    """Return a model folder on this node with the adapter merged into its base. It is made once."""
    assert checkpoint.base
    trust_remote_code = checkpoint.base.trust_remote_code
    base = checkpoints.fetch(checkpoint.base, weights=True)
    adapter = checkpoints.fetch(checkpoint, weights=True)

    def size() -> int:
        return weights.size(base) * (2 if dtype == "float32" else 1)  # the base may be stored in 16 bits

    def write(folder: Path) -> None:
        model = _merged(base, adapter, dtype, trust_remote_code)
        for source in (base, adapter):
            _copy_descriptions(Path(source), folder)
        model.save_pretrained(folder)

    return str(model_folder(digest("merged", checkpoint.identity, dtype), size, write))


def _merged(base: str, adapter: str, dtype: str, trust_remote_code: bool) -> Any:
    with weights.naming_damaged_file(base):
        model = read_model(base, dtype, trust_remote_code)
    adapted = adapt(model, adapter)
    _unshare(model)
    try:
        model = adapted.merge_and_unload()
    except (ValueError, NotImplementedError) as error:
        raise InputError(f"The adapter {adapter} cannot be merged into its base: {error}") from None
    layers = embedding_layers(model)
    if len(layers) == 2 and torch.equal(layers[0].weight, layers[1].weight):
        model.tie_weights()
    else:
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
    model.generation_config = GenerationConfig()  # saving refuses some published ones, and none is read here
    return model


def _unshare(model: Any) -> None:
    """Copy each weight that two modules hold, as tied embeddings do, so that a merge changes only its own."""
    addresses = set()
    for module in model.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            if parameter.data_ptr() in addresses:
                setattr(module, name, torch.nn.Parameter(parameter.detach().clone()))
            addresses.add(parameter.data_ptr())


def _copy_descriptions(source: Path, folder: Path) -> None:
    """Copy the tokenizer and any code. Nothing that names the source's weights goes along."""
    for file in checkpoints.description_files(source):
        if file.name != checkpoints.ADAPTER_CONFIG and not file.name.endswith(".index.json"):
            shutil.copyfile(file, folder / file.name)
