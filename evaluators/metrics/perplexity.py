"""Cross-entropy, perplexity and bits per byte, for each document and pooled over all their tokens."""

import math
from collections.abc import Sequence

from ...schemas.errors import InputError
from ...schemas.requests import Answer, PerplexityRequest, Windows
from ...schemas.results import Metric
from .statistics import Ratio, exponential

_USUAL_WINDOW = 8192
_PART_CHARACTERS, _MOST_PARTS = 32 << 10, 64


def choose_windows(size: int | None, stride: int | None, bos: bool, model_window: int) -> Windows:
    size = size or min(model_window, max(_USUAL_WINDOW, stride or 0))
    if size > model_window:
        raise InputError(f"--window {size} is above the model's window of {model_window} tokens")
    if stride and stride > size:
        raise InputError(f"--stride {stride} is above the window of {size}, and would leave tokens unscored")
    return Windows(size, stride or size, bos)


def excerpts(text: str, windows: Windows) -> list[PerplexityRequest]:
    parts = min(math.ceil(len(text) / _PART_CHARACTERS), _MOST_PARTS)
    return [PerplexityRequest(text, windows, part, parts) for part in range(parts)]


class Pool:
    def __init__(self) -> None:
        self.tokens = self.bytes = 0
        self._per_token, self._per_byte, self._squares = Ratio(), Ratio(), 0.0

    def add(self, size: int, answers: Sequence[Answer]) -> dict[str, float | None]:
        """Take a document of `size` bytes, and return its own scores."""
        tokens, nats = sum(answer.tokens for answer in answers), -sum(a.loglikelihoods[0] for a in answers)
        size -= sum(answer.lost_bytes for answer in answers)
        if tokens:
            self.tokens, self.bytes = self.tokens + tokens, self.bytes + size
            self._squares += sum(answer.squares for answer in answers)
            self._per_token.add(nats, tokens)
            self._per_byte.add(nats / math.log(2), size)
        return {
            "tokens": tokens,
            "bytes": size,
            "loglikelihood": -nats,
            "cross_entropy": nats / tokens if tokens else None,
            "perplexity": math.exp(min(nats / tokens, 700)) if tokens else None,
            "bits_per_byte": nats / math.log(2) / size if tokens and size else None,
        }

    def metrics(self) -> dict[str, Metric]:
        if not (self.tokens and self.bytes):
            raise InputError("The corpus has no token to score: with --no-bos, a document needs two")
        entropy, bits = self._per_token.metric(), self._per_byte.metric()
        if self._per_token.count == 1:  # the interval of a single document is over its tokens
            entropy = Ratio.of_mean(self.tokens, entropy.value * self.tokens, self._squares).metric()
            scale = self.tokens / self.bytes / math.log(2)
            bits = Metric(
                bits.value, min(bits.value, entropy.low * scale), max(bits.value, entropy.high * scale)
            )
        return {"perplexity": exponential(entropy), "cross_entropy": entropy, "bits_per_byte": bits}
