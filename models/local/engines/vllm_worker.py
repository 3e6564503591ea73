"""Methods that vLLM adds to its workers, which hold the model. The engine calls them by name."""

from functools import cache
from typing import Any, NamedTuple

import torch


class _Table(NamedTuple):
    """Numbers that the model reads its rotations from, and what they are with each set of factors."""

    live: torch.Tensor
    short: torch.Tensor
    long: torch.Tensor


class WorkerExtension:
    get_model: Any

    def has_output_layer(self) -> bool:
        """Some of vLLM's models always use the embeddings in its place."""
        from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

        return any(isinstance(module, ParallelLMHead) for module in self.get_model().modules())

    @torch.inference_mode()
    def use_rope_factors(self, long: bool) -> None:
        """The tables change in place, since compiled code and CUDA graphs hold their addresses."""
        for table in _rope_tables(self.get_model()):
            table.live.copy_(table.long if long else table.short)


@cache
def _rope_tables(model: torch.nn.Module) -> list[_Table]:
    """The engine has started with the long factors."""
    tables = []
    module: Any
    for module in model.modules():
        if hasattr(module, "long_short_cos_sin_cache"):  # vLLM's own: the short rows, then the long ones
            original = module.original_max_position_embeddings
            rows = module.long_short_cos_sin_cache
            live = rows[original : 2 * original]
            tables.append(_Table(live, rows[: len(live)], live.clone()))
        elif hasattr(module, "original_inv_freq"):  # a model of transformers, which vLLM runs
            tables.append(_Table(module.inv_freq, module.original_inv_freq, module.inv_freq.clone()))
    return tables
