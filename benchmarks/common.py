"""What the benchmarks share: timing whole commands, and running peers where they can do no harm."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

STAGEWISE = Path(sys.executable).with_name("stagewise")
# The public problems and samples that docs/performance.md names.
DATA = Path(os.environ.get("STAGEWISE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"), "code")


class Timing(NamedTuple):
    seconds: float
    peak_mb: float  # of the largest single process
    output: str


def timed(command: Sequence[object], environment: dict[str, str] | None = None) -> Timing:
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | (environment or {}),
    ) as process:
        assert process.stdout
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{output[-3000:]}")
    return Timing(time.perf_counter() - started, usage.ru_maxrss / 1024, output)


def confined(command: Sequence[object], writable: Path) -> list[object]:
    """Peers run model-written code with no isolation of their own, so they get a read-only root."""
    if not shutil.which("bwrap"):
        sys.exit("Install bubblewrap: the peers run under it.")
    isolation = [
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
        "--unshare-all",
        "--die-with-parent",
    ]
    home = [part for name in ("TMPDIR", "XDG_CACHE_HOME") for part in ("--setenv", name, writable)]
    return ["bwrap", *isolation, "--bind", writable, writable, *home, *command]


def forking(script: Path) -> list[object]:
    """human-eval and evalplus were written for `fork`, which is no longer multiprocessing's default."""
    start = "import multiprocessing, runpy, sys; multiprocessing.set_start_method('fork'); sys.argv.pop(0); "
    return [
        script.with_name("python"),
        "-c",
        start + "runpy.run_path(sys.argv[0], run_name='__main__')",
        script,
    ]


def read_lines(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path) if path.suffix == ".gz" else path.open() as file:
        return [json.loads(line) for line in file]


def write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def save_tiny_model(folder: Path, window: int = 128) -> Path:
    """One random layer that reads bytes, so that a large input costs little but Stagewise's own time."""
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import GPT2Config, GPT2LMHeadModel, GPT2Tokenizer

    tokens = {token: token_id for token_id, token in enumerate([*ByteLevel.alphabet(), "<|endoftext|>"])}
    sizes = {"n_layer": 1, "n_embd": 8, "n_head": 1, "n_positions": window, "vocab_size": 257}
    model = GPT2LMHeadModel(GPT2Config(bos_token_id=256, eos_token_id=256, **sizes))
    for part in (GPT2Tokenizer(tokens, []), model):
        part.save_pretrained(folder)
    return folder
