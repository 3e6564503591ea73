"""Loads a model with transformers."""

import warnings
from copy import deepcopy
from functools import partial
from pathlib import Path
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

from ....schemas.errors import InputError
from . import weights
from .forward import output_layer


def model_class(config: Any) -> Any:
    """Some models with a vision tower have no class for their text alone."""
    kind = type(config)
    needs_tower = kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and kind not in MODEL_FOR_CAUSAL_LM_MAPPING
    return AutoModelForImageTextToText if needs_tower else AutoModelForCausalLM


def read_model(folder: str, dtype: str, trust_remote_code: bool = False) -> Any:
    config = AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    model, report = model_class(config).from_pretrained(
        folder,
        dtype=getattr(torch, dtype),
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # or its error would point to a report in the actor's log
        trust_remote_code=trust_remote_code,
    )
    _require_weights(report)
    for module in model.modules():
        if isinstance(module, NewGELUActivation):  # the same function in one kernel instead of eight
            module.forward = partial(torch.nn.functional.gelu, approximate="tanh")
    return model


def _require_weights(report: dict[str, Any]) -> None:
    """transformers fills a weight with random numbers if it is missing or has another shape."""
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


def adapt(model: Any, folder: str) -> Any:
    """Put an adapter into the model itself. The `unload` of what this returns takes it out again."""
    from peft import PeftModel
    from peft.tuners.tuners_utils import BaseTunerLayer

    _fit_vocabulary(model, folder)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*missing adapter keys")
            return PeftModel.from_pretrained(model, folder).eval()
    except (OSError, ValueError, RuntimeError, UserWarning) as error:
        for name, module in list(model.named_modules()):  # it may be half in
            if isinstance(module, BaseTunerLayer):
                model.set_submodule(name, module.get_base_layer())
        vars(model).pop("peft_config", None)
        raise InputError(f"The adapter {folder} does not fit its base: {str(error).strip():.300}") from None


def _fit_vocabulary(model: Any, folder: str) -> None:
    """An adapter that was trained with added tokens holds embeddings of another size than its base's."""
    layers = embedding_layers(model)
    names = {name.rpartition(".")[2] for name, module in model.named_modules() if module in layers}
    for name, tensor in weights.tensors(folder).items():
        is_whole = name.endswith(".weight") and ".lora_" not in name
        if is_whole and names & set(name.split(".")) and len(tensor) != len(layers[0].weight):
            model.resize_token_embeddings(len(tensor), mean_resizing=False)
            return


def load_model(folder: str, dtype: str, device: str, trust_remote_code: bool = False) -> Any:
    return for_inference(read_model(folder, dtype, trust_remote_code), dtype, device)


def for_inference(model: Any, dtype: str, device: str) -> Any:
    model = model.to(device).eval()
    is_plain = dtype == "float32" and not getattr(model, "is_quantized", False)
    if device == "cpu" and is_plain and 4 * model.get_memory_footprint() < free_memory(device):
        _pack_weights(model)
    return model


def _pack_weights(model: Any) -> None:
    """torch's default matrix product repacks the weights on every call, which dominates with few rows."""
    if not torch.backends.mkldnn.is_available() or not torch.cpu._is_avx2_supported():  # type: ignore[no-untyped-call]
        return
    for module in model.modules():
        if type(module) in (torch.nn.Linear, Conv1D):
            weight = module.weight.detach() if type(module) is torch.nn.Linear else module.weight.detach().t()
            module.forward = partial(
                _linear, torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 16), module.bias
            )


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def free_memory(device: str) -> int:
    if device == "cuda":
        free, total = torch.cuda.mem_get_info()
        return min(
            free, int(total * torch.cuda.get_per_process_memory_fraction()) - torch.cuda.memory_reserved()
        )
    free = int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) << 10
    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.exists() else ""
    return min(free, int(limit) // 2) if limit.isdigit() else free
