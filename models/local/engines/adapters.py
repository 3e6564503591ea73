"""LoRA adapters: which of them an engine can switch on and off, and applying one with PEFT."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import torch

from ....schemas.errors import InputError
from ....schemas.generation import Checkpoint, Setup
from ....storage import checkpoints
from . import weights
from .loading import embedding_layers, skeleton

# The name of a plain LoRA matrix. `module` is the path from the layer's number on, like "3.mlp.up_proj".
_LORA_WEIGHT = re.compile(r".*?\.(?P<module>\d+\..+)\.lora_(?P<matrix>[AB])\.weight")
_NOT_TEXT_LAYER = re.compile(r"(^|\.)(visual|vision\w*|audio\w*|multi_modal_projector|experts)\.")
_BASE_CHANGING_INITS = ("pissa", "olora", "corda", "loftq")  # PEFT rewrites the base as it loads these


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
        """The last parts of the names of the modules that it adapts, such as "q_proj"."""
        matches = [_LORA_WEIGHT.fullmatch(name) for name in self._tensors]
        return frozenset(match["module"].rpartition(".")[2] for match in matches if match)

    @property
    def saved_rows(self) -> int:
        """The most rows of any full weight in it, such as embeddings with added tokens."""
        full_weights = [tensor for name, tensor in self._tensors.items() if ".lora_" not in name]
        return max((len(tensor) for tensor in full_weights if tensor.ndim), default=0)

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
            or str(self._config.get("init_lora_weights")).lower().startswith(_BASE_CHANGING_INITS)
        )

    def _fits_text_layers(self, base_config: Any) -> bool:
        """Whether every weight fits a linear layer of the base's text model.

        vLLM crashes on a weight of the wrong shape, and silently ignores one whose module it cannot find.
        """
        layers = self._linear_text_layers(base_config)
        is_multimodal = base_config.get_text_config() is not base_config
        for name, tensor in self._tensors.items():
            match = _LORA_WEIGHT.fullmatch(name)
            if not match or match["module"] not in layers or _NOT_TEXT_LAYER.search(name):
                return False
            if is_multimodal and ".language_model." not in name:
                return False
            layer = layers[match["module"]]
            if match["matrix"] == "A" and tensor.shape[1] != layer.in_features:
                return False
            if match["matrix"] == "B" and tensor.shape[0] != layer.out_features:
                return False
        return True

    def _linear_text_layers(self, base_config: Any) -> dict[str, torch.nn.Linear]:
        """Return them by the `module` part of their LoRA weights' names."""
        layers = {}
        for name, module in skeleton(base_config, self._base.trust_remote_code).named_modules():
            if isinstance(module, torch.nn.Linear) and not _NOT_TEXT_LAYER.search(name):
                match = _LORA_WEIGHT.fullmatch(f"{name}.lora_A.weight")
                if match:
                    layers[match["module"]] = module
        return layers


def apply_adapter(model: Any, folder: str) -> Any:
    """Add the adapter to the model in place. Return the PEFT model, whose `unload` removes it again."""
    from peft import PeftModel
    from peft.tuners.tuners_utils import BaseTunerLayer

    _resize_embeddings_for(model, folder)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys")
            return PeftModel.from_pretrained(model, folder).eval()
    except (OSError, ValueError, RuntimeError, UserWarning) as error:
        for name, module in list(model.named_modules()):  # remove the layers that PEFT has added so far
            if isinstance(module, BaseTunerLayer):
                model.set_submodule(name, module.get_base_layer())
        vars(model).pop("peft_config", None)
        raise InputError(f"The adapter {folder} does not fit its base: {str(error).strip():.300}") from None


def _resize_embeddings_for(model: Any, adapter_folder: str) -> None:
    """An adapter that was trained with added tokens holds embeddings of another size than its base's."""
    layers = embedding_layers(model)
    layer_names = {name.rpartition(".")[2] for name, module in model.named_modules() if module in layers}
    for name, tensor in weights.tensors(adapter_folder).items():
        is_full_weight = name.endswith(".weight") and ".lora_" not in name
        is_embedding = not layer_names.isdisjoint(name.split("."))
        if is_full_weight and is_embedding and len(tensor) != len(layers[0].weight):
            model.resize_token_embeddings(len(tensor), mean_resizing=False)
            return
