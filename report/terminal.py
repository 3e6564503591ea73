"""Results as text for a terminal."""

from math import log
from typing import Any
from unicodedata import category

from rich.cells import cell_len, set_cell_size

from ..schemas.numbers import short
from ..schemas.results import CodeResult, Diagnosis, Result


def printable(text: str) -> str:
    """Escape control characters, so that text from users and models cannot act on the terminal."""
    return "".join(
        char if char.isprintable() or char == "\t" or category(char) == "Zs" else repr(char)[1:-1]
        for char in text
    )


def result_lines(result: Result) -> list[str]:
    if not (result.metrics or result.groups):
        return result.notes
    lines = _metric_table(result)
    if "curve" in result.details:
        lines += ["", *_text_plot(result.details["curve"])]
    lines.append("")
    lines += _code_lines(result) if isinstance(result, CodeResult) else result.notes
    if result.folder:
        lines.append(f"Run folder: {result.folder}")
    return lines


def _metric_table(result: Result) -> list[str]:
    """Return aligned lines with each group's metrics, and then the overall ones."""
    groups = [(f"{name} ({scores.count})", scores) for name, scores in result.groups.items()]
    groups.append(("overall" if groups else "", result))
    rows = [("", "", "value", "95% interval")]
    for group, scores in groups:
        label = printable(group)
        for name, metric in scores.metrics.items():
            rows.append((label, name, f"{metric.value:.4f}", f"{metric.low:.4f} - {metric.high:.4f}"))
            label = ""  # only a group's first row names it

    label_width, name_width, value_width = (max(cell_len(row[column]) for row in rows) for column in range(3))
    if label_width:
        label_width += 2  # the gap before the next column
    return [
        f"{set_cell_size(label, label_width)}{name:{name_width}}  {value:>{value_width}}   {interval}"
        for label, name, value, interval in rows
    ]


def _code_lines(result: CodeResult) -> list[str]:
    kinds = ", ".join(f"{count} {kind}" for kind, count in result.verdicts.items())
    lines = [f"{result.count} problems, {sum(result.verdicts.values())} samples: {kinds}.", *result.notes]
    settings = result.settings
    if "model" in settings:
        model_kind = "chat" if settings["chat"] else "base"
        setup = f"{settings['engine']} in {settings['dtype']} as a {model_kind} model"
        lines.append(
            f"Sampled with {setup}, at temperature {settings['temperature']:g}; {result.sampled} are new."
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


def _text_plot(curve: dict[str, Any], width: int = 64, height: int = 12) -> list[str]:
    """Draw the runs as `o` and the fit as `.`, against the logarithm of the data."""
    sizes = [*curve["data"], *curve["run_data"]]
    losses = [*curve["value"], *curve["run_loss"]]
    marks = "." * len(curve["data"]) + "o" * len(curve["run_data"])
    left, right = min(sizes), max(sizes)
    bottom, top = min(losses), max(losses)

    grid = [[" "] * width for _ in range(height)]
    for size, loss, mark in zip(sizes, losses, marks, strict=True):
        row = round((height - 1) * (top - loss) / (top - bottom or 1))
        column = round((width - 1) * log(size / left) / log(right / left))
        grid[row][column] = mark

    labels = [""] * height
    labels[0] = f"{top:.3g}"
    labels[-1] = f"{bottom:.3g}"
    lines = [f"{label:>6} |{''.join(cells).rstrip()}" for label, cells in zip(labels, grid, strict=True)]
    lines.append(f"{'':7}+{'-' * width}")
    lines.append(f"{'':8}{short(left):8}{curve['unit']:^{width - 16}}{short(right):>8}")
    return lines
