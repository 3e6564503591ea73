"""Finds the model that a study trains: `tiny`, a config.json or a checkpoint."""

import json
from pathlib import Path

from ...schemas.errors import InputError
from ...schemas.training import InitialModel
from ...storage import checkpoints

_TINY_CONFIG = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 64,
    "initializer_range": 0.06,
}
_TOKENIZER_FILES = ("tokenizer*", "special_tokens_map.json", "vocab.*", "merges.txt", "chat_template.jinja")


def find_initial_model(
    location: object, trust_remote_code: bool, from_scratch: bool = False, lora: int | None = None
) -> InitialModel:
    name = str(location)
    path = Path(name).expanduser()
    config = path if path.is_file() else path / "config.json"
    if name == "tiny" and not path.exists():
        model = InitialModel(name, files={"config.json": json.dumps(_TINY_CONFIG).encode()})
    elif path.is_file() or (config.exists() and not checkpoints.weight_files(path)):
        if config.suffix != ".json":
            raise InputError(
                f"{name} is not a model's config.json. The model comes first, and then the corpus."
            )
        model = InitialModel(name, files=_config_files(config, trust_remote_code))
    else:
        checkpoint = checkpoints.find(name, trust_remote_code=trust_remote_code)
        model = InitialModel(name, checkpoint, has_random_weights=from_scratch)
    if model.checkpoint and model.checkpoint.base:
        raise InputError(f"{name} is an adapter. Merge it into its base to train it further.")
    if lora and model.has_random_weights:
        raise InputError(f"--lora needs a checkpoint's weights, and {name} would start from random ones")
    return model


def _config_files(config: Path, trust_remote_code: bool) -> dict[str, bytes]:
    """Read a config, with the tokenizer and any trusted code that lie beside it."""
    content = config.read_bytes()
    patterns = list(_TOKENIZER_FILES)
    if trust_remote_code and b'"auto_map"' in content:
        patterns.append("*.py")
    paths = [path for pattern in patterns for path in config.parent.glob(pattern) if path.is_file()]
    return {path.name: path.read_bytes() for path in paths} | {"config.json": content}
