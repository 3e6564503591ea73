"""Which engine, device and dtype a replica uses."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import torch

from ....schemas.errors import InputError, RunError
from ....schemas.generation import Checkpoint, Needs, Placement, Setup
from ....storage import checkpoints
from .. import gpus
from . import weights


def device(placement: Placement) -> str:
    """A GPU that is there but cannot be used is an error, since the CPU would take days in its place."""
    if placement.allows_gpu:
        problem = gpus.driver_problem() or (gpus.torch_problem() if placement.gpus else None)
        if problem:
            raise RunError(gpus.advice(problem))
    return "cuda" if placement.gpus and torch.cuda.is_available() else "cpu"


def settle(asked: Setup, base: Checkpoint, config: Any, placement: Placement) -> Setup:
    engine, dtype, where = asked.engine, asked.dtype, device(placement)
    if engine == "auto":
        engine = "vllm" if where == "cuda" and find_spec("vllm") else "transformers"
    if engine == "vllm":
        _require_vllm()
    if dtype == "auto":
        saved = weights.declared_dtype(config) or weights.stored_dtype(checkpoints.fetch(base, weights=True))
        dtype = _runnable_dtype(saved, config, engine, where)
    return replace(asked, engine=engine, dtype=dtype)


def _runnable_dtype(saved: str, config: Any, engine: str, where: str) -> str:
    """Return the checkpoint's own dtype if it runs well, else float32, else a half that the engine needs."""
    halves = [half for half in ("bfloat16", "float16") if runs_well(half, where)]
    if engine == "vllm":
        from .vllm_settings import accepts_dtype

        halves = [half for half in halves if accepts_dtype(config.model_type, getattr(torch, half))]
    if saved in halves:
        return saved
    if halves and engine == "vllm" and where == "cuda" and _has_only_half_kernels(config):
        return halves[0]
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

    if weights.is_quantized(config):  # it is held as it is stored
        size = weights.size(checkpoints.fetch(base, weights=True))
    else:
        size = count_params(config, base.trust_remote_code) * getattr(torch, setup.dtype).itemsize
    return tensor_parallel_size(size, torch.cuda.get_device_properties().total_memory)


def tensor_parallel_size(weight_bytes: int, gpu_memory: int) -> int:
    """The weights get up to three quarters of each GPU. Heads divide by powers of two."""
    return 1 << max(0, math.ceil(math.log2(weight_bytes / (0.75 * gpu_memory))))


def runs_well(dtype: str, where: str) -> bool:
    if where == "cuda":
        return dtype == "float16" or (
            dtype == "bfloat16" and torch.cuda.is_bf16_supported(including_emulation=False)
        )
    return dtype == "bfloat16" and torch.cpu._is_avx512_bf16_supported()


def starter(
    setup: Setup, placement: Placement, needs: Needs, trust_remote_code: bool
) -> Callable[[str], Any]:
    """Return what starts the engine from a model folder."""
    where = device(placement)
    if setup.engine == "vllm":
        _require_vllm()
        from .vllm_engine import VllmEngine

        return lambda folder: VllmEngine(folder, setup, placement, needs, trust_remote_code)
    if placement.gpus > 1 or setup.engine_args:
        raise InputError("--engine-args, and --gpus-per-replica above 1, need --engine vllm")
    from .embedder import Embedder
    from .transformers_engine import TransformersEngine

    torch.set_num_threads(placement.threads)
    if where == "cuda" and placement.gpus < 1:
        torch.cuda.set_per_process_memory_fraction(placement.gpus)
    kind = Embedder if needs.embeds else TransformersEngine
    return lambda folder: kind(folder, setup.dtype, where, needs.longest, trust_remote_code)


def facts(setup: Setup, placement: Placement) -> dict[str, Any]:
    name = torch.cuda.get_device_name() if device(placement) == "cuda" else "cpu"
    packages = sorted({"ray", "torch", "transformers", setup.engine})
    return {"device": name, "versions": {package: version(package) for package in packages}}


def _require_vllm() -> None:
    if not find_spec("vllm"):
        raise InputError(
            f"This run uses vLLM, which is not installed on {os.uname().nodename}. "
            f"Install Stagewise with its [vllm] extra, or pass --engine transformers."
        )
