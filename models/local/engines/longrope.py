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


class FactorTurns:
    """Requests for the set in use go ahead. The set changes once none of them is left in the engine."""

    def __init__(self, use_factors: Callable[[bool], Awaitable[object]]) -> None:
        self._use_factors = use_factors
        self._is_long = True
        self._running = 0
        self._changed = asyncio.Condition()

    @asynccontextmanager
    async def turn(self, is_long: bool) -> AsyncIterator[None]:
        async with self._changed:
            await self._changed.wait_for(lambda: self._is_long == is_long or not self._running)
            if self._is_long != is_long:
                await self._use_factors(is_long)
                self._is_long = is_long
            self._running += 1
        try:
            yield
        finally:
            async with self._changed:
                self._running -= 1
                if not self._running:
                    self._changed.notify_all()
