"""Reads replies that were made elsewhere, and finds the item that each one answers."""

from collections import Counter
from collections.abc import Hashable, Sequence

from ....schemas.conversations import TURN_FIELDS
from ....schemas.evaluation import Output
from ....schemas.items import Item
from ....schemas.rows import Row, as_list, as_text, field_name, structured
from .layouts import ANSWER_FIELDS, read_items
from .matching import match_rows

# `reply` is taken if it is there. Of each further group, a file may have only one.
_REPLY_FIELDS = (
    ("reply",),
    ("prediction", "predict", "completion", "generation", "model_output", "model_answer", "回复", "模型回答"),
    ("response", "output"),  # which may also hold the right answer
)
_MODEL_FIELDS = ("model", "model_name", "model_id", "模型")
REPLY_FIELDS = tuple(name for group in _REPLY_FIELDS for name in group)


class Replies:
    """The rows of a file, each split into its replies and its other fields."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.field = _reply_field(rows[0])
        self._rows = rows
        self._rests = [_without(row, self.field) for row in rows]

    def with_their_items(self, needs_answers: bool, limit: int | None) -> tuple[list[Item], list[Output]]:
        """Each row holds its own item. Rows with the same id and the same item are samples of it."""
        first = self._rests[0]
        if needs_answers and not any(map(first.names, (*ANSWER_FIELDS, *TURN_FIELDS))):
            raise first.error(
                "needs an `answer`. Or give the answers with --benchmark, or your own --scorer."
            )
        items = read_items(self._rests, needs_questions=False, needs_answers=needs_answers, is_flat=True)
        keys = [(item.id, item.category, item.key) if item.id else row for row, item in enumerate(items)]
        first_by_question: dict[str, Row] = {}
        for row, item in zip(self._rests, items, strict=True):
            if item.question and row.get(*_MODEL_FIELDS):
                _check_one_model(first_by_question.setdefault(item.key, row), row)
        return self._grouped(items, keys, limit)

    def matched_to(
        self, benchmark: Sequence[Item], name: str, limit: int | None
    ) -> tuple[list[Item], list[Output]]:
        """Each row names its item of the benchmark, by its id or else by its question."""
        indexes = list(match_rows(self._rests, benchmark, name))
        return self._grouped([benchmark[index] for index in indexes], indexes, limit)

    def _grouped(
        self, row_items: Sequence[Item], keys: Sequence[Hashable], limit: int | None
    ) -> tuple[list[Item], list[Output]]:
        items: list[Item] = []
        first_rows: list[Row] = []
        outputs: list[Output] = []
        index_by_key: dict[Hashable, int] = {}
        samples: Counter[int] = Counter()
        for row, rest, item, key in zip(self._rows, self._rests, row_items, keys, strict=True):
            if key not in index_by_key:
                if len(items) == limit:
                    continue
                index_by_key[key] = len(items)
                items.append(item)
                first_rows.append(rest)
            index = index_by_key[key]
            if rest is not first_rows[index]:
                _check_one_model(first_rows[index], rest)
            fields = rest.value | item.fields  # without a benchmark, the item was read from this very row
            truncated = rest.get("truncated") is True
            for text in _texts(row, self.field):
                outputs.append(
                    Output(index, len(outputs), text, "reply", fields, samples[index], truncated=truncated)
                )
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
        raise row.error(f"needs a text in `{field}`. If the model wrote nothing, give an empty text.")
    left_out = {field}
    if row.names("scorer"):  # it is a line of an --items file, whose earlier grade no longer holds
        left_out |= {"scorer", "score", "correct", "reason"}
    rest = Row(
        row.place, {name: value for name, value in row.value.items() if field_name(str(name)) not in left_out}
    )
    rest.sheet, rest.separator = row.sheet, row.separator
    return rest


def _texts(row: Row, field: str) -> list[str]:
    """A list holds several samples."""
    values = as_list(row.get(field))
    if not values or not all(isinstance(value, (str, int, float)) and value == value for value in values):
        raise row.error(f"`{field}` must be a text or a list of texts, not {row.get(field)!r:.60}")
    return list(map(as_text, values))


def _check_one_model(first: Row, other: Row) -> None:
    """Replies to one item are averaged, which would be wrong for those of two models."""
    sources = [row.get(*_MODEL_FIELDS, default=row.sheet) for row in (first, other)]
    if sources[0] != sources[1]:
        raise other.error(
            f"this item has replies from both {sources[0]!r:.40} and {sources[1]!r:.40}. "
            "Give each model its own file, and use `compare`."
        )


def check_not_printed_lists(rows: Sequence[Row], field: str) -> None:
    """A table's cell that holds a list as pandas prints it may be several replies, or one that is a list."""
    cells = [row.get(field) for row in rows]
    if all(isinstance(cell, str) and cell.startswith(("['", '["')) for cell in cells) and any(
        cell.startswith("['") and isinstance(structured(cell), list) for cell in cells
    ):
        raise rows[0].error(
            f"`{field}` holds a printed list, which may be one reply or several. Save the rows as JSON Lines."
        )
