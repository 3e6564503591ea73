"""The one runner of `cloze` and `bench`: ask what the run folder lacks, grade, and write the results."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from ..commands.results import write_items
from ..runner.replica_model import open_model
from ..schemas import tables
from ..schemas.keys import digest
from ..schemas.requests import Answer, Assessment, Question
from ..schemas.results import Result
from ..schemas.settings.scoring import QuestionSettings
from ..storage import checkpoints
from ..storage.answers import Answers
from ..storage.run_folder import result_name
from .asking import Asking
from .loop import run_stages
from .session import SweepContext

# Both take whether the model turns out to be a chat model.
Ask = Callable[[bool], list[Question]]
Grade = Callable[[bool, Sequence[Answer]], Assessment]


def run(
    command: str,
    settings: QuestionSettings,
    chat: bool | None,
    ask: Ask,
    grade: Grade,
    recorded: Sequence[str],
    sweep: SweepContext | None,
) -> Result:
    if settings.show_prompts:
        return _shown(settings, chat, ask)
    with open_model(settings.model_options(chat), settings.run_options, sweep) as replica_model:
        session = replica_model.session
        folder, chat = session.folder, bool(replica_model.setup.chat)
        questions, model = ask(chat), digest(replica_model.checkpoint.identity, replica_model.setup)
        known = session.enter_context(closing(Answers(folder, digest(model, command))))
        keys = [digest(model, replace(question, name="")) for question in questions]
        missing = {key: question for key, question in zip(keys, questions, strict=True) if key not in known}
        session.stop_if_dry_run(missing.values())
        if missing:
            replicas = replica_model.load(list(missing.values()), len(missing))
            asking = Asking(((key, own.name, own) for key, own in missing.items()), known)
            session.progress.follow("answered", len(keys), lambda: len(keys) - len(missing) + asking.answered)
            session.callback(folder.save)
            run_stages([(asking, replicas)], session.tick)
        answers = [known[key] for key in keys]
    graded = grade(chat, answers)
    described = replica_model.describe() | {
        name: getattr(settings, name) for name in (*recorded, "bos", "limit")
    }
    described = json.loads(json.dumps(described | graded.settings))  # as a later reader of the folder sees it
    name = result_name(command, described, keys)
    for line, answer in zip(graded.lines, answers, strict=True):
        line |= {key: getattr(answer, key) for key in ("dropped_shots", "lost_bytes") if getattr(answer, key)}
    write_items(settings.items, graded.lines)
    folder.write_table(name, tables.ITEMS, map(_row, graded.marks, graded.lines, strict=True))
    losses = {
        "lost_shots": ("lost shots", sum(answer.dropped_shots > 0 for answer in answers)),
        "lost_text": ("lost the start of their text", sum(answer.lost_bytes > 0 for answer in answers)),
    }
    notes = [f"{count} prompts {what} to fit the model's window." for what, count in losses.values() if count]
    result = Result(
        graded.metrics,
        len(answers),
        settings=described,
        groups=graded.groups,
        details={"answered": len(missing)} | {key: count for key, (_, count) in losses.items()},
        notes=[
            f"{len(answers)} items, {len(missing)} of them new; {replica_model.in_words()}.",
            *notes,
            *graded.notes,
        ],
        folder=folder.location,
        _read=partial(folder.read_table, name),
    )
    return folder.write_result(name, result)


def _row(mark: tuple[Any, ...], line: dict[str, Any]) -> tuple[Any, ...]:
    category, prediction = (
        None if line.get(key) is None else str(line[key]) for key in ("category", "prediction")
    )
    return (
        *mark,
        category,
        prediction,
        line["correct"],
        line.get("loglikelihoods"),
        json.dumps(line, default=str),
    )


def _shown(settings: QuestionSettings, chat: bool | None, ask: Ask) -> Result:
    """Decode the very tokens that an engine would get. This needs neither Ray nor the weights."""
    from ..models.local.framing import Framing

    framing = Framing(checkpoints.find(str(settings.model), trust_remote_code=settings.trust_remote_code))
    tokenizer, prompts, lines = framing.tokenizer, [], list[str]()
    for question in ask(tokenizer.is_chat if chat is None else chat):
        prompt, spans, *_ = framing.fit(question)
        text = tokenizer.decode(spans[0].tokens[: spans[0].start] if spans else tokenizer.encode(prompt))
        wholes = [tokenizer.decode(span.tokens) for span in spans]
        text = text.rstrip("\ufffd") if spans else text  # the scored tokens may start inside a character
        scored = [whole[len(text) :] for whole in wholes]
        prompts.append({"item": question.name, "prompt": text, "continuations": scored})
        lines += [f"==== {question.name}", *text.split("\n"), *(f"---> {each!r}" for each in scored), ""]
    return Result(
        {},
        len(prompts),
        settings={"model": settings.model},
        details={"prompts": prompts},
        notes=lines,
        _read=partial(pa.Table.from_pylist, prompts),
    )
