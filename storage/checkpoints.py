"""Finds a model or an adapter, knows it by content, and brings its files to a node."""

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
_CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"


def find(model: str, base: str | None = None, *, trust_remote_code: bool = False) -> Checkpoint:
    """Return the model with its identity. An adapter's `base` is by default the one that it names."""
    folder = Path(model).expanduser()
    is_folder = folder.exists() or model.startswith(("/", ".", "~")) or model.partition("@")[0].count("/") > 1
    if "://" in model or is_folder:
        found, config = _in_folder(model if "://" in model else str(folder.resolve()), trust_remote_code)
    else:
        found, config = _on_hub(model, trust_remote_code)
    if found.trust_remote_code:  # its own code may give other scores than transformers' code for its kind
        found = replace(found, identity=f"{found.identity}+code")
    if config is None:
        if base is not None:
            raise InputError(f"{model} has no {ADAPTER_CONFIG}, so it is no adapter")
        return found
    with explaining(config), open_bytes(config) as stream:
        facts = json.loads(stream.read())
        rank = max([facts.get("r", 0), *(facts.get("rank_pattern") or {}).values()])
        named = facts.get("target_modules")
        targets = frozenset(name.rpartition(".")[2] for name in (named if isinstance(named, list) else ()))
    if facts.get("peft_type") != "LORA":
        raise InputError(f"{model} is a {facts.get('peft_type')} adapter, and only LoRA ones can be run")
    if not (base := base or _named_base(facts)) or base == model:
        raise InputError(
            f"The adapter {model} does not name its base. Give the base, and this "
            "under `adapters`, in a plan."
        )
    found_base = find(base, trust_remote_code=trust_remote_code)
    return replace(
        found, identity=f"{found.identity}+{found_base.identity}", base=found_base, rank=rank, targets=targets
    )


def fetch(checkpoint: Checkpoint, *, weights: bool) -> str:
    """Return a folder on this node with the config and the tokenizer, and with the weights if asked."""
    identity = checkpoint.identity.partition("+")[0]
    if checkpoint.local or "://" in checkpoint.source:
        return _folder(checkpoint, identity, weights)
    descriptions = _descriptions(checkpoint.trust_remote_code)
    for pattern in _WEIGHTS:
        folder = hub.download(
            checkpoint.source, identity, [*descriptions, pattern] if weights else descriptions
        )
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
    return [file for file in folder.iterdir() if file.is_file() and _matches(file.name, _descriptions(True))]


def _descriptions(with_code: bool) -> list[str]:
    return _DESCRIPTIONS + _CODE if with_code else _DESCRIPTIONS


def _in_folder(source: str, trust_remote_code: bool) -> tuple[Checkpoint, str | None]:
    """Also return the path of the adapter's config, if it is an adapter."""
    files = _files(source, with_code=False)
    runs_code = trust_remote_code and _names_code(files.values())
    if runs_code:
        files = _files(source, with_code=True)
    found = Checkpoint(source, _identity(files), "://" not in source, trust_remote_code=runs_code)
    return found, files.get(ADAPTER_CONFIG)


def _on_hub(model: str, trust_remote_code: bool) -> tuple[Checkpoint, str | None]:
    name, _, revision = model.partition("@")
    config = hub.first_file(name, revision or None, (_CONFIG, ADAPTER_CONFIG))
    commit = config.parent.name
    runs_code = trust_remote_code and _names_code(
        children(hub.download(name, commit, ["*config.json"])).values()
    )
    found = Checkpoint(name, commit, False, trust_remote_code=runs_code)
    return found, str(config) if config.name == ADAPTER_CONFIG else None


def _names_code(paths: Iterable[str]) -> bool:
    """Whether the model's or the tokenizer's config names classes of its own."""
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


def _folder(checkpoint: Checkpoint, identity: str, weights: bool) -> str:
    source = checkpoint.source
    files = _files(source, checkpoint.trust_remote_code)
    if _identity(files) != identity:
        raise InputError(
            f"{source} on {os.uname().nodename} differs from what it held when the run began. "
            f"Wait until the checkpoint is written, and give every node the same copy."
        )
    wanted = {name: path for name, path in files.items() if weights or not _matches(name, _WEIGHTS)}
    return mirror.fetch(identity, wanted) if "://" in source else source


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _files(folder: str, with_code: bool) -> dict[str, str]:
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
    if not found.keys() & {_CONFIG, ADAPTER_CONFIG}:
        raise InputError(f"{folder} has no config.json. Give a folder that `save_pretrained` wrote.")
    if not any(_matches(name, _WEIGHTS) for name in found):
        raise InputError(f"{folder} has no weights: no .safetensors file and no pytorch_model.bin")
    if _POOLING in found:
        with explaining(folder):
            found |= {f"{_POOLING}/{name}": path for name, path in children(found[_POOLING]).items()}
    names = (name for name in sorted(found) if _matches(name, _descriptions(with_code) + _WEIGHTS))
    return {name: found[name] for name in names if not _matches(name, _TRAINING_LOGS)}


def _identity(files: dict[str, str]) -> str:
    with ThreadPoolExecutor(8) as pool:
        return digest(list(files), list(pool.map(fingerprint, files.values())))
