"""The names, shapes and dtypes in a checkpoint's weight files, read without loading the weights."""

import pickle
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from ....storage.checkpoints import weight_files

DTYPES = ("float32", "bfloat16", "float16")


def tensors(folder: str) -> dict[str, torch.Tensor]:
    """Return each weight by name, with its shape and dtype and without its values."""
    from transformers.modeling_utils import load_state_dict

    with naming_damaged_file(folder):
        return {
            name: tensor
            for file in weight_files(Path(folder))
            for name, tensor in load_state_dict(str(file), map_location="meta").items()
        }


@contextmanager
def naming_damaged_file(folder: str) -> Iterator[None]:
    """If the block fails and a weight file is damaged, name that file. No library's error does."""
    try:
        yield
    except Exception:
        file = next((file for file in weight_files(Path(folder)) if not _is_intact(file)), None)
        if file:
            raise ValueError(
                f"{file} is cut short or holds no weights. Copy it again; in a git clone, run `git lfs pull`."
            ) from None
        raise


def _is_intact(file: Path) -> bool:
    if file.suffix == ".safetensors":
        try:
            with safe_open(file, "pt"):
                return True
        except SafetensorError:
            return False
    with file.open("rb") as stream:
        return stream.read(1) == pickle.PROTO or zipfile.is_zipfile(file)  # before torch 1.6, a bare pickle


def size(folder: str) -> int:
    return sum(file.stat().st_size for file in weight_files(Path(folder)))


def declared_dtype(config: Any) -> str | None:
    """Return the dtype that the config names. It looks in the same places as vLLM, in the same order."""
    towers = [getattr(config, name, None) for name in ("vision_config", "encoder_config")]
    for part in (config, config.get_text_config(), *towers):
        if dtype := getattr(part, "dtype", None):
            return _dtype_name(dtype)
    return None


def stored_dtype(folder: str) -> str:
    """Return the dtype that holds most of the weights that are not quantized."""
    sizes = Counter[str]()
    for tensor in tensors(folder).values():
        sizes[_dtype_name(tensor.dtype)] += tensor.nbytes
    return max(DTYPES, key=lambda dtype: sizes[dtype])


def is_quantized(config: Any) -> bool:
    parts = (config, config.get_text_config())
    return any(
        getattr(part, key, None) for part in parts for key in ("quantization_config", "compression_config")
    )


def _dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")
