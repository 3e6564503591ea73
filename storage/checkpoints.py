"""Finds a model, knows its weights by content, and brings its files to a node."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..schemas.errors import InputError, RunError
from ..schemas.generation import Checkpoint
from ..schemas.keys import digest
from .cache import DiskCache

_DESCRIPTIONS = ["*.json", "*.jinja", "*.model", "*.tiktoken", "merges.txt", "vocab.txt"]
_WEIGHTS = ["*.safetensors", "pytorch_model*.bin"]  # by preference
_TRAINING_LOGS = ("trainer_state.json", "*_results.json")


def find(model: str) -> Checkpoint:
    """Return the model with its identity. From the hub, only config.json is fetched."""
    folder = Path(model).expanduser()
    if folder.exists() or model.startswith(("/", ".", "~")) or model.count("/") > 1:
        return Checkpoint(str(folder.resolve()), _fingerprint(folder), local=True)
    from huggingface_hub import hf_hub_download

    try:
        config = hf_hub_download(model, "config.json")
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        cause = (
            f"the hub answers {status}" if status else "it is not in the cache, and no hub has it in reach"
        )
        raise InputError(
            f"Cannot find the model {model}: there is no such folder, and {cause}. "
            f"Check the spelling; for a private or gated model, run `hf auth login`."
        ) from None
    return Checkpoint(model, Path(config).parent.name, local=False)


def fetch(checkpoint: Checkpoint, *, weights: bool) -> str:
    """Return a folder on this node with the config and the tokenizer, and with the weights if asked."""
    if checkpoint.local:
        if _fingerprint(Path(checkpoint.source)) != checkpoint.identity:
            raise InputError(
                f"{checkpoint.source} on {os.uname().nodename} differs from what it held when the run began. "
                f"Wait until the checkpoint is written, and give every node the same copy."
            )
        return checkpoint.source
    for pattern in _WEIGHTS:
        folder = _download(checkpoint, [*_DESCRIPTIONS, pattern] if weights else _DESCRIPTIONS)
        if not weights or any(Path(folder).glob(pattern)):
            return folder
    raise InputError(f"{checkpoint.source} has no weights in safetensors or PyTorch format")


def has_weights(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _WEIGHTS)


def _download(checkpoint: Checkpoint, patterns: list[str]) -> str:
    from huggingface_hub import snapshot_download

    for offline in (False, True):
        try:
            return snapshot_download(
                checkpoint.source,
                revision=checkpoint.identity,
                allow_patterns=patterns,
                ignore_patterns=["[!1]*/*", "consolidated*"],  # 1_Pooling/ says how to embed
                local_files_only=offline,
            )
        except Exception as error:
            if not offline:
                cause = str(error).strip().partition("\n")[0]
    raise RunError(f"Cannot download {checkpoint.source} to {os.uname().nodename}: {cause}")


def _fingerprint(folder: Path) -> str:
    if not folder.is_dir():
        raise InputError(f"There is no model folder {folder} on {os.uname().nodename}")
    if not (folder / "config.json").exists():
        raise InputError(
            f"{folder} has no config.json. Give a folder that `save_pretrained` wrote for a whole model."
        )
    if not has_weights(folder):
        raise InputError(f"{folder} has no weights: no .safetensors file and no pytorch_model.bin")
    found = {file for pattern in (*_DESCRIPTIONS, *_WEIGHTS) for file in folder.glob(pattern)}
    files = sorted(file for file in found if not any(map(file.match, _TRAINING_LOGS)))
    try:
        with ThreadPoolExecutor(8) as pool:
            return digest([file.name for file in files], list(pool.map(_file_hash, files)))
    except OSError as error:
        raise InputError(f"Cannot read the model in {folder}: {error}") from None


def _file_hash(file: Path) -> str:
    # The change time is there because `cp -p` and `rsync -t` put new bytes under an old modification time.
    stat = file.stat()
    memo, key = (
        DiskCache("hashes"),
        digest(str(file.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns),
    )
    if (value := memo.get(key)) is None:
        with file.open("rb") as content:
            memo.put(key, value := hashlib.file_digest(content, "sha256").digest())
    return value.hex()
