"""Cross-entropy, perplexity and bits per byte, for each document and pooled over all their tokens."""

import math
from collections.abc import Sequence

from ...schemas.errors import InputError
from ...schemas.requests import Answer, PerplexityRequest, Windows
from ...schemas.results import Metric
from .statistics import Ratio, capped_exp, exponential

_DEFAULT_WINDOW = 8192
_PART_CHARACTERS = 32 << 10
_MAX_PARTS = 64


def choose_windows(size: int | None, stride: int | None, bos: bool, model_window: int) -> Windows:
    size = size or min(model_window, max(_DEFAULT_WINDOW, stride or 0))
    if size > model_window:
        raise InputError(f"--window {size} is above the model's window of {model_window} tokens")
    if stride and stride > size:
        raise InputError(f"--stride {stride} is above the window of {size}, and would leave tokens unscored")
    return Windows(size, stride or size, bos)


def perplexity_requests(text: str, windows: Windows) -> list[PerplexityRequest]:
    """Split the scoring of a long document into several requests, so that replicas can share it."""
    parts = min(math.ceil(len(text) / _PART_CHARACTERS), _MAX_PARTS)
    return [PerplexityRequest(text, windows, part, parts) for part in range(parts)]


class PerplexityTotals:
    """Pools the log-likelihoods of documents into the metrics of their corpus."""

    def __init__(self) -> None:
        self.tokens = self.bytes = 0
        self._per_token = Ratio()
        self._per_byte = Ratio()
        self._squares = 0.0  # of all tokens' losses

    def add(self, size: int, answers: Sequence[Answer]) -> dict[str, float | None]:
        """Add a document of `size` bytes, and return that document's scores."""
        tokens = sum(answer.tokens for answer in answers)
        nats = -sum(answer.loglikelihoods[0] for answer in answers)
        size -= sum(answer.lost_bytes for answer in answers)
        if tokens:
            self.tokens += tokens
            self.bytes += size
            self._squares += sum(answer.squares for answer in answers)
            self._per_token.add(nats, tokens)
            self._per_byte.add(nats / math.log(2), size)
        return {
            "tokens": tokens,
            "bytes": size,
            "loglikelihood": -nats,
            "cross_entropy": nats / tokens if tokens else None,
            "perplexity": capped_exp(nats / tokens) if tokens else None,
            "bits_per_byte": nats / math.log(2) / size if tokens and size else None,
        }

    def metrics(self) -> dict[str, Metric]:
        if not (self.tokens and self.bytes):
            raise InputError("The corpus has no token to score: with --no-bos, a document needs two")
        entropy = self._per_token.metric()
        bits = self._per_byte.metric()
        if self._per_token.count == 1:  # the interval of a single document is over its tokens
            entropy = Ratio.of_mean(self.tokens, entropy.value * self.tokens, self._squares).metric()
            scale = self.tokens / self.bytes / math.log(2)
            bits = Metric(
                bits.value, min(bits.value, entropy.low * scale), max(bits.value, entropy.high * scale)
            )
        return {"perplexity": exponential(entropy), "cross_entropy": entropy, "bits_per_byte": bits}
