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
_NUMBERED = re.compile(r"ref(?:erence)?_?\d+")


class Pair(NamedTuple):
    texts: Texts
    row: Row


@lru_cache(maxsize=256)
def _columns(names: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the row's own names for its prediction and for its references. Rows seldom differ in these."""
    spelled = dict(zip(field_names(names), names, strict=True))
    own, other = (
        [spelled[n] for n in known if n in spelled][:1] for known in (PREDICTION_FIELDS, _REFERENCE_FIELDS)
    )
    return own, other + [name for plain, name in spelled.items() if _NUMBERED.fullmatch(plain)]


def read_pair(row: Row) -> Pair:
    fields = row.value if isinstance(row.value, dict) else {}
    own, columns = _columns(tuple(fields))
    texts: list[Any] = [fields[own[0]] if own else None]
    for name in columns:
        given = fields[name]
        given = structured(given) if type(given) is str and name[-1] in "sS" else given
        texts += given if isinstance(given, (list, tuple)) else () if given is None else (given,)
    if texts[0] is None or len(texts) < 2:
        raise row.lacks("a `prediction`, and `references` or a `reference`")
    texts = [each if type(each) is str else _text(row, each) for each in texts]
    if len(texts) > 2:  # an empty cell is no reference, unless it is the only one
        texts[1:] = list(filter(None, texts[1:])) or [""]
    return Pair(texts, row)


def _text(row: Row, value: object) -> str:
    if not isinstance(value, (int, float, str)) or value != value:
        raise row.error(f"a prediction or a reference must be text, not {value!r:.60}")
    return str(value)
