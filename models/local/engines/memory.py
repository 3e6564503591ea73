"""How much memory an engine may still take."""

from pathlib import Path

import torch


def free_memory(device: str) -> int:
    """Return bytes, for "cuda" or "cpu"."""
    return _free_gpu_memory() if device == "cuda" else _free_cpu_memory()


def _free_gpu_memory() -> int:
    free, total = torch.cuda.mem_get_info()
    allowed = int(total * torch.cuda.get_per_process_memory_fraction())
    return min(free, allowed - torch.cuda.memory_reserved())


def _free_cpu_memory() -> int:
    free_kib = Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]
    free = int(free_kib) * 1024
    limit_file = Path("/sys/fs/cgroup/memory.max")
    container_limit = limit_file.read_text().strip() if limit_file.exists() else ""
    if container_limit.isdigit():  # /proc/meminfo describes the whole machine, so assume that half is free
        return min(free, int(container_limit) // 2)
    return free
