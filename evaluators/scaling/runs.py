"""Reads a table of training runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...schemas.numbers import read_numbers
from ...schemas.rows import Row, field_name, places_by_name
from ..arrays import Array
from .laws import Sizes

MOST_RUNS = 20_000
_NAMES = {
    "loss": (
        *("loss", "val_loss", "eval_loss", "test_loss", "validation_loss", "final_loss", "bits_per_byte"),
        *("损失", "验证损失"),
    ),
    "params": ("params", "parameters", "n_params", "num_params", "model_size", "n", "参数量", "参数"),
    "tokens": ("tokens", "n_tokens", "num_tokens", "training_tokens", "d", "token数", "词元数", "数据量"),
    "examples": ("examples", "n_examples", "num_examples", "samples", "样本数", "样本量"),
    "unique": ("unique_tokens", "unique_examples", "unique"),
    "epochs": ("epochs", "轮数"),
    "flops": ("flops", "compute"),
}
HEADER_FIELDS = tuple(name for names in _NAMES.values() for name in names)


@dataclass(frozen=True)
class Runs:
    rows: list[Row]
    sizes: Sizes  # a missing `params` is 1
    loss: Array
    unit: str  # tokens or examples

    def take(self, places: Sequence[int] | Array) -> Runs:
        at = np.asarray(places, int)
        return Runs([self.rows[row] for row in at], self.sizes.take(at), self.loss[at], self.unit)


def column(row: Row, kind: str) -> str | None:
    return next(filter(row.names, _NAMES[kind]), None)


def read_runs(rows: list[Row], unit: str | None = None) -> Runs:
    """Given the `unit` of a fit, these are runs to predict, and need no loss."""
    if len(rows) > MOST_RUNS:
        raise rows[MOST_RUNS].error(f"a table may have {MOST_RUNS:,} runs")
    found = {kind: name for kind in _NAMES if (name := column(rows[0], kind))}
    if unit is not None:
        found.pop("loss", None)
    elif "loss" not in found:
        raise rows[0].lacks("a `loss`")
    unit = unit or ("examples" if "examples" in found and "tokens" not in found else "tokens")
    if unit not in found and not (unit == "tokens" and {"flops", "params"} <= found.keys()):
        raise rows[0].lacks("`tokens` or `examples`" if "loss" in found else f"`{unit}`, as the runs have")
    kinds = [
        "loss",
        "params",
        unit if unit in found else "flops",
        "unique" if "unique" in found else "epochs",
    ]
    wanted = {kind: found[kind] for kind in kinds if kind in found}
    numbers = read_numbers(rows, {name: kind not in ("loss", "epochs") for kind, name in wanted.items()})
    values = {kind: np.array(numbers[name]) for kind, name in wanted.items()}
    for kind, own in values.items():
        # A fine-tuning curve often starts with the base model, at no data.
        wrong = np.flatnonzero(own < 0 if kind in (unit, "epochs") and "loss" in values else own <= 0)
        if len(wrong):
            raise rows[wrong[0]].error(f"`{wanted[kind]}` is {own[wrong[0]]:g}, and must be above 0")
    ones = np.ones(len(rows))
    params = values.get("params", ones)
    data = values[unit] if unit in values else values["flops"] / 6 / params
    unique = values.get("unique", data)
    if "epochs" in values and unit == "tokens":  # `examples` counts each one once
        unique = data / np.maximum(values["epochs"], 1)
    return Runs(rows, Sizes(params, data, np.minimum(unique, data)), values.get("loss", ones), unit)


def group_names(rows: Sequence[Row], columns: Sequence[str]) -> dict[str, list[int]]:
    """Return the places of each group's rows. With no columns, all are in the group named ``."""
    cells = [[str(row.get(field_name(name), default="")).strip() for name in columns] for row in rows]
    for row, values in zip(rows, cells, strict=True):
        if not all(values):
            raise row.lacks(f"a value in the column `{columns[values.index('')]}`")
    return places_by_name(map(", ".join, cells))
