"""The items that a page shows: few enough to stay quick, and with passes and failures of every problem."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple, get_args

import numpy as np

from ...evaluators.significance.series import KINDS
from ...schemas.grading import Kind
from .history import Job
from .runs import Run

_MOST_ITEMS = 4000
_MOST_CHARACTERS = 1500


class _Shown(NamedTuple):
    name: str
    prompt: str
    output: str
    verdict: str


def shown_items(run: Run, models: Collection[str]) -> dict[str, Any]:
    jobs = [job for model in models for job in run.models[model].values() if job["state"] == "done"]
    jobs = [job for job in jobs if job["command"] != "perplexity"]  # its table holds no text
    items = []
    total = 0
    for job in jobs:
        indexes, row_count = _choose_rows(run, job, max(1, _MOST_ITEMS // len(jobs)))
        total += row_count
        show = {"code": _show_sample, "similarity": _show_pair}.get(KINDS[job["command"]], _show_answer)
        for index, row in zip(indexes, run.folder.read_rows(job["result"], indexes), strict=True):
            texts = {name: _shortened(text) for name, text in show(row, index)._asdict().items()}
            items.append({"model": job["model"], "evaluation": job["evaluation"]} | texts)
    return {"items": items, "item_count": total}


def _choose_rows(run: Run, job: Job, most: int) -> tuple[list[int], int]:
    """Return the indexes of evenly spread rows, and how many rows there are."""
    is_code = KINDS[job["command"]] == "code"
    if KINDS[job["command"]] == "similarity":
        row_count = job["count"]
    else:
        table = run.folder.read_table(job["result"], ["task_id", "verdict"] if is_code else ["score"])
        row_count = len(table)
    candidates = np.arange(row_count)
    if is_code and row_count > most:  # one sample for each problem and kind of verdict
        problem, kind = (column.combine_chunks().dictionary_encode().indices.to_numpy() for column in table)
        _, candidates = np.unique(problem * len(get_args(Kind)) + kind, return_index=True)
    spread = np.linspace(0, len(candidates) - 1, min(len(candidates), most)).astype(int)
    return sorted(set(candidates[spread].tolist())), row_count


def _show_sample(row: dict[str, Any], index: int) -> _Shown:
    reason = f"\n# {row['reason']}" if row["reason"] else ""
    return _Shown(
        f"{row['task_id']} #{row['sample']}", row["prompt"], row["completion"] + reason, row["verdict"]
    )


def _show_pair(row: dict[str, Any], index: int) -> _Shown:
    scores = ", ".join(f"{name} {value:.2f}" for name, value in row.items() if isinstance(value, float))
    return _Shown(f"{index + 1}: {scores}", "\n".join(row["references"]), row["prediction"], "scored")


def _show_answer(row: dict[str, Any], index: int) -> _Shown:
    """A table of version 0.1.0 has the reply only among its fields, and no `item` or `reason`."""
    fields = json.loads(row["fields"])
    output = row["prediction"] if row["loglikelihoods"] else fields["reply"]
    if output is None:  # a cloze's answer is scored, and nothing is written
        output = f"log p({fields['target']!r}) = {row['loglikelihoods'][0]:.2f}"
    if row.get("reason"):
        output += f"\n# {row['reason']}"
    name = f"{row['category'] or ''} {row.get('item', index + 1)}".strip()
    if row["correct"] is None:
        return _Shown(f"{name}: {row['metric']} {row['score']:.3g}", row["prompt"], output, "scored")
    return _Shown(name, row["prompt"], output, "passed" if row["correct"] else "wrong answer")


def _shortened(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
