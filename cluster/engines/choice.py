"""Which engine, device and dtype a replica uses."""

import os
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import torch

from ...schemas.errors import InputError
from ...schemas.generation import Placement, Setup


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


def runs_well(dtype: str, where: str) -> bool:
    if where == "cuda":
        return dtype == "float16" or (
            dtype == "bfloat16" and torch.cuda.is_bf16_supported(including_emulation=False)
        )
    return dtype == "bfloat16" and torch.cpu._is_avx512_bf16_supported()


def starter(setup: Setup, placement: Placement, embeds: bool = False) -> Callable[[str, int], Any]:
    """Return what starts the engine from a model folder and the length of the longest sequence."""
    if setup.engine == "vllm":
        if not find_spec("vllm"):
            raise InputError(
                f"This run uses vLLM, which is not installed on {os.uname().nodename}. "
                f"Install Stagewise with its [vllm] extra, or pass --engine transformers."
            )
        from .vllm_engine import VllmEngine

        return lambda folder, longest: VllmEngine(folder, setup, placement, longest)
    if placement.gpus > 1 or setup.engine_args:
        raise InputError("--engine-args, and --gpus-per-replica above 1, need --engine vllm")
    from .embedder import Embedder
    from .transformers_engine import TransformersEngine

    torch.set_num_threads(placement.threads)
    kind = Embedder if embeds else TransformersEngine
    return lambda folder, longest: kind(folder, setup.dtype, device(placement), longest)


def facts(setup: Setup, placement: Placement) -> dict[str, Any]:
    name = torch.cuda.get_device_name() if device(placement) == "cuda" else "cpu"
    packages = sorted({"ray", "torch", "transformers", setup.engine})
    return {"device": name, "versions": {package: version(package) for package in packages}}
