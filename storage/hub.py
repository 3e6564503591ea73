"""Downloads a model's files from the Hugging Face hub, or finds them in its cache."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..schemas.errors import InputError, RunError, first_line

# Some mirrors advise an HF_HUB_ETAG_TIMEOUT of decades, and httpcore2 cannot connect with one above 24 days.
_LONGEST_TIMEOUT_SECONDS = 86_400


def first_file(name: str, revision: str | None, files: Sequence[str]) -> Path:
    """Return the first of these files that the model has. Its folder is named for the commit."""
    errors = []
    for file in files:
        try:
            return Path(_client().hf_hub_download(name, file, revision=revision))
        except Exception as error:  # the hub's client raises its HTTP library's errors too
            errors.append(error)
    model = f"{name} at {revision}" if revision else name
    raise InputError(
        f"Cannot find the model {model}: there is no such folder, and "
        f"{_cause(errors[0])}. Check the spelling; for a private or gated model, run `hf auth login`."
    )


def download(name: str, commit: str, patterns: list[str]) -> str:
    """Return a folder with the model's files that match. If the hub fails, the cache may have them."""
    for offline in (False, True):
        try:
            folder: str = _client().snapshot_download(
                name,
                revision=commit,
                allow_patterns=patterns,
                ignore_patterns=["[!1]*/*", "consolidated*"],  # of its subfolders, only 1_Pooling
                local_files_only=offline,
            )
            return folder
        except Exception as error:
            if not offline:
                cause = first_line(error)
    raise RunError(f"Cannot download {name} to {os.uname().nodename}: {cause}")


def _client() -> Any:
    import huggingface_hub
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_TIMEOUT_SECONDS)
    return huggingface_hub


def _cause(error: Exception) -> str:
    from huggingface_hub.errors import LocalEntryNotFoundError

    response = getattr(error.__cause__ or error, "response", None)
    if status := getattr(response, "status_code", None):
        return f"the hub answers {status}"
    if isinstance(error, LocalEntryNotFoundError):
        return "it is not in the cache, and no hub has it in reach"
    return f"the hub's client says {type(error).__name__}: {first_line(error).rstrip('.')}"
