"""Finds a model or an adapter, identifies it by content, and fetches its files to a node."""

import json
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ..schemas.errors import InputError
from ..schemas.generation import Checkpoint
from ..schemas.keys import digest
from . import hub, mirror
from .fingerprints import fingerprint
from .listing import children
from .streams import explaining, open_bytes

_POOLING = "1_Pooling"  # a sentence-transformers model's folder that says how to embed
_DESCRIPTIONS = ["*.json", "*.jinja", "*.model", "*.tiktoken", "merges.txt", "vocab.txt"]
_CODE = ["*.py", "*.txt"]  # a tokenizer's own code reads its vocabulary from a file of any name
_WEIGHTS = ["*.safetensors", "pytorch_model*.bin", "adapter_model.bin"]  # by preference
_TRAINING_LOGS = ("trainer_state.json", "*_results.json")
_CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
_HASHING_THREADS = 8


def find(model: str, base: str | None = None, *, trust_remote_code: bool = False) -> Checkpoint:
    """Return the model with its identity. An adapter's `base` is by default the one that it names."""
    if "://" in model:
        checkpoint, adapter_config = _find_in_folder(model, trust_remote_code)
    elif _is_local_path(model):
        checkpoint, adapter_config = _find_in_folder(
            str(Path(model).expanduser().resolve()), trust_remote_code
        )
    else:
        checkpoint, adapter_config = _find_on_hub(model, trust_remote_code)
    if checkpoint.trust_remote_code:  # custom code may give other scores than transformers' code would
        checkpoint = replace(checkpoint, identity=f"{checkpoint.identity}+code")
    if adapter_config is None:
        if base is not None:
            raise InputError(f"{model} has no {ADAPTER_CONFIG}, so it is no adapter")
        return checkpoint

    with explaining(adapter_config), open_bytes(adapter_config) as stream:
        config = json.loads(stream.read())
        rank, targets = _rank_and_targets(config)
    if config.get("peft_type") != "LORA":
        raise InputError(f"{model} is a {config.get('peft_type')} adapter, and only LoRA ones can be run")
    base = base or _named_base(config)
    if not base or base == model:
        raise InputError(
            f"The adapter {model} does not name its base. Give the base, and this "
            "under `adapters`, in a plan."
        )
    base_checkpoint = find(base, trust_remote_code=trust_remote_code)
    identity = f"{checkpoint.identity}+{base_checkpoint.identity}"
    return replace(checkpoint, identity=identity, base=base_checkpoint, rank=rank, targets=targets)


def _is_local_path(model: str) -> bool:
    """A name on the hub has one slash at most."""
    name = model.partition("@")[0]
    return Path(model).expanduser().exists() or model.startswith(("/", ".", "~")) or name.count("/") > 1


def _rank_and_targets(adapter_config: dict[str, Any]) -> tuple[int, frozenset[str]]:
    """Return an adapter's largest rank, and the short names of the modules that it lists."""
    module_ranks = adapter_config.get("rank_pattern") or {}
    rank = max([adapter_config.get("r", 0), *module_ranks.values()])
    modules = adapter_config.get("target_modules")
    if not isinstance(modules, list):  # such as a regular expression
        return rank, frozenset()
    return rank, frozenset(name.rpartition(".")[2] for name in modules)


def fetch(checkpoint: Checkpoint, *, weights: bool) -> str:
    """Return a folder on this node with the config and the tokenizer, and with the weights if asked."""
    identity = checkpoint.identity.partition("+")[0]
    if checkpoint.local or "://" in checkpoint.source:
        return _fetch_folder(checkpoint, identity, weights)
    descriptions = _description_patterns(checkpoint.trust_remote_code)
    for pattern in _WEIGHTS:
        patterns = [*descriptions, pattern] if weights else descriptions
        folder = hub.download(checkpoint.source, identity, patterns)
        if not weights or any(Path(folder).glob(pattern)):
            return folder
    raise InputError(f"{checkpoint.source} has no weights in safetensors or PyTorch format")


