"""What runs on a worker: tokenizing a study's data, and training one trial."""

import io
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ...schemas.errors import InputError
from ...schemas.generation import Placement
from ...schemas.training import Facts, Lesson, Outcome, Start, Trial
from ..local.engines import choice
from . import models
from .rows import Encoded, Row

_WARM_UP = 0.1
_LARGEST_PAUSED = 100_000_000  # trained parameters; a larger trial's state is too much to send to the driver
_LEAST_FOR_HALVES = 20_000_000  # parameters; below that, converting to bfloat16 costs more than it saves
_TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 8192}


def encode(start: Start, lessons: Sequence[Lesson], training: int) -> tuple[Encoded, Facts]:
    """The first `training` lessons are for training, and the others are held out."""
    tokenizer, params = models.read_tokenizer(start)
    found = [
        (np.array(ids, np.int32), np.array(flags, bool)) for ids, flags in map(tokenizer.lesson, lessons)
    ]
    starts = np.cumsum([0, *(len(ids) for ids, _ in found)])
    tokens, flags = map(np.concatenate, zip(*found, strict=True))
    encoded = Encoded(tokens, flags, starts, all(isinstance(lesson, str) for lesson in lessons))
    return encoded, Facts(params, encoded.size(range(training)))


def train(
    trial: Trial, data: Encoded, training: int, placement: Placement, seconds: float, paused: bytes | None
) -> Outcome | bytes:
    """Return the outcome or, after that many seconds, a state from which the trial goes on."""
    torch.set_num_threads(placement.threads)
    torch.manual_seed(trial.seed)
    learner = _Learner(trial, choice.device(placement))
    done = learner.restore(paused) if paused else 0
    recipe, seen, deadline = trial.recipe, 0, time.monotonic() + seconds
    budget = recipe.epochs * data.size(range(training) if trial.full_budget else trial.documents)
    batches = data.batches(trial.documents, learner.length, recipe.batch_size, trial.seed) if budget else ()
    for step, rows in enumerate(batches):
        size = sum(len(row.tokens) - 1 for row in rows)
        if step >= done:
            if step > done and time.monotonic() > deadline and learner.can_pause:
                return learner.state(step)
            progress = min(seen + size / 2, (seen + budget) / 2) / budget
            torch.manual_seed(trial.seed * 1_000_003 + step)  # so that dropout is the same after a pause
            learner.step(rows, min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP)))
        if (seen := seen + size) >= budget:
            break
    scored = [*range(training, len(data.starts) - 1), *range(training * trial.scores_all)]
    return Outcome(data.size(trial.documents), seen, *learner.score(data, scored))


class _Learner:
    def __init__(self, trial: Trial, device: str) -> None:
        has_halves = choice.runs_well("bfloat16", device)
        self._name, self._device = trial.start.name, device
        self._model = models.build(trial.start, trial.recipe, "bfloat16" if has_halves else "float32").to(
            device
        )
        self._in_halves = has_halves and (
            bool(trial.recipe.lora) or self._model.num_parameters() > _LEAST_FOR_HALVES
        )
        if device == "cuda" and self._model.num_parameters() > 1e9:
            self._model.gradient_checkpointing_enable({"use_reentrant": False})
        self.length = models.row_length(self._model.config, trial.recipe)
        self._rate = models.peak_rate(self._model.config, trial.start, trial.recipe)
        self._weights = [weight for weight in self._model.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.AdamW(self._weights, betas=(0.9, 0.95), weight_decay=0.01, fused=True)
        self.can_pause = sum(weight.numel() for weight in self._weights) <= _LARGEST_PAUSED

    def step(self, rows: list[Row], share: float) -> None:
        self._model.train()
        predicted = sum(int(row.is_predicted[1:].sum()) for row in rows)
        for some in self._passes(rows):
            (self._nats(some).sum() / predicted).backward()  # type: ignore[no-untyped-call]
        self._check(float(torch.nn.utils.clip_grad_norm_(self._weights, 1.0, foreach=True)))
        self._optimizer.param_groups[0]["lr"] = self._rate * share
        self._optimizer.step()
        self._optimizer.zero_grad()

    @torch.no_grad()
    def score(self, data: Encoded, documents: list[int]) -> tuple[list[float], list[int]]:
        self._model.eval()
        owned = [
            (at, row) for at, document in enumerate(documents) for row in data.rows([document], self.length)
        ]
        owned.sort(key=lambda own: -len(own[1].tokens))
        rows = [row for _, row in owned]
        owners = np.repeat([at for at, _ in owned], [row.is_predicted[1:].sum() for row in rows])
        nats = np.concatenate([self._nats(some).double().cpu().numpy() for some in self._passes(rows)])
        self._check(float(nats.sum()))
        return np.bincount(owners, nats, len(documents)).tolist(), np.bincount(
            owners, None, len(documents)
        ).tolist()

    def state(self, step: int) -> bytes:
        torch.save(
            (step, [w.detach() for w in self._weights], self._optimizer.state_dict()), saved := io.BytesIO()
        )
        return saved.getvalue()

    @torch.no_grad()
    def restore(self, state: bytes) -> int:
        step, weights, moments = torch.load(io.BytesIO(state), self._device, weights_only=True)
        for own, saved in zip(self._weights, weights, strict=True):
            own.copy_(saved)
        self._optimizer.load_state_dict(moments)
        return int(step)

    def _passes(self, rows: list[Row]) -> Iterator[list[Row]]:
        """The rows come longest first."""
        start = 0
        while start < len(rows):
            count = max(1, _TOKENS_AT_ONCE[self._device] // (len(rows[start].tokens) - 1))
            yield rows[start : (start := start + count)]

    def _nats(self, rows: list[Row]) -> torch.Tensor:
        """Padding is on the right, where it needs no mask. Logits are made only where there is a loss."""
        padded = np.zeros((2, len(rows), len(rows[0].tokens)), np.int64)
        for at, row in enumerate(rows):
            padded[:, at, : len(row.tokens)] = row
        tokens, flags = torch.from_numpy(padded).to(self._device)
        wanted = flags[:, 1:].bool()

        def narrow(head: Any, given: tuple[torch.Tensor]) -> torch.Tensor:
            return given[0][wanted][None]

        with (
            self._model.get_output_embeddings().register_forward_pre_hook(narrow),
            torch.autocast(self._device, torch.bfloat16, self._in_halves),
        ):
            logits = self._model(input_ids=tokens[:, :-1], use_cache=False).logits[0]
        return torch.nn.functional.cross_entropy(logits.float(), tokens[:, 1:][wanted], reduction="none")

    def _check(self, value: float) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"The loss of {self._name} is not finite. Lower --learning-rate, or check its weights."
            )
