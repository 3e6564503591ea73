"""What vLLM's engine is started with, and what it can serve."""

import os
import re
from functools import lru_cache
from typing import Any, get_args

from ....schemas.errors import InputError
from ....schemas.generation import EngineRequirements, Placement, Setup

MAX_LOGPROB_TOKENS = 128  # the most candidates for the next token whose log-probabilities one request gives
_GPU_MEMORY_UTILIZATION = 0.9  # of a replica's share of a GPU
_MIN_LORA_RANK = 8
_UNLIMITED = str(1 << 20)
_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_MAX_STOP_STRINGS": _UNLIMITED,
    "VLLM_MAX_STOP_TOKEN_IDS": _UNLIMITED,  # a base model stops at any special token, and Llama 3 has 256
    "VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1",  # see max_model_len
}
# By default vLLM's CPU build compiles the model and takes most of the machine's memory for its cache.
_ON_CPU = {
    "enforce_eager": True,
    "kv_cache_memory_bytes": 4 << 30,
    "block_size": 32,  # prefixes are shared in whole blocks, which are 128 tokens by default
    "enable_chunked_prefill": False,  # it crashes on a seeded prompt that is split over two steps
}
# With LoRA on the output layer, vLLM crashes when scored prompts share a step with others.
_VOCABULARY_LAYER = re.compile(r"embed|head|wte")


def engine_arguments(
    folder: str,
    setup: Setup,
    placement: Placement,
    requirements: EngineRequirements,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Return vLLM's engine arguments, and set the environment variables that it needs."""
    os.environ.update(_ENVIRONMENT)
    from vllm.platforms import current_platform

    if not (placement.gpus or current_platform.device_type):
        raise InputError(
            f"The vLLM on {os.uname().nodename} is built for GPUs, and this replica has none. "
            "Pass --engine transformers to run on the CPU."
        )
    arguments = {
        "model": folder,
        "dtype": setup.dtype,
        "trust_remote_code": trust_remote_code,
        "language_model_only": True,  # a vision tower would take memory and see nothing
        "max_model_len": requirements.longest
        + 1,  # vLLM samples after a scored window, and that token is never run
        "generation_config": "vllm",  # or the checkpoint's top_k and penalties would apply
        "enable_prefix_caching": True,  # a prompt's n samples share its prefill
        "tensor_parallel_size": max(1, int(placement.gpus)),
        "distributed_executor_backend": "mp" if placement.gpus > 1 else "uni",
        "worker_extension_cls": f"{__package__}.vllm_worker.WorkerExtension",
        "max_logprobs": MAX_LOGPROB_TOKENS,
        "disable_log_stats": True,
    }
    if 0 < placement.gpus < 1:
        arguments["gpu_memory_utilization"] = _GPU_MEMORY_UTILIZATION * placement.gpus
    targets = sorted(name for name in requirements.targets if not _VOCABULARY_LAYER.search(name))
    if targets and not requirements.sole_adapter and serves_adapters(folder, setup, trust_remote_code):
        large_enough = [rank for rank in _lora_ranks() if rank >= max(_MIN_LORA_RANK, requirements.rank)]
        rank = min(large_enough, default=max(_lora_ranks()))
        arguments |= {"enable_lora": True, "max_lora_rank": rank, "lora_target_modules": targets}
    if current_platform.is_cpu():
        arguments |= _ON_CPU
    return arguments | setup.engine_args


def accepts_dtype(model_type: str, dtype: object) -> bool:
    """vLLM refuses float16 for models that overflow in it, such as Gemma 3."""
    from vllm.config.model import _is_valid_dtype

    return bool(_is_valid_dtype(model_type, dtype))


def accepts_adapter(adapter_config: dict[str, Any]) -> bool:
    """Ask vLLM's own validator."""
    from vllm.config.lora import LoRAConfig
    from vllm.lora.peft_helper import PEFTHelper

    try:
        PEFTHelper.from_dict(adapter_config).validate_legal(LoRAConfig(max_lora_rank=max(_lora_ranks())))
    except ValueError:
        return False
    return True


def serves_adapters(folder: str, setup: Setup, trust_remote_code: bool) -> bool:
    from vllm.platforms import current_platform

    has_kernels = setup.dtype != "float32" or current_platform.is_cpu()  # LoRA on a GPU needs 16 bits
    return has_kernels and _supports_lora(folder, trust_remote_code)


@lru_cache
def _supports_lora(folder: str, trust_remote_code: bool) -> bool:
    from vllm.config import ModelConfig

    return bool(ModelConfig(folder, trust_remote_code=trust_remote_code)._model_info.supports_lora)


def _lora_ranks() -> list[int]:
    from vllm.config.lora import MaxLoRARanks

    return sorted(get_args(MaxLoRARanks))