def weight_files(folder: Path) -> list[Path]:
    """Return one copy of the weights. Mistral's folders hold a second, in a format of their own."""
    for pattern in _WEIGHTS:
        if files := sorted(folder.glob(pattern)):
            return [file for file in files if not file.name.startswith("consolidated")] or files
    return []


def description_files(folder: Path) -> list[Path]:
    """Return the config, the tokenizer and any code."""
    patterns = _description_patterns(with_code=True)
    return [file for file in folder.iterdir() if file.is_file() and _matches(file.name, patterns)]


def _description_patterns(with_code: bool) -> list[str]:
    return _DESCRIPTIONS + _CODE if with_code else _DESCRIPTIONS


def _find_in_folder(source: str, trust_remote_code: bool) -> tuple[Checkpoint, str | None]:
    """Return the model, and the path of its adapter config if it is an adapter."""
    files = _model_files(source, with_code=False)
    runs_code = trust_remote_code and _needs_custom_code(files.values())
    if runs_code:
        files = _model_files(source, with_code=True)
    checkpoint = Checkpoint(source, _identity(files), "://" not in source, trust_remote_code=runs_code)
    return checkpoint, files.get(ADAPTER_CONFIG)


def _find_on_hub(model: str, trust_remote_code: bool) -> tuple[Checkpoint, str | None]:
    name, _, revision = model.partition("@")
    config = hub.first_file(name, revision or None, (_CONFIG, ADAPTER_CONFIG))
    commit = config.parent.name
    runs_code = False
    if trust_remote_code:
        config_folder = hub.download(name, commit, ["*config.json"])
        runs_code = _needs_custom_code(children(config_folder).values())
    checkpoint = Checkpoint(name, commit, False, trust_remote_code=runs_code)
    return checkpoint, str(config) if config.name == ADAPTER_CONFIG else None


def _needs_custom_code(paths: Iterable[str]) -> bool:
    """Whether the model's or the tokenizer's config names classes that come with the model."""
    for path in paths:
        if path.partition("?")[0].endswith("config.json"):
            with explaining(path), open_bytes(path) as stream:
                if b'"auto_map"' in stream.read():
                    return True
    return False


def _named_base(adapter_config: dict[str, Any]) -> str | None:
    name: str | None = adapter_config.get("base_model_name_or_path")
    revision = adapter_config.get("revision")
    is_on_hub = bool(name) and not os.path.exists(str(name)) and "://" not in str(name)
    return f"{name}@{revision}" if revision and is_on_hub else name


def _fetch_folder(checkpoint: Checkpoint, identity: str, weights: bool) -> str:
    source = checkpoint.source
    files = _model_files(source, checkpoint.trust_remote_code)
    if _identity(files) != identity:
        raise InputError(
            f"{source} on {os.uname().nodename} differs from what it held when the run began. "
            f"Wait until the checkpoint is written, and give every node the same copy."
        )
    wanted = {name: path for name, path in files.items() if weights or not _matches(name, _WEIGHTS)}
    return mirror.fetch(identity, wanted) if "://" in source else source


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _model_files(folder: str, with_code: bool) -> dict[str, str]:
    """Return the paths of the files that make up the model, by name."""
    with explaining(folder):
        entries = children(folder)
    if not entries:
        message = f"There is no model folder {folder} on {os.uname().nodename}."
        if "://" not in folder:
            message += " On a cluster, every node needs it; or use an s3:// or gs:// folder."
        raise InputError(message)
    if not entries.keys() & {_CONFIG, ADAPTER_CONFIG}:
        raise InputError(f"{folder} has no config.json. Give a folder that `save_pretrained` wrote.")
    if not any(_matches(name, _WEIGHTS) for name in entries):
        raise InputError(f"{folder} has no weights: no .safetensors file and no pytorch_model.bin")
    if _POOLING in entries:
        with explaining(folder):
            entries |= {f"{_POOLING}/{name}": path for name, path in children(entries[_POOLING]).items()}
    names = (name for name in sorted(entries) if _matches(name, _description_patterns(with_code) + _WEIGHTS))
    return {name: entries[name] for name in names if not _matches(name, _TRAINING_LOGS)}


def _identity(files: dict[str, str]) -> str:
    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        return digest(list(files), list(pool.map(fingerprint, files.values())))
