"""A model with its optimizer: training steps, evaluation, and the state that a pause saves."""

import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ...schemas.errors import InputError
from ...schemas.training import InitialModel, Recipe
from ..local.engines import choice
from . import models
from .batches import Row, TokenizedData

_MAX_PAUSED_PARAMS = 100_000_000  # trainable ones; a larger state is too much to send to the driver
_MIN_AUTOCAST_PARAMS = 20_000_000  # below this, converting to bfloat16 costs more than it saves
_MIN_CHECKPOINTING_PARAMS = 1e9  # above this, activations are recomputed to save GPU memory
_MICRO_BATCH_TOKENS = {"cpu": 2048, "cuda": 8192}
_MAX_GRADIENT_NORM = 1.0


class Trainer:
    def __init__(self, initial: InitialModel, recipe: Recipe, device: str) -> None:
        self._name = initial.name
        self._device = device
        has_bfloat16 = choice.runs_well("bfloat16", device)
        self._model = models.build(initial, recipe, "bfloat16" if has_bfloat16 else "float32").to(device)
        params = self._model.num_parameters()
        self._autocast = has_bfloat16 and (bool(recipe.lora) or params > _MIN_AUTOCAST_PARAMS)
        if device == "cuda" and params > _MIN_CHECKPOINTING_PARAMS:
            self._model.gradient_checkpointing_enable({"use_reentrant": False})
        self.row_length = models.row_length(self._model.config, recipe)
        self._peak_rate = models.peak_learning_rate(self._model.config, initial, recipe)
        self._weights = [weight for weight in self._model.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.AdamW(self._weights, betas=(0.9, 0.95), weight_decay=0.01, fused=True)
        self.can_pause = sum(weight.numel() for weight in self._weights) <= _MAX_PAUSED_PARAMS

    def step(self, rows: list[Row], learning_rate_factor: float) -> None:
        self._model.train()
        target_count = sum(row.target_count for row in rows)
        for micro_batch in self._micro_batches(rows):
            loss = self._token_losses(micro_batch).sum() / target_count
            loss.backward()  # type: ignore[no-untyped-call]
        norm = torch.nn.utils.clip_grad_norm_(self._weights, _MAX_GRADIENT_NORM, foreach=True)
        self._check_finite(float(norm))
        self._optimizer.param_groups[0]["lr"] = self._peak_rate * learning_rate_factor
        self._optimizer.step()
        self._optimizer.zero_grad()

    @torch.no_grad()
    def evaluate(self, data: TokenizedData, documents: list[int]) -> tuple[list[float], list[int]]:
        """Return each document's summed loss in nats, and how many tokens that covers."""
        self._model.eval()
        numbered_rows = [
            (number, row)
            for number, document in enumerate(documents)
            for row in data.rows([document], self.row_length)
        ]
        numbered_rows.sort(key=lambda pair: -len(pair[1].tokens))
        rows = [row for _, row in numbered_rows]
        losses = np.concatenate(
            [self._token_losses(batch).double().cpu().numpy() for batch in self._micro_batches(rows)]
        )
        self._check_finite(float(losses.sum()))
        document_of_loss = np.repeat([number for number, _ in numbered_rows], [r.target_count for r in rows])
        nats = np.bincount(document_of_loss, weights=losses, minlength=len(documents))
        counts = np.bincount(document_of_loss, minlength=len(documents))
        return nats.tolist(), counts.tolist()

    def save_state(self, next_step: int) -> bytes:
        buffer = io.BytesIO()
        weights = [weight.detach() for weight in self._weights]
        torch.save((next_step, weights, self._optimizer.state_dict()), buffer)
        return buffer.getvalue()

    @torch.no_grad()
    def load_state(self, state: bytes) -> int:
        """Return the step to go on from."""
        next_step, weights, optimizer_state = torch.load(io.BytesIO(state), self._device, weights_only=True)
        for weight, saved in zip(self._weights, weights, strict=True):
            weight.copy_(saved)
        self._optimizer.load_state_dict(optimizer_state)
        return int(next_step)

    def _micro_batches(self, rows: list[Row]) -> Iterator[list[Row]]:
        """The rows must come longest first."""
        start = 0
        while start < len(rows):
            count = max(1, _MICRO_BATCH_TOKENS[self._device] // (len(rows[start].tokens) - 1))
            yield rows[start : start + count]
            start += count

    def _token_losses(self, rows: list[Row]) -> torch.Tensor:
        """Return the loss of each target token. Padding is on the right, where it needs no attention mask."""
        padded = np.zeros((2, len(rows), len(rows[0].tokens)), np.int64)
        for index, row in enumerate(rows):
            padded[:, index, : len(row.tokens)] = row.tokens, row.loss_mask
        tokens, loss_mask = torch.from_numpy(padded).to(self._device)
        is_target = loss_mask[:, 1:].bool()

        def keep_targets(head: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
            """Spare the head the positions that have no loss."""
            return inputs[0][is_target][None]

        with (
            self._model.get_output_embeddings().register_forward_pre_hook(keep_targets),
            torch.autocast(self._device, torch.bfloat16, self._autocast),
        ):
            logits = self._model(input_ids=tokens[:, :-1], use_cache=False).logits[0]
        return torch.nn.functional.cross_entropy(logits.float(), tokens[:, 1:][is_target], reduction="none")

    def _check_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"The loss of {self._name} is not finite. Lower --learning-rate, or check its weights."
            )
