"""Loads a model with transformers."""

from copy import deepcopy
from functools import partial
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
)
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from .forward import output_layer
from .memory import free_memory

_PACKING_HEADROOM = 4  # packing copies the weights, so it needs this many times their size in free memory
_PACKING_BATCH_SIZE = 16  # the number of rows for which oneDNN chooses the packed layout


def model_class(config: Any) -> Any:
    """Return the auto class to load it with. Some vision models have no class for their text alone."""
    config_class = type(config)
    needs_tower = (
        config_class in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        and config_class not in MODEL_FOR_CAUSAL_LM_MAPPING
    )
    return AutoModelForImageTextToText if needs_tower else AutoModelForCausalLM


def read_model(folder: str, dtype: str, trust_remote_code: bool = False) -> Any:
    config = AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    model, report = model_class(config).from_pretrained(
        folder,
        dtype=getattr(torch, dtype),
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # `_require_weights` gives a clearer error
        trust_remote_code=trust_remote_code,
    )
    _require_weights(report)
    for module in model.modules():
        if isinstance(module, NewGELUActivation):  # the same function in one kernel instead of eight
            module.forward = partial(torch.nn.functional.gelu, approximate="tanh")
    return model


def _require_weights(report: dict[str, Any]) -> None:
    """Raise where transformers would fill a weight with random numbers: if it is missing or misshapen."""
    if mismatched := sorted(report["mismatched_keys"]):
        name, saved, expected = mismatched[0]
        raise ValueError(
            f"its weights do not fit its config.json: {name} has the shape {tuple(saved)}, and the config "
            f"makes it {tuple(expected)}. Use the config that was saved with these weights."
        )
    if missing := sorted(report["missing_keys"]):
        cause = f"it lacks {len(missing)} weights of a causal language model, such as {missing[0]}"
        if unknown := sorted(report["unexpected_keys"]):
            cause += f", and has {len(unknown)} under other names, such as {unknown[0]}"
        raise ValueError(cause)


def embedding_layers(model: Any) -> list[Any]:
    """Return the input embeddings and the output layer, as far as the model's code names them."""
    try:
        inputs = model.get_input_embeddings()
    except NotImplementedError:
        inputs = None
    return [layer for layer in (inputs, output_layer(model)) if layer is not None]


def skeleton(config: Any, trust_remote_code: bool) -> Any:
    """Return the model's modules, with weights that have a shape and take no memory."""
    with torch.device("meta"):
        return model_class(config).from_config(deepcopy(config), trust_remote_code=trust_remote_code)


def count_params(config: Any, trust_remote_code: bool = False) -> int:
    return int(skeleton(config, trust_remote_code).num_parameters())


def load_model(folder: str, dtype: str, device: str, trust_remote_code: bool = False) -> Any:
    return for_inference(read_model(folder, dtype, trust_remote_code), dtype, device)


def for_inference(model: Any, dtype: str, device: str) -> Any:
    model = model.to(device).eval()
    can_pack = device == "cpu" and dtype == "float32" and not getattr(model, "is_quantized", False)
    if can_pack and _PACKING_HEADROOM * model.get_memory_footprint() < free_memory(device):
        _pack_weights(model)
    return model


def _pack_weights(model: Any) -> None:
    """Convert linear layers to oneDNN's layout once. torch would on every call, which slows small batches."""
    if not torch.backends.mkldnn.is_available() or not torch.cpu._is_avx2_supported():  # type: ignore[no-untyped-call]
        return
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            weight = module.weight.detach()
        elif type(module) is Conv1D:  # GPT-2's linear layer, which stores its weight transposed
            weight = module.weight.detach().t()
        else:
            continue
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _PACKING_BATCH_SIZE)
        module.forward = partial(_packed_linear, packed, module.bias)


def _packed_linear(weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
