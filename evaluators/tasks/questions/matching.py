"""Finds the item of a benchmark that a row of replies is for, by its id or else by its question."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ....schemas.errors import InputError
from ....schemas.items import Item
from ....schemas.rows import Row
from .choices import read_choices
from .layouts import ID_FIELDS, category_of, id_of, optional, read_question


def match_rows(rows: Sequence[Row], benchmark: Sequence[Item], name: str) -> Iterator[int]:
    """Yield the index of each row's item. `name` is the benchmark's."""
    item_rows = [Row(item.place, item.fields) for item in benchmark]
    # The field that names the replies' items comes first, in case the benchmark has several kinds of id.
    reply_field = next((field for field in ID_FIELDS if field in rows[0]), "id")
    id_fields = [reply_field, *ID_FIELDS]
    by_id: dict[str, list[int]] = defaultdict(list)
    by_question: dict[str, list[int]] = defaultdict(list)
    for index, item in enumerate(benchmark):
        if item_id := id_of(item_rows[index], id_fields):
            by_id[item_id].append(index)
        by_question[_folded(item.question)].append(index)
    questions = [optional(read_question, row, default=("", ""))[0] for row in rows]
    if not by_id and not all(questions):
        first = _first_row_number(rows, len(benchmark), name)
        by_id.update({str(first + index): [index] for index in range(len(benchmark))})
    for row, question in zip(rows, questions, strict=True):
        row_id = id_of(row, id_fields) if by_id else ""
        if not (row_id or question):
            raise _unnamed(row, name)
        named = f"the id {row_id}" if row_id else f"the question {question!r:.60}"
        matches = by_id[row_id] if row_id else by_question[_folded(question)]
        if not matches:
            raise row.error(f"no item of {name} has {named}")
        agreeing = [index for index in matches if _agrees(benchmark[index], row, question)]
        if not agreeing:
            raise row.error(
                f"the item with {named} is {benchmark[matches[0]].place}, which has another question or "
                "other choices. Mend the ids, or leave out --benchmark to grade by each row's own `answer`."
            )
        if len(agreeing) > 1 and (category := category_of(row).casefold()):
            agreeing = [index for index in agreeing if benchmark[index].category.casefold() == category]
        if not agreeing or not all(
            _is_same(benchmark[agreeing[0]], benchmark[index]) for index in agreeing[1:]
        ):
            needed = (
                "`category` or the `question`" if row_id else "`choices`, or give items and replies an `id`"
            )
            raise row.error(f"several items of {name} have {named}. Add the {needed}.")
        yield agreeing[0]


def _agrees(item: Item, row: Row, question: str) -> bool:
    """The row's question may be the whole prompt, with the item's question in it."""
    row_text, item_text = _folded(question), _folded(item.question)
    if item_text not in row_text and row_text not in item_text:
        return False
    choices: dict[str, str] = optional(read_choices, row, default={})
    return not choices or tuple(choices.values()) == item.choices


def _is_same(one: Item, other: Item) -> bool:
    """Without an answer, any field may be what a scorer grades by."""
    return one.key == other.key and (one.has_answer or one.fields == other.fields)


def _folded(text: str) -> str:
    return "".join(text.split()).casefold()


def _unnamed(row: Row, name: str) -> InputError:
    return row.error(f"needs the `id` or the `question` of an item of {name}")


def _first_row_number(rows: Sequence[Row], count: int, name: str) -> int:
    """Where the benchmark has no ids, an id is a row's number. The ids must show where those start."""
    for row in rows:
        if not id_of(row):
            raise _unnamed(row, name)
    ids = set(map(id_of, rows))
    if ("0" in ids) == (str(count) in ids):
        raise InputError(
            f"{name} has no ids, and the replies' ids do not show whether they count its rows from 0 or "
            "from 1. Give each reply its `question`, or each item an `id`."
        )
    return 0 if "0" in ids else 1
