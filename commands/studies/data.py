"""A study's data: what it trains on, and held-out text that none of that contains."""

import json
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ...cluster.mapping import mapping
from ...evaluators.data import letters
from ...evaluators.data.leaks import Index
from ...schemas.conversations import read_turns
from ...schemas.errors import InputError
from ...schemas.keys import digest
from ...schemas.training import Lesson, Lessons, Start
from ...storage import checkpoints, items
from ...storage.corpus import Corpus, in_batches

MOST_CHARACTERS = 1 << 30
_HELD_SHARE, _HELD_CHARACTERS = 0.1, 1 << 20
_LEAKED = 0.5  # of a held-out text, in one training document
_TEMPLATED = 0.9  # if this share looks leaked, the data follows a template, and only whole copies count
_TINY = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 64,
    "initializer_range": 0.06,
}
_TOKENIZER_FILES = ("tokenizer*", "special_tokens_map.json", "vocab.*", "merges.txt", "chat_template.jinja")


def text_of(lesson: Lesson, replies_only: bool = False) -> str:
    if isinstance(lesson, str):
        return lesson
    return ("" if replies_only else "\n").join(
        text for role, text in lesson if role == "assistant" or not replies_only
    )


def read_lessons(source: object, settings: Any) -> Lessons:
    training = _read(source, settings, settings.limit)
    held = (
        _read(settings.held_out, settings, None) if settings.held_out else _split_off(training, settings.seed)
    )
    lessons, texts = list(training.values()), [text_of(lesson) for lesson in training.values()]
    sought = letters.all_bare(list(map(text_of, held.values())))
    with mapping(None, threads=True) as mapper:
        leaks = [leak for own in mapper(Index(sought, _LEAKED).search, in_batches(texts)) for leak in own]
    leaked = {leak.text for leak in leaks}
    if len(leaked) > _TEMPLATED * len(held):
        leaked = {leak.text for leak in leaks if leak.share == 1}
    known = set(texts)
    leaked |= {at for at, lesson in enumerate(held.values()) if text_of(lesson) in known}
    clean = [lesson for at, lesson in enumerate(held.values()) if at not in leaked]
    if not (clean and lessons):
        cause = "all of the held-out text occurs in training" if lessons else "it has one document"
        raise InputError(
            f"Cannot measure held-out loss for {source}: {cause}. Give other text with --held-out."
        )
    removed = [name for at, (_, name) in enumerate(held) if at in leaked]
    return Lessons(lessons, clean, removed, digest(list(map(digest, lessons)), list(map(digest, clean))))


def find_start(
    model: object, trust_remote_code: bool, from_scratch: bool = False, lora: int | None = None
) -> Start:
    name, path = str(model), Path(str(model)).expanduser()
    config = path if path.is_file() else path / "config.json"
    if name == "tiny" and not path.exists():
        start = Start(name, files={"config.json": json.dumps(_TINY).encode()})
    elif path.is_file() or (config.exists() and not checkpoints.weight_files(path)):
        if config.suffix != ".json":
            raise InputError(
                f"{name} is not a model's config.json. The model comes first, and then the corpus."
            )
        runs_code = trust_remote_code and b'"auto_map"' in config.read_bytes()
        patterns = (*_TOKENIZER_FILES, "*.py") if runs_code else _TOKENIZER_FILES
        beside = (file for pattern in patterns for file in config.parent.glob(pattern) if file.is_file())
        start = Start(
            name,
            files={file.name: file.read_bytes() for file in beside} | {"config.json": config.read_bytes()},
        )
    else:
        checkpoint = checkpoints.find(name, trust_remote_code=trust_remote_code)
        start = Start(name, checkpoint, is_random=from_scratch)
    if start.checkpoint and start.checkpoint.base:
        raise InputError(f"{name} is an adapter. Merge it into its base to train it further.")
    if lora and start.is_random:
        raise InputError(f"--lora needs a checkpoint's weights, and {name} would start from random ones")
    return start


def _read(source: object, settings: Any, limit: int | None) -> dict[tuple[int, str], Lesson]:
    """Return the documents that have something to learn, by place and name."""
    corpus, found, size = Corpus.find(source, settings), {}, 0
    items.check_target(settings.items, *corpus.files)
    for at, document in enumerate(islice(corpus, limit)):
        if (size := size + len(document.text)) > MOST_CHARACTERS:
            raise InputError(
                f"{source} is above a study's limit of {MOST_CHARACTERS:,} characters. Pass --limit."
            )
        lesson = (None if settings.field else read_turns(document.row)) or document.text
        if not isinstance(lesson, str) and all(role != "assistant" for role, _ in lesson):
            raise document.row.error("the conversation has no reply of the assistant to learn from")
        if text_of(lesson, replies_only=True).strip():
            found[at, document.name] = lesson
    if not found:
        raise InputError(f"{source} holds no text")
    return found


def _split_off(training: dict[tuple[int, str], Lesson], seed: int) -> dict[tuple[int, str], Lesson]:
    names, held, size = list(training), {}, 0
    for at in np.random.default_rng(seed).permutation(len(names))[: max(1, round(_HELD_SHARE * len(names)))]:
        held[names[at]] = training.pop(names[at])
        if (size := size + len(text_of(held[names[at]]))) > _HELD_CHARACTERS:
            break
    return held
