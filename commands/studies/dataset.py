"""Reads a study's training documents, and held-out ones that do not occur among them."""

from itertools import islice

import numpy as np

from ...cluster.parallel_map import open_mapper
from ...evaluators.data import letters
from ...evaluators.data.leaks import LeakIndex
from ...schemas.conversations import read_turns
from ...schemas.errors import InputError
from ...schemas.keys import digest
from ...schemas.settings.data import PruneStudySettings, ScalingStudySettings, SelectSettings
from ...schemas.training import StudyData, TrainingDocument
from ...storage import items
from ...storage.corpus import Corpus, in_batches

MAX_CHARACTERS = 1 << 30  # a study holds its data in memory
# Without --held-out, this share of the documents is held out, up to this much text.
_HELD_OUT_SHARE = 0.1
_MAX_HELD_OUT_CHARACTERS = 1 << 20
_LEAK_THRESHOLD = 0.5  # a held-out text has leaked if one training document holds this share of it
_TEMPLATED_SHARE = 0.9  # if this share looks leaked, the data follows a template, and only whole copies count

type _StudySettings = PruneStudySettings | ScalingStudySettings | SelectSettings
type _Documents = dict[tuple[int, str], TrainingDocument]  # by index and name


def full_text(document: TrainingDocument) -> str:
    if isinstance(document, str):
        return document
    return "\n".join(text for _, text in document)


def target_text(document: TrainingDocument) -> str:
    """Return the text that the loss is computed on."""
    if isinstance(document, str):
        return document
    return "".join(text for role, text in document if role == "assistant")


def read_study_data(source: object, settings: _StudySettings) -> StudyData:
    documents = _read(source, settings, settings.limit)
    if settings.held_out:
        candidates = _read(settings.held_out, settings, limit=None)
    else:
        candidates = _pop_held_out(documents, settings.seed)
    training = list(documents.values())
    leaked = _find_leaked(list(map(full_text, candidates.values())), list(map(full_text, training)))

    held_out = []
    removed = []
    for index, ((_, name), document) in enumerate(candidates.items()):
        if index in leaked:
            removed.append(name)
        else:
            held_out.append(document)
    if not (held_out and training):
        cause = "all of the held-out text occurs in training" if training else "it has one document"
        raise InputError(
            f"Cannot measure held-out loss for {source}: {cause}. Give other text with --held-out."
        )
    key = digest(list(map(digest, training)), list(map(digest, held_out)))
    return StudyData(training, held_out, removed, key)


def _find_leaked(held_out: list[str], training: list[str]) -> set[int]:
    """Return the indices of the held-out texts that occur in the training texts."""
    leak_index = LeakIndex(letters.all_bare(held_out), _LEAK_THRESHOLD)
    with open_mapper(None, threads=True) as mapper:
        leaks = [leak for batch in mapper(leak_index.search, in_batches(training)) for leak in batch]
    leaked = {leak.text for leak in leaks}
    if len(leaked) > _TEMPLATED_SHARE * len(held_out):
        leaked = {leak.text for leak in leaks if leak.share == 1}
    # The search skips very short texts.
    exact = set(training)
    return leaked | {index for index, text in enumerate(held_out) if text in exact}


def _read(source: object, settings: _StudySettings, limit: int | None) -> _Documents:
    """Return the documents that have any text to train on."""
    corpus = Corpus.find(source, settings.field, settings.split, settings.encoding)
    items.check_target(settings.items, *corpus.files)
    documents: _Documents = {}
    characters = 0
    for index, document in enumerate(islice(corpus, limit)):
        characters += len(document.text)
        if characters > MAX_CHARACTERS:
            raise InputError(
                f"{source} is above a study's limit of {MAX_CHARACTERS:,} characters. Pass --limit."
            )
        turns = None if settings.field else read_turns(document.row)
        if turns and all(role != "assistant" for role, _ in turns):
            raise document.row.error("the conversation has no reply of the assistant to learn from")
        content = turns or document.text
        if target_text(content).strip():
            documents[index, document.name] = content
    if not documents:
        raise InputError(f"{source} holds no text")
    return documents


def _pop_held_out(documents: _Documents, seed: int) -> _Documents:
    """Remove a random share of the documents, and return them."""
    keys = list(documents)
    count = max(1, round(_HELD_OUT_SHARE * len(keys)))
    held_out: _Documents = {}
    characters = 0
    for index in np.random.default_rng(seed).permutation(len(keys))[:count]:
        key = keys[index]
        held_out[key] = documents.pop(key)
        characters += len(full_text(held_out[key]))
        if characters > _MAX_HELD_OUT_CHARACTERS:
            break
    return held_out
