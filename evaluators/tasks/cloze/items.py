"""Reads cloze items: finds each text's blank, and what may fill it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ....schemas.keys import text_key
from ....schemas.requests import Question
from ....schemas.rows import Row
from ...scripts import UNSPACED
from ..questions.choices import listed_texts, read_choices, right_choices

TEXT_FIELDS = ("text", "sentence", "question", "context", "passage", "句子", "文本", "题目", "问题")
_ANSWER_FIELDS = ("answer", "answers", "target", "label", "word", "答案")
# By preference, since code and formulas are full of the later ones.
_BLANKS = (
    r"(?i)\[(?:mask|blank)\]|<(?:mask|blank)>|[（(]\s*[_＿]+\s*[）)]|[_＿]{3,}|＿+",
    r"（\s*）|【\s*】|［\s*］",
    r"\(\s+\)|(?<![A-Za-z0-9_])__?(?![A-Za-z0-9_])",
)
_SURE_BLANK = re.compile(r"(?i)\[mask\]|[^\s_] ?___|___ ?[^\s_]")  # on a line of its own, it is a rule
_ENDING = " \t\r\n.!?…\"'”’)。！？」』）》，,;；:："
_LAST_UNSPACED = re.compile(rf"(?:[{UNSPACED}]|(?<=[{UNSPACED}，。：；！？])[^{UNSPACED}，。：；！？]+)\Z")


class ClozeItem(NamedTuple):
    question: Question
    fields: dict[str, Any]
    candidates: list[str]
    right: int | None  # the index among the candidates; None if each continuation is a right answer

    @property
    def right_continuation(self) -> str:
        return self.question.continuations[self.right or 0]

    @property
    def whole(self) -> str:
        return self.question.passage + self.question.text + self.right_continuation

    @property
    def key(self) -> str:
        return text_key(self.whole)


def read_items(rows: Sequence[Row], bos: bool | None) -> list[ClozeItem]:
    rows = [Row(row.place, {"text": row.value}) if isinstance(row.value, str) else row for row in rows]
    choices = [read_choices(row) for row in rows]
    rights = right_choices(rows, choices, _ANSWER_FIELDS)
    items = []
    for row, candidates, right in zip(rows, choices, rights, strict=True):
        before, fills, after = _split(row, list(candidates.values()))
        # What follows the blank tells candidates apart. An open answer cannot see it.
        continuations = tuple(fill + after if candidates else fill for fill in fills)
        question = Question(row.place, before[-1:], continuations, passage=before[:-1], bos=bos)
        items.append(ClozeItem(question, row.value, list(candidates.values()), right))
    return items


def _split(row: Row, candidates: list[str]) -> tuple[str, list[str], str]:
    """Return the text before the blank, what may fill it, and the text after it."""
    text = row.text(*TEXT_FIELDS)
    if not text.strip():
        raise row.lacks("a `text`")
    fills = candidates or listed_texts(row, _ANSWER_FIELDS)
    if not fills:
        if any(map(row.names, _ANSWER_FIELDS)) or _SURE_BLANK.search(text):
            raise row.lacks("the `answer` that fills its blank")
        text = text.rstrip(_ENDING)
        word = text.rpartition(" ")[2]
        if unspaced := _LAST_UNSPACED.search(word):
            word = unspaced[0]
        if word == text:
            raise row.error("the text has no words before its last one")
        return text[: -len(word)], [word], ""
    pieces = _split_at_blanks(text)
    if len(pieces) > 2:
        raise row.error(
            f"the text has {len(pieces) - 1} blanks. Give each its own row, with the others filled."
        )
    if len(pieces) == 2:
        return pieces[0], fills, pieces[1]
    whole = text.rstrip(_ENDING)
    for fill in fills:
        if re.search(rf"(?<![A-Za-z0-9]){re.escape(fill)}\Z|(?=[{UNSPACED}]){re.escape(fill)}\Z", whole):
            return whole[: -len(fill)], fills, text[len(whole) :]
    gap = "" if re.search(rf"[\s{UNSPACED}，。：]\Z", text) else " "
    return text + gap, fills, ""


def _split_at_blanks(text: str) -> list[str]:
    """Only the first kind of blank that the text has counts."""
    for blank in _BLANKS:
        pieces = re.split(blank, text)
        if len(pieces) > 1:
            return pieces
    return [text]
