"""Embeds texts with any transformers model. A long text is the mean of all its windows."""

import json
import threading
from concurrent.futures import Future
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import torch
from transformers import AutoModel, AutoTokenizer

from ....schemas.requests import Answer
from ....schemas.rows import as_list
from .loading import for_inference

_MAX_WINDOW = 512  # tokens
_BATCH_TOKENS = {"cpu": 2048, "cuda": 32768}
# A text with a larger share of unknown tokens gets no embedding: all texts in its script would look alike.
_MAX_UNKNOWN_SHARE = 0.2

_POOLING_FLAGS = {
    "cls_token": "cls",
    "lasttoken": "lasttoken",
    "mean_tokens": "mean",
    "max_tokens": "max",
    "weightedmean_tokens": "weightedmean",
}


class _Window(NamedTuple):
    ids: list[int]
    text_index: int


class Embedder:
    def __init__(
        self, folder: str, dtype: str, device: str, max_length: int, trust_remote_code: bool = False
    ) -> None:
        self.progress = 0  # forward passes so far
        self._pooling = _pooling_mode(_read_json(Path(folder, "1_Pooling", "config.json")))
        self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
        model = AutoModel.from_pretrained(
            folder, dtype=getattr(torch, dtype), trust_remote_code=trust_remote_code
        )
        self._model = for_inference(model, dtype, device)
        trained_window = _read_json(Path(folder, "sentence_bert_config.json")).get("max_seq_length")
        self._window = min(trained_window or _MAX_WINDOW, max_length, _MAX_WINDOW)
        self._batch_tokens = _BATCH_TOKENS[device]
        self.capacity = self._batch_tokens // 2
        self._waiting: SimpleQueue[tuple[str, Future[Answer]] | None] = SimpleQueue()  # None ends the thread
        threading.Thread(target=self._serve, daemon=True).start()

    def submit(self, text: str) -> Future[Answer]:
        future: Future[Answer] = Future()
        self._waiting.put((text, future))
        return future

    def close(self) -> None:
        self._waiting.put(None)

    def _serve(self) -> None:
        while first := self._waiting.get():
            requests = [first]
            for _ in range(self._waiting.qsize()):
                request = self._waiting.get()
                if request is None:  # it is closed
                    return
                requests.append(request)
            try:
                answers = self._embed([text for text, _ in requests])
            except Exception as error:
                for _, future in requests:
                    future.set_exception(error)
            else:
                for (_, future), answer in zip(requests, answers, strict=True):
                    future.set_result(answer)

    @torch.inference_mode()
    def _embed(self, texts: list[str]) -> list[Answer]:
        """An answer's `total` is 1 if the model was trained to embed, and 0 if not."""
        windows = self._split_into_windows(texts)
        token_counts = [0] * len(texts)
        unknown_counts = [0] * len(texts)
        for window in windows:
            token_counts[window.text_index] += len(window.ids) - self._tokenizer.num_special_tokens_to_add()
            unknown_counts[window.text_index] += window.ids.count(self._tokenizer.unk_token_id)

        sums = torch.zeros(len(texts), self._model.config.get_text_config().hidden_size)
        windows.sort(key=lambda window: len(window.ids))  # so that a batch needs little padding
        while windows:
            batch_size = max(1, self._batch_tokens // len(windows[-1].ids))
            batch = [windows.pop() for _ in range(min(batch_size, len(windows)))]
            text_indexes = torch.tensor([window.text_index for window in batch])
            sums.index_add_(0, text_indexes, self._pooled([window.ids for window in batch]))
        if not sums.isfinite().all():
            raise FloatingPointError("the embeddings are not finite; try --dtype float32")

        is_trained = 1.0 if self._pooling else 0.0
        answers = []
        for vector_sum, tokens, unknown in zip(sums, token_counts, unknown_counts, strict=True):
            is_unreadable = unknown > _MAX_UNKNOWN_SHARE * tokens
            vector = b"" if is_unreadable else (vector_sum / tokens).numpy().tobytes()
            answers.append(Answer([], [], tokens, total=is_trained, vector=vector))
        return answers

    def _split_into_windows(self, texts: list[str]) -> list[_Window]:
        encoding = self._tokenizer(
            texts, truncation=True, max_length=self._window, return_overflowing_tokens=True
        )
        pairs = zip(encoding["input_ids"], encoding["overflow_to_sample_mapping"], strict=True)
        return [_Window(ids, text_index) for ids, text_index in pairs if ids]

    def _pooled(self, rows: list[list[int]]) -> torch.Tensor:
        """Return every row's embedding times its length. The first row is the longest."""
        device = self._model.device
        width = len(rows[0])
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


def _read_json(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_text())) if path.exists() else {}
