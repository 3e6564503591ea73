"""What a replica chooses on a GPU. Stand-ins for nvidia-smi and torch.cuda describe the GPU."""

import json
import os
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from replicas import QUESTION, SIZES, save, unloaded_replica
from support import cli, wait_until, write_lines
from transformers import Gemma3ForCausalLM, Gemma3TextConfig, LlamaConfig, LlamaForCausalLM

import stagewise
from stagewise.models.local import gpus
from stagewise.models.local.engines import choice, vllm_settings
from stagewise.schemas.generation import EngineRequirements, Placement, Setup
from stagewise.storage import checkpoints

pytestmark = pytest.mark.model

ONE_GPU = Placement(1, 1)
TOO_OLD = "The NVIDIA driver on your system is too old (found version 11040)."
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch"


@pytest.fixture
def nvidia_smi(monkeypatch, tmp_path):
    def install(output, status=0):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{output}'\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        gpus._query.cache_clear()

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield install
    gpus._query.cache_clear()


@pytest.fixture
def gpu(monkeypatch):
    card = SimpleNamespace(total_memory=80 << 30, has_bfloat16=True)
    monkeypatch.setattr(choice, "device", lambda placement: "cuda")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: card)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: card.has_bfloat16)
    return card


def save_llama(stored, **changes):
    """A change to None takes that field out of the config."""
    save(LlamaForCausalLM, LlamaConfig(**SIZES), "model").to(stored).save_pretrained("model")
    config = json.loads(Path("model/config.json").read_text()) | changes
    Path("model/config.json").write_text(
        json.dumps({name: value for name, value in config.items() if value is not None})
    )


def settled_dtype(engine):
    checkpoint = checkpoints.find("model")
    with unloaded_replica(checkpoint, ONE_GPU) as replica:
        return replica.resolve_setup(checkpoint, Setup(engine)).dtype


def test_an_old_driver_is_an_error_that_names_it(nvidia_smi, monkeypatch):
    def too_old():
        raise RuntimeError(TOO_OLD)

    nvidia_smi("Tesla V100, 16384 MiB")
    monkeypatch.setattr(torch.cuda, "init", too_old)
    with pytest.raises(stagewise.RunError, match="driver on your system is too old") as error:
        choice.device(ONE_GPU)
    assert stagewise.doctor().gpu_problem == str(error.value)
    assert choice.device(Placement(0, 1, allows_gpu=False)) == "cpu"


def test_vllm_for_gpus_on_a_machine_with_none_is_refused_before_it_starts(monkeypatch):
    unspecified = SimpleNamespace(device_type="", is_cpu=lambda: False)
    monkeypatch.setitem(sys.modules, "vllm.platforms", SimpleNamespace(current_platform=unspecified))
    with patch.dict(os.environ), pytest.raises(stagewise.InputError, match="--engine transformers"):
        vllm_settings.engine_arguments(
            "model", Setup("vllm", "float32"), Placement(0, 1), EngineRequirements(8)
        )


def test_a_gpu_that_torch_has_no_kernels_for_is_an_error(nvidia_smi, monkeypatch):
    nvidia_smi("Tesla P100, 16384 MiB")
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (6, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])
    with pytest.raises(stagewise.RunError, match=r"compute capability is 6\.0"):
        choice.device(ONE_GPU)


def test_a_machine_that_was_given_no_gpu_runs_on_its_cpu(nvidia_smi):
    nvidia_smi("No devices were found", 6)
    assert choice.device(Placement(0, 1)) == "cpu"
    assert stagewise.doctor().gpu_problem is None


