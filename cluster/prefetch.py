"""Downloads a model's weights to nodes before its replicas start there."""

from collections.abc import Iterable
from contextlib import suppress

import ray

from ..schemas.errors import StagewiseError
from ..schemas.generation import Checkpoint
from ..storage import checkpoints
from .runtime_env import runtime_env_options


def prefetch(checkpoint: Checkpoint, node_ids: Iterable[str]) -> None:
    """Start a download on each node, and return without waiting."""
    for node_id in node_ids:
        task = ray.remote(_fetch).options(
            num_cpus=0, label_selector={"ray.io/node-id": node_id}, **runtime_env_options()
        )
        task.remote(checkpoint)


def _fetch(checkpoint: Checkpoint) -> None:
    with suppress(StagewiseError):  # the replica meets the same error, and reports it
        checkpoints.fetch(checkpoint.base or checkpoint, weights=True)
