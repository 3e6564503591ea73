"""`cloze`: fill-in accuracy."""

from ..evaluators.tasks.cloze import TEXT_FIELDS, grade, read_items
from ..runner import questions
from ..runner.session import SweepContext
from ..schemas.errors import InputError
from ..schemas.results import Result
from ..schemas.rows import Row
from ..schemas.settings.scoring import ClozeSettings
from ..storage import items
from ..storage.reader import held, holds_records, read_lines, read_rows
from ..storage.streams import split_name


def run(settings: ClozeSettings, sweep: SweepContext | None = None) -> Result:
    path = str(settings.file)
    items.check_target(settings.items, path)
    rows = read_rows(path, settings.encoding, TEXT_FIELDS)
    if split_name(path)[1] == ".txt" and not holds_records(path, settings.encoding, TEXT_FIELDS):
        lines = enumerate(read_lines(path, settings.encoding), 1)
        rows = (Row(f"{path}, line {number}", line.rstrip()) for number, line in lines if line.strip())
    found = read_items(held(rows), settings.bos)[: settings.limit]
    if not found:
        raise InputError(f"{path} holds no text")
    return questions.run(
        "cloze",
        settings,
        False,
        lambda _: [item.question for item in found],
        lambda _, answers: grade(found, answers),
        ("file",),
        sweep,
    )
