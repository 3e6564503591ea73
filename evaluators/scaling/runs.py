"""Reads a table of training runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...schemas.numbers import read_numbers
from ...schemas.rows import Row, field_name, indexes_by_name
from ..arrays import Array
from .laws import FLOPS_PER_PARAM_AND_TOKEN, Sizes

MAX_RUNS = 20_000
# For each quantity, the names that its column may have.
_COLUMN_NAMES = {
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
HEADER_FIELDS = tuple(name for names in _COLUMN_NAMES.values() for name in names)


@dataclass(frozen=True)
class Runs:
    rows: list[Row]
    sizes: Sizes  # a missing `params` is 1
    loss: Array
    unit: str  # tokens or examples

    def take(self, indices: Sequence[int] | Array) -> Runs:
        indices = np.asarray(indices, int)
        rows = [self.rows[index] for index in indices]
        return Runs(rows, self.sizes.take(indices), self.loss[indices], self.unit)


def find_column(row: Row, quantity: str) -> str | None:
    return next(filter(row.names, _COLUMN_NAMES[quantity]), None)


def read_runs(rows: list[Row], unit: str | None = None) -> Runs:
    """Given the `unit` of a fit, these are runs to predict, and need no loss."""
    if len(rows) > MAX_RUNS:
        raise rows[MAX_RUNS].error(f"a table may have {MAX_RUNS:,} runs")
    columns, unit = _choose_columns(rows[0], unit)
    is_count = {name: quantity not in ("loss", "epochs") for quantity, name in columns.items()}
    numbers = read_numbers(rows, is_count)
    values = {quantity: np.array(numbers[name]) for quantity, name in columns.items()}
    for quantity, column in values.items():
        # A fine-tuning curve often starts with the base model, at no data.
        may_be_zero = quantity in (unit, "epochs") and "loss" in values
        invalid = np.flatnonzero(column < 0 if may_be_zero else column <= 0)
        if len(invalid):
            first = invalid[0]
            raise rows[first].error(f"`{columns[quantity]}` is {column[first]:g}, and must be above 0")

    ones = np.ones(len(rows))
    params = values.get("params", ones)
    data = values[unit] if unit in values else values["flops"] / FLOPS_PER_PARAM_AND_TOKEN / params
    unique = values.get("unique", data)
    if "epochs" in values and unit == "tokens":  # `examples` counts each one once
        unique = data / np.maximum(values["epochs"], 1)
    return Runs(rows, Sizes(params, data, np.minimum(unique, data)), values.get("loss", ones), unit)


def group_rows(rows: Sequence[Row], columns: Sequence[str]) -> dict[str, list[int]]:
    """Return the indices of each group's rows. With no columns, all are in the group named ""."""
    names = []
    for row in rows:
        values = [str(row.get(field_name(column), default="")).strip() for column in columns]
        if "" in values:
            raise row.lacks(f"a value in the column `{columns[values.index('')]}`")
        names.append(", ".join(values))
    return indexes_by_name(names)


def _choose_columns(row: Row, unit: str | None) -> tuple[dict[str, str], str]:
    """Return the column to read for each quantity, and the unit of the data."""
    present = {quantity: name for quantity in _COLUMN_NAMES if (name := find_column(row, quantity))}
    if unit is None:
        if "loss" not in present:
            raise row.lacks("a `loss`")
        unit = "examples" if "examples" in present and "tokens" not in present else "tokens"
        expected = "`tokens` or `examples`"
    else:
        present.pop("loss", None)
        expected = f"`{unit}`, as the runs have"
    can_derive_tokens = unit == "tokens" and "flops" in present and "params" in present
    if unit not in present and not can_derive_tokens:
        raise row.lacks(expected)
    data_quantity = unit if unit in present else "flops"
    repeats_quantity = "unique" if "unique" in present else "epochs"
    quantities = ("loss", "params", data_quantity, repeats_quantity)
    return {quantity: present[quantity] for quantity in quantities if quantity in present}, unit
