"""What runs on a worker: tokenizing a study's data, and training one trial."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from ...schemas.generation import Placement
from ...schemas.training import InitialModel, TrainingDocument, TrainingSize, Trial, TrialResult
from ..local.engines import choice
from . import models
from .batches import TokenizedData
from .trainer import Trainer

_WARM_UP_SHARE = 0.1  # of the tokens
_SEED_STRIDE = 1_000_003  # keeps the steps' seeds of one trial apart from those of the next


def encode(
    model: InitialModel, documents: Sequence[TrainingDocument], training_count: int
) -> tuple[TokenizedData, TrainingSize]:
    """The first `training_count` documents are for training, and the others are held out."""
    tokenizer, params = models.read_tokenizer(model)
    token_arrays = []
    mask_arrays = []
    for document in documents:
        tokens, loss_mask = tokenizer.encode_for_training(document)
        token_arrays.append(np.array(tokens, np.int32))
        mask_arrays.append(np.array(loss_mask, bool))
    data = TokenizedData(
        tokens=np.concatenate(token_arrays),
        loss_mask=np.concatenate(mask_arrays),
        offsets=np.cumsum([0, *map(len, token_arrays)]),
        is_plain_text=all(isinstance(document, str) for document in documents),
    )
    return data, TrainingSize(params, data.token_count(range(training_count)))


def train(
    trial: Trial,
    data: TokenizedData,
    training_count: int,
    placement: Placement,
    seconds: float,
    paused_state: bytes | None,
) -> TrialResult | bytes:
    """Return the result or, after `seconds`, a state to pass back as `paused_state`."""
    torch.set_num_threads(placement.threads)
    torch.manual_seed(trial.seed)
    recipe = trial.recipe
    trainer = Trainer(trial.model, recipe, choice.device(placement))
    first_step = trainer.load_state(paused_state) if paused_state else 0
    deadline = time.monotonic() + seconds

    epoch_documents = range(training_count) if trial.full_budget else trial.documents
    budget = recipe.epochs * data.token_count(epoch_documents)
    batches = (
        data.batches(trial.documents, trainer.row_length, recipe.batch_size, trial.seed) if budget else ()
    )
    tokens_seen = 0
    for step, rows in enumerate(batches):
        batch_tokens = sum(len(row.tokens) - 1 for row in rows)
        if step > first_step and time.monotonic() > deadline and trainer.can_pause:
            return trainer.save_state(step)
        if step >= first_step:  # the steps before a pause are only counted
            torch.manual_seed(trial.seed * _SEED_STRIDE + step)  # so that dropout is the same after a pause
            trainer.step(rows, _learning_rate_factor(tokens_seen, batch_tokens, budget))
        tokens_seen += batch_tokens
        if tokens_seen >= budget:
            break

    evaluated = list(range(training_count, data.document_count))
    if trial.scores_training_set:
        evaluated += range(training_count)
    nats, counts = trainer.evaluate(data, evaluated)
    return TrialResult(data.token_count(trial.documents), tokens_seen, nats, counts)


def _learning_rate_factor(tokens_seen: int, batch_tokens: int, budget: float) -> float:
    """Rise linearly to 1 and fall to 0. A batch counts at the middle of its part within the budget."""
    progress = min(tokens_seen + batch_tokens / 2, (tokens_seen + budget) / 2) / budget
    return min(progress / _WARM_UP_SHARE, (1 - progress) / (1 - _WARM_UP_SHARE))
