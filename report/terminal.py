"""Results as text for a terminal."""

from math import log
from typing import Any
from unicodedata import category

from rich.cells import cell_len, set_cell_size

from ..schemas.numbers import short
from ..schemas.results import CodeResult, Diagnosis, Result, Scores


def printable(text: str) -> str:
    """Text from users and models must not act on the terminal."""
    return "".join(
        char if char.isprintable() or char == "\t" or category(char) == "Zs" else repr(char)[1:-1]
        for char in text
    )


def result_lines(result: Result) -> list[str]:
    if not (result.metrics or result.groups):
        return result.notes
    parts: dict[str, Scores] = {f"{name} ({scores.count})": scores for name, scores in result.groups.items()}
    rows = [("", "", "value", "95% interval")]
    for group, scores in [*parts.items(), ("overall" if parts else "", result)]:
        for at, (name, m) in enumerate(scores.metrics.items()):
            rows.append(
                ("" if at else printable(group), name, f"{m.value:.4f}", f"{m.low:.4f} - {m.high:.4f}")
            )
    first, second, third = (max(cell_len(row[at]) for row in rows) for at in range(3))
    lines = [
        f"{set_cell_size(group, first and first + 2)}{name:{second}}  {value:>{third}}   {interval}"
        for group, name, value, interval in rows
    ]
    lines += ["", *_sketch(result.details["curve"])] if "curve" in result.details else []
    lines += ["", *(_code_lines(result) if isinstance(result, CodeResult) else result.notes)]
    return [*lines, f"Run folder: {result.folder}"] if result.folder else lines


def _code_lines(result: CodeResult) -> list[str]:
    kinds = ", ".join(f"{count} {kind}" for kind, count in result.verdicts.items())
    lines = [f"{result.count} problems, {sum(result.verdicts.values())} samples: {kinds}.", *result.notes]
    settings = result.settings
    if "model" in settings:
        how = (
            f"{settings['engine']} in {settings['dtype']} as a {'chat' if settings['chat'] else 'base'} model"
        )
        lines.append(
            f"Sampled with {how}, at temperature {settings['temperature']:g}; {result.sampled} are new."
        )
    elif settings["samples"] is None:
        lines += [f"{task_id}: {outcome}" for task_id, outcome in result.failures()]
    return [*lines, f"Isolation: {', '.join(settings['isolation'])}."]


def diagnosis_lines(diagnosis: Diagnosis) -> list[str]:
    rows = [(layer, "holds") for layer in diagnosis.isolation]
    rows += [(layer, f"not offered here ({cause})") for layer, cause in diagnosis.unavailable.items()]
    rows += [("sandbox", diagnosis.problem or "ready"), ("GPUs", "; ".join(diagnosis.gpus) or "none")]
    if diagnosis.gpu_problem:
        rows.append(("GPU problem", diagnosis.gpu_problem))
    return [f"{name:14}{value}" for name, value in (*rows, *diagnosis.versions.items())]


def _sketch(curve: dict[str, Any], width: int = 64, height: int = 12) -> list[str]:
    """Draw the runs as `o` and the fit as `.`, against the logarithm of the data."""
    marks: list[Any] = [(*at, ".") for at in zip(curve["data"], curve["value"], strict=True)]
    marks += [(*at, "o") for at in zip(curve["run_data"], curve["run_loss"], strict=True)]
    first, last, low, high = (end(mark[at] for mark in marks) for at in (0, 1) for end in (min, max))
    grid = [[" "] * width for _ in range(height)]
    for data, loss, mark in marks:
        row = round((height - 1) * (high - loss) / (high - low or 1))
        grid[row][round((width - 1) * log(data / first) / log(last / first))] = mark
    labels = [f"{high:.3g}", *[""] * (height - 2), f"{low:.3g}"]
    lines = [f"{label:>6} |{''.join(row).rstrip()}" for label, row in zip(labels, grid, strict=True)]
    return [
        *lines,
        f"{'':7}+{'-' * width}",
        f"{'':8}{short(first):8}{curve['unit']:^{width - 16}}{short(last):>8}",
    ]
