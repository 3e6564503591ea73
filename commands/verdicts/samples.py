"""The items that a page shows: few enough to stay quick, and with passes and failures of every problem."""

import json
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from ...evaluators.significance.series import KINDS
from ...storage.history import Job
from .runs import Run

_MOST_ITEMS, _MOST_CHARACTERS = 4000, 1500


def shown_items(run: Run, models: Collection[str]) -> dict[str, Any]:
    jobs = [job for model in models for job in run.models[model].values() if job["state"] == "done"]
    jobs = [job for job in jobs if job["command"] != "perplexity"]  # its table holds no text
    found, total = list[dict[str, str]](), 0
    for job in jobs:
        rows, count = _chosen(run, job, max(1, _MOST_ITEMS // len(jobs)))
        total += count
        for own in _items(KINDS[job["command"]], run.folder.read_rows(job["result"], rows), rows):
            cut = {
                key: text[:_MOST_CHARACTERS] + "…" * (len(text) > _MOST_CHARACTERS)
                for key, text in own.items()
            }
            found.append({"model": job["model"], "evaluation": job["evaluation"]} | cut)
    return {"items": found, "item_count": total}


def _chosen(run: Run, job: Job, most: int) -> tuple[list[int], int]:
    if KINDS[job["command"]] != "code":
        count = job["count"]
        return sorted(set(np.linspace(0, count - 1, min(count, most)).astype(int).tolist())), count
    table = run.folder.read_table(job["result"], ["task_id", "verdict"])
    problem, kind = (
        table[name].combine_chunks().dictionary_encode().indices.to_numpy() for name in table.column_names
    )
    rows = (
        np.arange(len(table)) if len(table) <= most else np.unique(problem * 16 + kind, return_index=True)[1]
    )
    return sorted(rows[np.linspace(0, len(rows) - 1, min(len(rows), most)).astype(int)].tolist()), len(table)


def _items(kind: str, rows: list[dict[str, Any]], places: list[int]) -> Iterator[dict[str, str]]:
    for at, row in zip(places, rows, strict=True):
        if kind == "code":
            output = row["completion"] + (f"\n# {row['reason']}" if row["reason"] else "")
            own = f"{row['task_id']} #{row['sample']}", row["prompt"], output, row["verdict"]
        elif kind == "similarity":
            scores = ", ".join(
                f"{name} {value:.2f}" for name, value in row.items() if isinstance(value, float)
            )
            own = f"{at + 1}: {scores}", "\n".join(row["references"]), row["prediction"], "scored"
        else:
            fields = json.loads(row["fields"])
            output = fields.get("reply", row["prediction"])
            if output is None:  # a cloze's answer is scored, and nothing is written
                output = f"log p({fields['target']!r}) = {row['loglikelihoods'][0]:.2f}"
            name = f"{row['category'] or ''} {at + 1}".strip()
            own = name, row["prompt"], str(output), "passed" if row["correct"] else "wrong answer"
        yield dict(zip(("name", "prompt", "output", "verdict"), own, strict=True))
