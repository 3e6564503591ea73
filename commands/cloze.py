"""`cloze`: fill-in accuracy."""

from collections.abc import Iterator

from ..evaluators.tasks.cloze.items import TEXT_FIELDS, read_items
from ..evaluators.tasks.cloze.task import ClozeTask
from ..runner.evaluate import evaluate
from ..runner.replica_model import open_model
from ..runner.session import SweepContext
from ..runner.show_prompts import show_prompts
from ..schemas.errors import InputError
from ..schemas.results import Result
from ..schemas.rows import Row
from ..schemas.settings.scoring import ClozeSettings
from ..storage import items as items_file
from ..storage.reader import holds_records, read_all, read_lines, read_rows
from ..storage.streams import split_name


def run(settings: ClozeSettings, sweep: SweepContext | None = None) -> Result:
    path = str(settings.file)
    items_file.check_target(settings.items, path)
    items = read_items(read_all(_rows(path, settings.encoding)), settings.bos)[: settings.limit]
    if not items:
        raise InputError(f"{path} holds no text")
    task = ClozeTask(items, settings.select("file", "bos", "limit"))
    model_options = settings.model_options(chat=False)
    if settings.show_prompts:
        return show_prompts(model_options, lambda chat: task.prompts().values())
    with open_model(model_options, settings.run_options, sweep) as model:
        return evaluate("cloze", task, model, model.session)


def _rows(path: str, encoding: str) -> Iterator[Row]:
    """In a plain text file, each line is an item."""
    if split_name(path)[1] != ".txt" or holds_records(path, encoding, TEXT_FIELDS):
        return read_rows(path, encoding, TEXT_FIELDS)
    lines = enumerate(read_lines(path, encoding), 1)
    return (Row(f"{path}, line {number}", line.rstrip()) for number, line in lines if line.strip())
