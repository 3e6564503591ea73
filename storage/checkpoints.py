"""Finds a model or an adapter, knows it by content, and brings its files to a node."""

import json
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from ..schemas.errors import InputError, RunError
from ..schemas.generation import Checkpoint
from ..schemas.keys import digest
from . import mirror
from .fingerprints import fingerprint
from .listing import children
from .streams import explaining, open_bytes

_DESCRIPTIONS = ["*.json", "*.jinja", "*.model", "*.tiktoken", "merges.txt", "vocab.txt"]
_WEIGHTS = ["*.safetensors", "pytorch_model*.bin", "adapter_model.bin"]  # by preference
_TRAINING_LOGS = ("trainer_state.json", "*_results.json")
_CONFIG, _ADAPTER = "config.json", "adapter_config.json"


def find(model: str, base: str | None = None, *, trust_remote_code: bool = False) -> Checkpoint:
    """Return the model with its identity. An adapter's `base` is by default the one that it names."""
    folder = Path(model).expanduser()
    if (
        "://" in model
        or folder.exists()
        or model.startswith(("/", ".", "~"))
        or model.partition("@")[0].count("/") > 1
    ):
        source = model if "://" in model else str(folder.resolve())
        files = _files(source)
        found, config = Checkpoint(source, _identity(files), "://" not in model), files.get(_ADAPTER)
    else:
        name, _, revision = model.partition("@")
        path = _hub_config(name, revision or None)
        found, config = (
            Checkpoint(name, path.parent.name, False),
            str(path) if path.name == _ADAPTER else None,
        )
    if config is None:
        if base is not None:
            raise InputError(f"{model} has no {_ADAPTER}, so it is no adapter")
        return found
    with explaining(config), open_bytes(config) as stream:
        facts = json.loads(stream.read())
        rank = max([facts.get("r", 0), *(facts.get("rank_pattern") or {}).values()])
        named = facts.get("target_modules")
        targets = (
            frozenset(name.rpartition(".")[2] for name in named)
            if isinstance(named, list)
            else frozenset("*")
        )
    if facts.get("peft_type") != "LORA":
        raise InputError(f"{model} is a {facts.get('peft_type')} adapter, and only LoRA ones can be run")
    if not (base := base or facts.get("base_model_name_or_path")) or base == model:
        raise InputError(
            f"The adapter {model} does not name its base. Give the base, and this "
            "under `adapters`, in a plan."
        )
    return Checkpoint(
        found.source, f"{found.identity}+{(own := find(base)).identity}", found.local, own, rank, targets
    )


def fetch(checkpoint: Checkpoint, *, weights: bool) -> str:
    """Return a folder on this node with the config and the tokenizer, and with the weights if asked."""
    identity = checkpoint.identity.partition("+")[0]
    if checkpoint.local or "://" in checkpoint.source:
        return _folder(checkpoint.source, identity, weights)
    for pattern in _WEIGHTS:
        folder = _download(
            checkpoint.source, identity, [*_DESCRIPTIONS, pattern] if weights else _DESCRIPTIONS
        )
        if not weights or any(Path(folder).glob(pattern)):
            return folder
    raise InputError(f"{checkpoint.source} has no weights in safetensors or PyTorch format")


def has_weights(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _WEIGHTS)


def _folder(source: str, identity: str, weights: bool) -> str:
    files = _files(source)
    if _identity(files) != identity:
        raise InputError(
            f"{source} on {os.uname().nodename} differs from what it held when the run began. "
            f"Wait until the checkpoint is written, and give every node the same copy."
        )
    wanted = {name: path for name, path in files.items() if weights or not _matches(name, _WEIGHTS)}
    return mirror.fetch(identity, wanted) if "://" in source else source


def _hub_config(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    errors = []
    for file in (_CONFIG, _ADAPTER):
        try:
            return Path(hf_hub_download(name, file, revision=revision))
        except Exception as error:  # the hub's client raises its HTTP library's errors too
            errors.append(error.__cause__ or error)
    status = getattr(getattr(errors[0], "response", None), "status_code", None)
    cause = f"the hub answers {status}" if status else "it is not in the cache, and no hub has it in reach"
    raise InputError(
        f"Cannot find the model {name}{f' at {revision}' if revision else ''}: there is no such folder, and "
        f"{cause}. Check the spelling; for a private or gated model, run `hf auth login`."
    )


def _download(name: str, commit: str, patterns: list[str]) -> str:
    from huggingface_hub import snapshot_download

    for offline in (False, True):
        try:
            return snapshot_download(
                name,
                revision=commit,
                allow_patterns=patterns,
                ignore_patterns=["[!1]*/*", "consolidated*"],  # 1_Pooling/ says how to embed
                local_files_only=offline,
            )
        except Exception as error:
            if not offline:
                cause = str(error).strip().partition("\n")[0]
    raise RunError(f"Cannot download {name} to {os.uname().nodename}: {cause}")


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _files(folder: str) -> dict[str, str]:
    """Return the paths of the files that make up the model, by name."""
    with explaining(folder):
        found = children(folder)
    if not found:
        raise InputError(
            f"There is no model folder {folder} on {os.uname().nodename}."
            + (
                ""
                if "://" in folder
                else " On a cluster, every node needs it; or use an s3:// or gs:// folder."
            )
        )
    if not found.keys() & {_CONFIG, _ADAPTER}:
        raise InputError(f"{folder} has no config.json. Give a folder that `save_pretrained` wrote.")
    if not any(_matches(name, _WEIGHTS) for name in found):
        raise InputError(f"{folder} has no weights: no .safetensors file and no pytorch_model.bin")
    names = (name for name in sorted(found) if _matches(name, _DESCRIPTIONS + _WEIGHTS))
    return {name: found[name] for name in names if not _matches(name, _TRAINING_LOGS)}


def _identity(files: dict[str, str]) -> str:
    with ThreadPoolExecutor(8) as pool:
        return digest(list(files), list(pool.map(fingerprint, files.values())))
