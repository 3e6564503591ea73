"""Which engine, device and dtype a replica uses."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import torch

from ...schemas.errors import InputError
from ...schemas.generation import Needs, Placement, Setup


def device(placement: Placement) -> str:
    return "cuda" if placement.gpus and torch.cuda.is_available() else "cpu"


def settle(asked: Setup, config: Any, placement: Placement) -> Setup:
    engine, dtype, where = asked.engine, asked.dtype, device(placement)
    if engine == "auto":
        engine = "vllm" if where == "cuda" and find_spec("vllm") else "transformers"
    if dtype == "auto":
        saved = str(getattr(config, "dtype", None)).removeprefix("torch.")
        dtype = saved if runs_well(saved, where) else "float32"
    return replace(asked, engine=engine, dtype=dtype)


def gpus_needed(setup: Setup, config: Any, placement: Placement) -> int:
    if device(placement) != "cuda" or setup.engine != "vllm" or getattr(config, "quantization_config", None):
        return 1
    from .loading import count_params

    size = count_params(config) * (4 if setup.dtype == "float32" else 2)
    return tensor_parallel_size(size, torch.cuda.get_device_properties().total_memory)


def tensor_parallel_size(weights: int, gpu_memory: int) -> int:
    """The weights get up to three quarters of each GPU. Heads divide by powers of two."""
    return 1 << max(0, math.ceil(math.log2(weights / (0.75 * gpu_memory))))


def runs_well(dtype: str, where: str) -> bool:
    if where == "cuda":
        return dtype == "float16" or (
            dtype == "bfloat16" and torch.cuda.is_bf16_supported(including_emulation=False)
        )
    return dtype == "bfloat16" and torch.cpu._is_avx512_bf16_supported()


def starter(setup: Setup, placement: Placement, needs: Needs) -> Callable[[str], Any]:
    """Return what starts the engine from a model folder."""
    if setup.engine == "vllm":
        if not find_spec("vllm"):
            raise InputError(
                f"This run uses vLLM, which is not installed on {os.uname().nodename}. "
                f"Install Stagewise with its [vllm] extra, or pass --engine transformers."
            )
        from .vllm_engine import VllmEngine

        return lambda folder: VllmEngine(folder, setup, placement, needs)
    if placement.gpus > 1 or setup.engine_args:
        raise InputError("--engine-args, and --gpus-per-replica above 1, need --engine vllm")
    from .embedder import Embedder
    from .transformers_engine import TransformersEngine

    torch.set_num_threads(placement.threads)
    if device(placement) == "cuda" and placement.gpus < 1:
        torch.cuda.set_per_process_memory_fraction(placement.gpus)
    kind = Embedder if needs.embeds else TransformersEngine
    return lambda folder: kind(folder, setup.dtype, device(placement), needs.longest)


def facts(setup: Setup, placement: Placement) -> dict[str, Any]:
    name = torch.cuda.get_device_name() if device(placement) == "cuda" else "cpu"
    packages = sorted({"ray", "torch", "transformers", setup.engine})
    return {"device": name, "versions": {package: version(package) for package in packages}}
