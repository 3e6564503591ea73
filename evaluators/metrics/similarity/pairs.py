"""Reads a prediction and its references from a row."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from ....schemas.rows import Row, field_names, structured
from .measure import Texts

PREDICTION_FIELDS = (
    "prediction",
    "pred",
    "hypothesis",
    "candidate",
    "completion",
    "output",
    "预测",
    "预测答案",
)
_REFERENCE_FIELDS = (
    "references",
    "reference",
    "refs",
    "ref",
    "target",
    "answers",
    "answer",
    "label",
    "参考答案",
)
_NUMBERED_REFERENCE = re.compile(r"ref(?:erence)?_?\d+")


class Pair(NamedTuple):
    texts: Texts
    row: Row


@lru_cache(maxsize=256)  # the rows of a file seldom differ in their columns
def _columns(names: tuple[str, ...]) -> tuple[str | None, list[str]]:
    """Return the prediction's column and the references' columns, as the row spells them."""
    spellings = dict(zip(field_names(names), names, strict=True))
    prediction = next((spellings[name] for name in PREDICTION_FIELDS if name in spellings), None)
    references = [spellings[name] for name in _REFERENCE_FIELDS if name in spellings][:1]
    references += [spelling for name, spelling in spellings.items() if _NUMBERED_REFERENCE.fullmatch(name)]
    return prediction, references


def read_pair(row: Row) -> Pair:
    fields = row.value if isinstance(row.value, dict) else {}
    prediction_column, reference_columns = _columns(tuple(fields))
    texts: list[Any] = [fields[prediction_column] if prediction_column else None]
    for column in reference_columns:
        cell = fields[column]
        if type(cell) is str and column[-1] in "sS":  # a column with a plural name may hold a list as text
            cell = structured(cell)
        if isinstance(cell, (list, tuple)):
            texts += cell
        elif cell is not None:
            texts.append(cell)
    if texts[0] is None or len(texts) < 2:
        raise row.lacks("a `prediction`, and `references` or a `reference`")
    texts = [text if type(text) is str else _as_text(row, text) for text in texts]
    if len(texts) > 2:  # an empty cell is no reference, unless it is the only one
        texts[1:] = list(filter(None, texts[1:])) or [""]
    return Pair(texts, row)


def _as_text(row: Row, value: object) -> str:
    if not isinstance(value, (int, float, str)) or value != value:  # NaN is pandas' empty cell
        raise row.error(f"a prediction or a reference must be text, not {value!r:.60}")
    return str(value)
