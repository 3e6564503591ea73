"""`--show-prompts`: the very tokens that an engine would get, decoded. It needs neither Ray nor weights."""

from collections.abc import Callable, Iterable
from functools import partial

import pyarrow as pa

from ..schemas.options import ModelOptions
from ..schemas.requests import Question
from ..schemas.results import Result
from ..storage import checkpoints


def show_prompts(model: ModelOptions, questions_for: Callable[[bool], Iterable[Question]]) -> Result:
    """`questions_for` takes whether the model is a chat model."""
    from ..models.local.input_processor import InputProcessor

    input_processor = InputProcessor(checkpoints.find(model.name, trust_remote_code=model.trust_remote_code))
    tokenizer = input_processor.tokenizer
    is_chat = tokenizer.is_chat if model.setup.chat is None else model.setup.chat
    prompts = []
    lines = []
    for question in questions_for(is_chat):
        fitted = input_processor.fit(question)
        if fitted.spans:
            first = fitted.spans[0]
            # The scored tokens may start inside a character.
            text = tokenizer.decode(first.tokens[: first.start]).rstrip("\ufffd")
        else:
            text = tokenizer.decode(tokenizer.encode(fitted.prompt))
        continuations = [tokenizer.decode(span.tokens)[len(text) :] for span in fitted.spans]
        prompts.append({"item": question.name, "prompt": text, "continuations": continuations})
        lines.append(f"==== {question.name}")
        lines += text.split("\n")
        lines += [f"---> {continuation!r}" for continuation in continuations]
        lines.append("")
    return Result(
        {},
        len(prompts),
        settings={"model": model.name},
        details={"prompts": prompts},
        notes=lines,
        _read=partial(pa.Table.from_pylist, prompts),
    )
