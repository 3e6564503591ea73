"""Methods that vLLM adds to its workers, which hold the model. The engine calls them by name."""

from functools import cache
from typing import Any, NamedTuple

import torch


class _RopeTable(NamedTuple):
    """A tensor from which the model reads its rotations, and its values with the short and long factors."""

    live: torch.Tensor
    short: torch.Tensor
    long: torch.Tensor


class WorkerExtension:
    get_model: Any

    def has_output_layer(self) -> bool:
        """Some of vLLM's models have none, and always use the input embeddings instead."""
        from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

        return any(isinstance(module, ParallelLMHead) for module in self.get_model().modules())

    @torch.inference_mode()
    def use_rope_factors(self, long: bool) -> None:
        """The tables change in place, since compiled code and CUDA graphs hold their addresses."""
        for table in _rope_tables(self.get_model()):
            table.live.copy_(table.long if long else table.short)


@cache
def _rope_tables(model: torch.nn.Module) -> list[_RopeTable]:
    """The first call finds the long factors in the tables, since the engine starts with those."""
    tables = []
    module: Any
    for module in model.modules():
        if hasattr(module, "long_short_cos_sin_cache"):  # vLLM's own: the short rows, then the long ones
            original = module.original_max_position_embeddings
            rows = module.long_short_cos_sin_cache
            live = rows[original : 2 * original]
            tables.append(_RopeTable(live, rows[: len(live)], live.clone()))
        elif hasattr(module, "original_inv_freq"):  # a model of transformers, which vLLM runs
            tables.append(_RopeTable(module.inv_freq, module.original_inv_freq, module.inv_freq.clone()))
    return tables
