"""Which engine, device and dtype a replica uses."""

import os
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import torch

from ....schemas.errors import InputError, RunError
from ....schemas.generation import Checkpoint, EngineRequirements, Placement, Setup
from ....storage import checkpoints
from .. import gpus
from . import weights

_WEIGHTS_SHARE = 0.75  # the most of a GPU's memory that weights may take; the KV cache needs the rest


def device(placement: Placement) -> str:
    """Return "cuda" or "cpu". An unusable GPU is an error, since the CPU could take days in its place."""
    if placement.allows_gpu:
        problem = gpus.driver_problem()
        if not problem and placement.gpus:
            problem = gpus.torch_problem()
        if problem:
            raise RunError(gpus.advice(problem))
    return "cuda" if placement.gpus and torch.cuda.is_available() else "cpu"


def resolve_setup(requested: Setup, base: Checkpoint, config: Any, placement: Placement) -> Setup:
    """Resolve an engine or a dtype that is `auto`."""
    device_type = device(placement)
    engine = requested.engine
    if engine == "auto":
        engine = "vllm" if device_type == "cuda" and find_spec("vllm") else "transformers"
    if engine == "vllm":
        _require_vllm()
    dtype = requested.dtype
    if dtype == "auto":
        saved = weights.declared_dtype(config) or weights.stored_dtype(checkpoints.fetch(base, weights=True))
        dtype = _runnable_dtype(saved, config, engine, device_type)
    return replace(requested, engine=engine, dtype=dtype)


def _runnable_dtype(saved: str, config: Any, engine: str, device_type: str) -> str:
    """Return the saved dtype if it runs well, else float32, unless vLLM can run the model only in 16 bits."""
    half_dtypes = [half for half in ("bfloat16", "float16") if runs_well(half, device_type)]
    if engine == "vllm":
        from .vllm_settings import accepts_dtype

        half_dtypes = [half for half in half_dtypes if accepts_dtype(config.model_type, getattr(torch, half))]
    if saved in half_dtypes:
        return saved
    if half_dtypes and engine == "vllm" and device_type == "cuda" and _has_only_half_kernels(config):
        return half_dtypes[0]
    return "float32"


def _has_only_half_kernels(config: Any) -> bool:
    """vLLM has no float32 GPU kernels for quantized weights, latent attention or gated delta layers."""
    text_config = config.get_text_config()
    return (
        weights.is_quantized(config)
        or bool(getattr(text_config, "kv_lora_rank", None))
        or "linear_attention" in (getattr(text_config, "layer_types", None) or ())
    )


def gpus_needed(setup: Setup, base: Checkpoint, config: Any, placement: Placement) -> int:
    if device(placement) != "cuda" or setup.engine != "vllm":
        return 1
    from .loading import count_params

    if weights.is_quantized(config):  # it takes as much memory as its files
        size = weights.size(checkpoints.fetch(base, weights=True))
    else:
        size = count_params(config, base.trust_remote_code) * getattr(torch, setup.dtype).itemsize
    return tensor_parallel_size(size, torch.cuda.get_device_properties().total_memory)


def tensor_parallel_size(weight_bytes: int, gpu_memory: int) -> int:
    """Return how many GPUs the weights need. It is a power of two, so that it divides the attention heads."""
    gpu_count = 1
    while weight_bytes > gpu_count * _WEIGHTS_SHARE * gpu_memory:
        gpu_count *= 2
    return gpu_count


def runs_well(dtype: str, device_type: str) -> bool:
    """Whether the device has fast kernels for this 16-bit dtype."""
    if device_type != "cuda":
        return dtype == "bfloat16" and torch.cpu._is_avx512_bf16_supported()
    if dtype == "bfloat16":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return dtype == "float16"


def engine_factory(
    setup: Setup, placement: Placement, requirements: EngineRequirements, trust_remote_code: bool
) -> Callable[[str], Any]:
    """Return a function that starts the engine from a model folder."""
    device_type = device(placement)
    if setup.engine == "vllm":
        _require_vllm()
        from .vllm_engine import VllmEngine

        return lambda folder: VllmEngine(folder, setup, placement, requirements, trust_remote_code)
    if placement.gpus > 1 or setup.engine_args:
        raise InputError("--engine-args, and --gpus-per-replica above 1, need --engine vllm")
    from .embedder import Embedder
    from .transformers_engine import TransformersEngine

    torch.set_num_threads(placement.threads)
    if device_type == "cuda" and placement.gpus < 1:
        torch.cuda.set_per_process_memory_fraction(placement.gpus)
    engine_class = Embedder if requirements.embeds else TransformersEngine
    return lambda folder: engine_class(
        folder, setup.dtype, device_type, requirements.longest, trust_remote_code
    )


def describe_runtime(setup: Setup, placement: Placement) -> dict[str, Any]:
    """Return the device and the library versions, as the run's record saves them."""
    name = torch.cuda.get_device_name() if device(placement) == "cuda" else "cpu"
    packages = sorted({"ray", "torch", "transformers", setup.engine})
    return {"device": name, "versions": {package: version(package) for package in packages}}


def _require_vllm() -> None:
    if not find_spec("vllm"):
        raise InputError(
            f"This run uses vLLM, which is not installed on {os.uname().nodename}. "
            f"Install Stagewise with its [vllm] extra, or pass --engine transformers."
        )
