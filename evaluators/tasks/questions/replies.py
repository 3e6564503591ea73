"""Reads replies that were made elsewhere, and finds the item that each one answers."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ....schemas.errors import InputError
from ....schemas.evaluation import Output
from ....schemas.items import Item
from ....schemas.rows import Row, as_list, field_name
from .layouts import category_of, id_of, optional, read_items, read_question

# `reply` is taken if it is there. Of each further group, a file may have only one.
_REPLY_FIELDS = (
    ("reply",),
    ("prediction", "predict", "completion", "generation", "model_output", "model_answer", "回复", "模型回答"),
    ("response", "output"),  # which may also hold the right answer
)
REPLY_FIELDS = tuple(name for group in _REPLY_FIELDS for name in group)


class Replies:
    """The rows of a file, each split into its replies and its other fields."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.field = _reply_field(rows[0])
        self._rows = rows
        self._rests = [_without(row, self.field) for row in rows]

    def with_their_items(self, needs_answers: bool, limit: int | None) -> tuple[list[Item], list[Output]]:
        """Each row holds its own item. Rows with the same id and the same item are samples of it."""
        items = read_items(self._rests, needs_questions=False, needs_answers=needs_answers, is_flat=True)
        keys = [(item.id, item.category, item.key) if item.id else row for row, item in enumerate(items)]
        return self._grouped(items, keys, limit)

    def matched_to(
        self, benchmark: Sequence[Item], name: str, limit: int | None
    ) -> tuple[list[Item], list[Output]]:
        """Each row names its item of the benchmark, by its id or else by its question."""
        indexes = list(_match(self._rests, benchmark, name))
        return self._grouped([benchmark[index] for index in indexes], indexes, limit)

    def _grouped(
        self, row_items: Sequence[Item], keys: Sequence[Hashable], limit: int | None
    ) -> tuple[list[Item], list[Output]]:
        items: list[Item] = []
        outputs: list[Output] = []
        index_by_key: dict[Hashable, int] = {}
        samples: Counter[int] = Counter()
        for row, rest, item, key in zip(self._rows, self._rests, row_items, keys, strict=True):
            if key not in index_by_key:
                if len(items) == limit:
                    continue
                index_by_key[key] = len(items)
                items.append(item)
            index = index_by_key[key]
            for text in _texts(row, self.field):
                outputs.append(Output(index, len(outputs), text, "reply", rest.value, samples[index]))
                samples[index] += 1
        return items, outputs


def _reply_field(row: Row) -> str:
    for group in _REPLY_FIELDS:
        present = [name for name in group if row.names(name)]
        if len(present) > 1:
            raise row.error(
                f"both `{present[0]}` and `{present[1]}` could hold the reply. Name that one `reply`."
            )
        if present:
            return present[0]
    raise row.lacks("a `reply`")


def _without(row: Row, field: str) -> Row:
    if field not in row:
        raise row.lacks(f"a text in `{field}`")
    rest = Row(
        row.place, {name: value for name, value in row.value.items() if field_name(str(name)) != field}
    )
    rest.sheet, rest.separator = row.sheet, row.separator
    return rest


def _texts(row: Row, field: str) -> list[str]:
    """A list holds several samples."""
    values = as_list(row.get(field))
    if not values or not all(isinstance(value, (str, int, float)) and value == value for value in values):
        raise row.error(f"`{field}` must be a text or a list of texts, not {row.get(field)!r:.60}")
    return [str(value).encode(errors="backslashreplace").decode() for value in values]


def _match(rows: Sequence[Row], benchmark: Sequence[Item], name: str) -> Iterator[int]:
    by_id, by_question = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for index, item in enumerate(benchmark):
        if item.id:
            by_id[item.id].append(index)
        by_question[item.question].append(index)
    questions = [optional(read_question, row, default=("", ""))[0] for row in rows]
    if not by_id and not all(questions):
        first = _first_row_number(rows, len(benchmark), name)
        by_id.update({str(first + index): [index] for index in range(len(benchmark))})
    for row, question in zip(rows, questions, strict=True):
        row_id = id_of(row) if by_id else ""
        if not (row_id or question):
            raise row.lacks(f"the `id` or the `question` of an item of {name}")
        named = f"the id {row_id}" if row_id else f"the question {question!r:.60}"
        matches = by_id[row_id] if row_id else by_question[question]
        if not matches:
            raise row.error(f"no item of {name} has {named}")
        if len(matches) > 1:
            matches = _narrowed(matches, benchmark, row, question)
        if len({benchmark[index].key for index in matches}) != 1:
            raise row.error(f"several items of {name} have {named}. Add the `category` or the `question`.")
        yield matches[0]


def _narrowed(matches: list[int], benchmark: Sequence[Item], row: Row, question: str) -> list[int]:
    """Ids start again in each file of some suites, and many items ask `Which of these is true?`."""
    if category := category_of(row).casefold():
        matches = [index for index in matches if benchmark[index].category.casefold() == category]
    if question:
        matches = [index for index in matches if benchmark[index].question == question]
    return [index for index in matches if _agrees(benchmark[index], row)] or matches


def _agrees(item: Item, row: Row) -> bool:
    return all(item.fields[name] == value for name, value in row.value.items() if name in item.fields)


def _first_row_number(rows: Sequence[Row], count: int, name: str) -> int:
    """Where the benchmark has no ids, an id is a row's number. The ids must show where those start."""
    ids = set(map(id_of, rows))
    if "" in ids:
        raise next(row for row in rows if not id_of(row)).lacks(
            f"the `id` or the `question` of an item of {name}"
        )
    if ("0" in ids) == (str(count) in ids):
        raise InputError(
            f"{name} has no ids, and the replies' ids do not show whether they count its rows from 0 or "
            "from 1. Give each reply its `question`, or each item an `id`."
        )
    return 0 if "0" in ids else 1
