"""Where a run folder is, and which files in it are its own."""

import re
from pathlib import Path, PurePath

USUAL_PARENT = "stagewise-runs"
# What is lost from these is computed again when a command needs it.
SAVED_WORK = ("samples", "verdicts", "answers", "scores", "trials", "setups", "isolation", "jobs")
_RECORDS = ("results", "sweeps")


def folder_name(subject: str | Path) -> str:
    name = Path(str(subject).partition("?")[0]).name
    return f"{USUAL_PARENT}/" + re.sub(r"(\.jsonl?|\.gz|\.parquet|\.ya?ml)+$|[*\[\]]", "", name)


def is_own_file(inside: PurePath) -> bool:
    """Whether a run folder uses this path, which is relative to it."""
    first, *rest = inside.parts
    if first in (*SAVED_WORK, *_RECORDS):
        return not rest or inside.suffix in (".json", ".parquet", ".paused")
    return first == "run.json"
