"""HumanEval, from the human-eval package, and evalplus's HumanEval+."""

from importlib.util import find_spec
from pathlib import Path

from ...schemas.errors import RunError
from ...storage.downloads import download, has_checksum
from ...storage.reader import read_rows
from .entry import Entry, Splits

_SHA256 = "1d49078ba3e2b196b9344535bef34a43021f038fad9561d6ee7c53450609a6a2"
_RELEASES = "https://github.com/evalplus/humanevalplus_release/releases/download"
_PLUS_URL = f"{_RELEASES}/v0.1.10/HumanEvalPlus.jsonl.gz"
_PLUS_SHA256 = "42526ec0e7d5f3ee0b06d6ced98f8c8bae3d76519151bfb3d36f79010645bd7f"


def _read_original() -> Splits:
    package = find_spec("human_eval")
    folders = package.submodule_search_locations if package else None
    for folder in folders or ():
        path = Path(folder, "data", "HumanEval.jsonl.gz")
        if has_checksum(path, _SHA256):
            return Splits(list(read_rows(str(path))))
    raise RunError(
        "The human-eval package, which holds HumanEval, is missing or its data file has the wrong SHA-256. "
        "Run: pip install --force-reinstall human-eval==1.0.3"
    )


def _read_plus() -> Splits:
    return Splits(list(read_rows(str(download(_PLUS_URL, _PLUS_SHA256)))))


ORIGINAL = Entry("code", _read_original)
PLUS = Entry("code", _read_plus)
