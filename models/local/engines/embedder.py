"""Embeds texts with any transformers model. A long text is the mean of all its windows."""

import json
import threading
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

from ....schemas.requests import Answer
from ....schemas.rows import as_list
from .loading import for_inference

_LONGEST = 512
_BATCH_TOKENS = {"cpu": 2048, "cuda": 32768}
_MOST_UNKNOWN = 0.2  # of a text's tokens; above that, the model cannot tell it from others in its script

_POOLING_FLAGS = {
    "cls_token": "cls",
    "lasttoken": "lasttoken",
    "mean_tokens": "mean",
    "max_tokens": "max",
    "weightedmean_tokens": "weightedmean",
}


class Embedder:
    def __init__(
        self, folder: str, dtype: str, device: str, longest: int, trust_remote_code: bool = False
    ) -> None:
        self.progress = 0  # forward passes so far
        self._pooling = _pooling_mode(_read(Path(folder, "1_Pooling", "config.json")))
        self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
        model = AutoModel.from_pretrained(
            folder, dtype=getattr(torch, dtype), trust_remote_code=trust_remote_code
        )
        self._model = for_inference(model, dtype, device)
        own = _read(Path(folder, "sentence_bert_config.json")).get("max_seq_length") or _LONGEST
        self._length = min(own, longest, _LONGEST)
        self._budget, self.capacity = _BATCH_TOKENS[device], _BATCH_TOKENS[device] // 2
        self._waiting: SimpleQueue[tuple[str, Future[Answer]] | None] = SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, text: str) -> Future[Answer]:
        self._waiting.put((text, future := Future[Answer]()))
        return future

    def close(self) -> None:
        self._waiting.put(None)

    def _serve(self) -> None:
        while first := self._waiting.get():
            taken = [first, *filter(None, (self._waiting.get() for _ in range(self._waiting.qsize())))]
            try:
                answers = self._embed([text for text, _ in taken])
            except Exception as error:
                for _, future in taken:
                    future.set_exception(error)
            else:
                for (_, future), answer in zip(taken, answers, strict=True):
                    future.set_result(answer)

    @torch.inference_mode()
    def _embed(self, texts: list[str]) -> list[Answer]:
        """An answer's `total` is 1 if the model was trained to embed."""
        found = self._tokenizer(
            texts, truncation=True, max_length=self._length, return_overflowing_tokens=True
        )
        windows = [
            own for own in zip(found["input_ids"], found["overflow_to_sample_mapping"], strict=True) if own[0]
        ]
        windows.sort(key=lambda own: len(own[0]))
        sums = torch.zeros(len(texts), self._model.config.get_text_config().hidden_size)
        tokens, unknown = [0] * len(texts), [0] * len(texts)
        for ids, owner in windows:
            tokens[owner] += len(ids) - self._tokenizer.num_special_tokens_to_add()
            unknown[owner] += ids.count(self._tokenizer.unk_token_id)
        while windows:
            batch = [
                windows.pop() for _ in range(min(len(windows), max(1, self._budget // len(windows[-1][0]))))
            ]
            sums.index_add_(
                0, torch.tensor([owner for _, owner in batch]), self._pooled([ids for ids, _ in batch])
            )
        if not sums.isfinite().all():
            raise FloatingPointError("the embeddings are not finite; try --dtype float32")
        return [
            Answer(
                [],
                [],
                count,
                total=bool(self._pooling) * 1.0,
                vector=b"" if lost > _MOST_UNKNOWN * count else (own / count).numpy().tobytes(),
            )
            for own, count, lost in zip(sums, tokens, unknown, strict=True)
        ]

    def _pooled(self, rows: list[list[int]]) -> torch.Tensor:
        """Return each row's embedding times its length."""
        device, width = self._model.device, len(rows[0])
        lengths = torch.tensor(list(map(len, rows)), device=device)
        mask = torch.arange(width, device=device) < lengths[:, None]
        ids = torch.tensor([row + row[-1:] * (width - len(row)) for row in rows], device=device)
        states: torch.Tensor = self._model(ids, attention_mask=mask.long()).last_hidden_state.float()
        self.progress += 1
        match self._pooling:
            case "cls":
                pooled = states[:, 0]
            case "lasttoken":
                pooled = states[torch.arange(len(rows)), lengths - 1]
            case "max":
                pooled = states.masked_fill(~mask[..., None], -torch.inf).amax(1)
            case "weightedmean":  # by position
                shares = mask * torch.arange(1, width + 1, device=device)
                pooled = (states * shares[..., None]).sum(1) / shares.sum(1, keepdim=True)
            case _:
                return (states * mask[..., None]).sum(1).cpu()
        return (pooled * lengths[:, None]).cpu()


def _pooling_mode(config: dict[str, Any]) -> str | None:
    """sentence-transformers names the mode, or has a flag for each. Of several, the first is taken."""
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if config.get(f"pooling_mode_{flag}")]
    modes = as_list(config.get("pooling_mode") or flagged or "mean")
    return str(modes[0]) if config else None


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text())) if path.exists() else {}
