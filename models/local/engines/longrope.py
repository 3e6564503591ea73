"""LongRoPE (Phi-3) rotates a text within the original length by short factors, and a longer one by long ones.

vLLM takes one set for a whole engine, by `max_model_len`. So the requests for each set take turns.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any


def original_length(text_config: Any) -> int | None:
    """Return the most tokens that get the short factors, or None if the model has one set."""
    rope = getattr(text_config, "rope_parameters", None) or {}
    return int(rope["original_max_position_embeddings"]) if rope.get("rope_type") == "longrope" else None


class FactorSwitch:
    """Requests for the current factors run at once. The others wait until the engine is empty."""

    def __init__(self, use_factors: Callable[[bool], Awaitable[object]]) -> None:
        self._use_factors = use_factors
        self._is_long = True
        self._running_count = 0
        self._changed = asyncio.Condition()

    @asynccontextmanager
    async def using(self, is_long: bool) -> AsyncIterator[None]:
        """Wait until the engine has the long or the short factors, and keep them for the block."""
        async with self._changed:
            await self._changed.wait_for(lambda: self._is_long == is_long or not self._running_count)
            if self._is_long != is_long:
                await self._use_factors(is_long)
                self._is_long = is_long
            self._running_count += 1
        try:
            yield
        finally:
            async with self._changed:
                self._running_count -= 1
                if not self._running_count:
                    self._changed.notify_all()
