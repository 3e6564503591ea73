"""Many sequences in one forward pass with no padding, and each shared prefix computed once.

The sequences form a prefix tree, whose tokens are laid out depth first. Then token i sees token j exactly if
j <= i < ends[j], where ends[j] is the end of the subtree of j.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from rapidfuzz.distance import Prefix

from ....schemas.generation import Span
from .attention import Attention, Window, additive_mask
from .open_model import OpenModel

Indexes = NDArray[np.int64]
# Attention runs on blocks of this many tokens. A CPU pays for what is masked, and a GPU for each kernel.
_BLOCK = {"cpu": 128, "cuda": 1024}
_WORTH_SHARING = 32


shared_length: Callable[[Sequence[int], Sequence[int]], int] = Prefix.similarity


class Pass(NamedTuple):
    """One call of the model that covers some spans."""

    run: Callable[[], torch.Tensor]
    rows: list[Indexes]  # for each span, the flat positions that predict its scored tokens


class _Block(NamedTuple):
    queries: slice
    keys: slice | torch.Tensor
    visible: torch.Tensor | None  # None is plain causal attention


class Tree:
    """Keeps the keys and values of the last context, since the next batch often has the same shots."""

    def __init__(self, model: OpenModel) -> None:
        self._model = model
        self._context: tuple[int, ...] = ()
        self._cache: list[torch.Tensor] = []  # keys and values of each layer in turn

    def forget(self) -> None:
        self._context, self._cache = (), []

    def plan(self, spans: Sequence[Span]) -> Pass:
        # What all spans share, short of any scored position, whose hidden state is not kept.
        known = min(min(shared_length(self._context, span.tokens), span.start - 1) for span in spans)
        # A few shared tokens, such as BOS, are not worth losing plain causal attention on a long text.
        known *= known * _WORTH_SHARING >= max(len(span.tokens) for span in spans)
        previous, path = self._context[:known], np.arange(known)
        tokens, positions, heads = list(previous), list(range(known)), []
        ends = np.zeros(known + sum(len(span.tokens) for span in spans), np.int64)
        paths: dict[int, Indexes] = {}
        for at in sorted(range(len(spans)), key=lambda at: spans[at].tokens[:-1]):
            inputs = spans[at].tokens[:-1]
            shared = shared_length(previous, inputs)
            if not known and shared * _WORTH_SHARING < len(inputs):
                shared = 0
            heads.append(len(tokens))
            path = np.concatenate([path[:shared], np.arange(len(inputs) - shared) + len(tokens)])
            tokens += inputs[shared:]
            positions += range(shared, len(inputs))
            previous, paths[at], ends[path] = inputs, path, len(tokens)
        blocks = self._blocks([*heads, len(tokens)], ends, known)
        context = spans[-1].tokens[: spans[-1].start - 1]
        kept = self._tensor(paths[len(spans) - 1][: len(context)])

        all_positions, longest = self._tensor(np.array(positions)), max(positions) + 1

        @cache
        def masks(window: Window | None, dtype: torch.dtype) -> list[torch.Tensor | None]:
            found: list[torch.Tensor | None] = []
            for rows, seen, visible in blocks:
                if visible is not None and window and window.size < longest:
                    visible = visible & window.reaches(all_positions[known:][rows, None], all_positions[seen])
                found.append(None if visible is None else additive_mask(visible, dtype))
            return found

        def run() -> torch.Tensor:
            earlier, self._context, self._cache = iter(self._cache), context, []

            def attend(
                attention: Attention, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
            ) -> torch.Tensor:
                if known:
                    key, value = (torch.cat([next(earlier)[:, :, :known], new], 2) for new in (key, value))
                self._cache += [key[:, :, kept], value[:, :, kept]]
                outputs = []
                for (rows, seen, _), mask in zip(blocks, masks(attention.window, query.dtype), strict=True):
                    inputs = query[:, :, rows], key[:, :, seen], value[:, :, seen]
                    outputs.append(
                        attention.causal(*inputs) if mask is None else attention.masked(*inputs, mask)
                    )
                return torch.cat(outputs, 1)

            new_tokens = self._tensor(np.array([tokens[known:]]))
            return self._model(new_tokens, all_positions[None, known:], attend, keep=0)

        return Pass(run, [paths[at][span.start - 1 :] - known for at, span in enumerate(spans)])

    def _blocks(self, heads: list[int], ends: Indexes, known: int) -> list[_Block]:
        """`heads` are where each sequence's own tokens start. A block holds whole runs of those."""
        cuts = [known]
        for head, following in pairwise(heads):
            if head > cuts[-1] and following - cuts[-1] > _BLOCK[self._model.device.type]:
                cuts.append(head)
        blocks = []
        for start, stop in pairwise(sorted({*cuts, heads[-1]})):
            rows, own = slice(start - known, stop - known), np.arange(start, stop)
            seen = np.concatenate([np.flatnonzero(ends[:start] > start), own])
            if len(seen) == len(own) and ends[own].min() >= stop:
                blocks.append(_Block(rows, slice(start, stop), None))
            else:
                visible = self._tensor((seen <= own[:, None]) & (own[:, None] < ends[seen]))
                blocks.append(_Block(rows, self._tensor(seen), visible))
        return blocks

    def _tensor(self, values: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(values).to(self._model.device)