@pytest.mark.ray
def test_a_broken_driver_hides_the_gpu_from_ray_and_still_stops_the_command(nvidia_smi, tiny_model):
    nvidia_smi(MISMATCH, 18)
    command = "perplexity", tiny_model, write_lines("texts.jsonl", [{"text": "A text."}])
    for done in (cli("doctor"), cli(*command)):
        assert done.returncode == 1 and MISMATCH in " ".join((done.stdout + done.stderr).split())
    assert cli(*command, "--gpus-per-replica", 0).returncode == 0


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("declares_it", [True, False])
def test_auto_is_the_checkpoints_dtype_even_if_only_its_weights_tell(gpu, dtype, declares_it):
    save_llama(getattr(torch, dtype), dtype=dtype if declares_it else None)
    assert settled_dtype("transformers") == dtype


@pytest.mark.vllm
def test_float32_gives_way_only_where_vllm_cannot_run_it(gpu):
    save_llama(torch.float32)
    assert settled_dtype("vllm") == "float32"
    save_llama(torch.float32, quantization_config={"quant_method": "fp8"})
    assert settled_dtype("vllm") == "bfloat16"
    gpu.has_bfloat16 = False
    assert settled_dtype("vllm") == "float16"


@pytest.mark.vllm
def test_auto_is_never_a_dtype_that_vllm_refuses_for_the_model(gpu):
    save(Gemma3ForCausalLM, Gemma3TextConfig(**SIZES), "model").half().save_pretrained("model")
    assert settled_dtype("vllm") == "float32"


def test_a_quantized_model_gets_the_gpus_that_its_stored_weights_need(gpu):
    save_llama(torch.bfloat16, quantization_config={"quant_method": "fp8"})
    gpu.total_memory = Path("model/model.safetensors").stat().st_size // 2
    checkpoint = checkpoints.find("model")
    with unloaded_replica(checkpoint, ONE_GPU) as replica:
        assert replica.measure(checkpoint, Setup("vllm", "bfloat16"), [QUESTION])[1] == 4


def test_replicas_that_share_a_gpu_start_in_turn(tiny_model, monkeypatch):
    starting, overlaps = [], []

    def start(folder):
        starting.append(folder)
        wait_until(lambda: second.progress)
        time.sleep(0.1)
        overlaps.append(len(starting))
        starting.pop()
        return SimpleNamespace(capacity=1, progress=0)

    monkeypatch.setattr(choice, "engine_factory", lambda *_: start)
    checkpoint, half = checkpoints.find(str(tiny_model)), Placement(0.5, 1)
    with unloaded_replica(checkpoint, half) as first, unloaded_replica(checkpoint, half) as second:
        thread = threading.Thread(target=first.load, args=(Setup("transformers"), EngineRequirements(8)))
        thread.start()
        wait_until(lambda: starting)
        second.load(Setup("transformers"), EngineRequirements(8))
        thread.join()
    assert overlaps == [1, 1]


@pytest.mark.vllm
def test_an_h100_gets_the_batch_sizes_that_the_llm_class_gets(tiny_model, monkeypatch):
    from stagewise.models.local.engines.vllm_engine import VllmEngine

    # isort: split
    from vllm.engine.arg_utils import EngineArgs
    from vllm.platforms import current_platform
    from vllm.usage.usage_lib import UsageContext
    from vllm.v1.engine.async_llm import AsyncLLM

    def report_sizes(arguments, usage_context=UsageContext.ENGINE_CONTEXT):
        with monkeypatch.context() as patched:
            patched.setattr(type(current_platform), "is_cpu", lambda _: False)
            patched.setattr(type(current_platform), "get_device_name", lambda *_: "NVIDIA H100")
            patched.setattr(type(current_platform), "get_device_total_memory", lambda *_: 80 << 30)
            tokens, sequences = EngineArgs.get_batch_defaults(1)
        raise LookupError(
            arguments.max_num_seqs or sequences.get(usage_context),
            arguments.max_num_batched_tokens or tokens.get(usage_context),
        )

    monkeypatch.setattr(AsyncLLM, "from_engine_args", report_sizes)
    with pytest.raises(LookupError) as sizes:
        VllmEngine(str(tiny_model), Setup("vllm", "float32"), ONE_GPU, EngineRequirements(64))
    assert sizes.value.args == (1024, 16384)
