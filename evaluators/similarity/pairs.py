"""Reads a prediction and its references from a row."""

import re
from typing import NamedTuple

from ...schemas.rows import Row, field_name, structured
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
_NUMBERED = re.compile(r"ref(?:erence)?_?\d+")


class Pair(NamedTuple):
    texts: Texts
    row: Row


def read_pair(row: Row) -> Pair:
    prediction, given = row.get(*PREDICTION_FIELDS), row.get(*_REFERENCE_FIELDS)
    if isinstance(given, str) and "references" in row:
        given = structured(given)
    references = [*given] if isinstance(given, (list, tuple)) else [given]
    if len(row.value) > 2 and isinstance(row.value, dict):  # reference_1, reference_2
        references += [value for name, value in row.value.items() if _NUMBERED.fullmatch(field_name(name))]
    references = [each for each in references if each is not None]
    if prediction is None or not references:
        raise row.lacks("a `prediction`, and `references` or a `reference`")
    own, *others = (each if type(each) is str else _text(row, each) for each in (prediction, *references))
    # An empty cell is no reference, unless it is the only one.
    return Pair((own, *([other for other in others if other] or [""])), row)


def _text(row: Row, value: object) -> str:
    if not isinstance(value, (int, float, str)) or value != value:
        raise row.error(f"a prediction or a reference must be text, not {value!r:.60}")
    return str(value)
