"""Whether this machine has GPUs, and why any that it has cannot be used."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from ...schemas.errors import first_line

_NONE_FOUND = 6  # nvidia-smi's exit status when the driver works but this process was given no GPU
_PCI_VENDOR_NVIDIA = "0x10de"
_PCI_CLASS_DISPLAY = "0x03"


def listed() -> list[str]:
    """Return the name and memory of each GPU that the driver lists."""
    query = _query()
    return query.stdout.splitlines() if query and query.returncode == 0 else []


def driver_problem() -> str | None:
    """Return what is wrong with the NVIDIA driver, if anything.

    A failing nvidia-smi alone is no problem, because GPU images also run on machines without a GPU.
    """
    query = _query()
    if query is None or query.returncode in (0, _NONE_FOUND):
        return None
    cause = first_line(query.stdout + query.stderr)
    return f"nvidia-smi says: {cause}" if "mismatch" in cause or _has_nvidia_card() else None


def torch_problem() -> str | None:
    """Return why torch cannot run on a GPU that the driver lists."""
    if not listed():
        return None
    import torch

    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
    except (RuntimeError, AssertionError) as error:  # a CPU-only build raises AssertionError
        return f"torch {torch.__version__} says: {first_line(error)}"
    major, minor = torch.cuda.get_device_capability()
    architectures = [name for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    built_for = [int(name.removeprefix("sm_").rstrip("af")) for name in architectures]  # sm_90a is 90
    if 10 * major + minor < min(built_for, default=0):
        return f"its compute capability is {major}.{minor}, and torch {torch.__version__} needs a newer GPU"
    return None


def advice(problem: str) -> str:
    return (
        f"The GPU of {os.uname().nodename} cannot be used: {problem.rstrip('.')}. Update the NVIDIA driver, "
        "or install a torch that is built for this driver and GPU. To run on the CPU instead, set "
        'CUDA_VISIBLE_DEVICES="" or pass --gpus-per-replica 0.'
    )


@cache
def _query() -> subprocess.CompletedProcess[str] | None:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    return subprocess.run(
        ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"],
        capture_output=True,
        text=True,
    )


def _has_nvidia_card() -> bool:
    return any(
        (device / "vendor").read_text().startswith(_PCI_VENDOR_NVIDIA)
        and (device / "class").read_text().startswith(_PCI_CLASS_DISPLAY)
        for device in Path("/sys/bus/pci/devices").glob("*")
    )
