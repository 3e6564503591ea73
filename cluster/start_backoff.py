"""Keeps new actors off the GPUs and nodes where an actor failed to start, for a time that doubles."""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import ClassVar

from .resources import Node
from .tracked_actor import TrackedActor

FIRST_BACKOFF_SECONDS = 60.0  # doubles with every failure on the same node


class StartBackoff:
    """Remembers the dead actors that failed to start, and blocks the places that they had.

    Ray hands out a node's first free GPU, so the only way to avoid a bad GPU is to keep the dead actor's
    placement group. For an actor without GPUs, the whole node is avoided.
    """

    _blocked_by_any_pool: ClassVar[set[TrackedActor]] = set()

    def __init__(self) -> None:
        self.failures_by_node: Counter[str] = Counter()
        self._blocked_until: dict[TrackedActor, float] = {}

    def block(self, actor: TrackedActor) -> None:
        seconds = FIRST_BACKOFF_SECONDS * 2 ** self.failures_by_node[actor.node_id]
        self._blocked_until[actor] = time.monotonic() + seconds
        self.failures_by_node[actor.node_id] += 1
        self._blocked_by_any_pool.add(actor)

    def unblock(self, actors: Collection[TrackedActor]) -> None:
        for actor in actors:
            del self._blocked_until[actor]
            self._blocked_by_any_pool.remove(actor)
            actor.release_resources()

    def blocked(self) -> list[TrackedActor]:
        return list(self._blocked_until)

    def expired(self) -> list[TrackedActor]:
        return [actor for actor, until in self._blocked_until.items() if until < time.monotonic()]

    def blocked_node_ids(self) -> set[str]:
        return {actor.node_id for actor in self._blocked_until if actor.node_id and not actor.gpus}

    def without_blocked(self, nodes: list[Node]) -> list[Node]:
        """Leave out the blocked nodes, and subtract the blocked GPUs from the others.

        GPUs that other pools block count too, or two pools would wait for each other's forever.
        """
        blocked_node_ids = self.blocked_node_ids()
        blocked_actors = self._blocked_by_any_pool.copy()  # other pools' threads change the set
        usable = []
        for node in nodes:
            if node.id not in blocked_node_ids:
                blocked_gpus = sum(actor.gpus for actor in blocked_actors if actor.node_id == node.id)
                usable.append(replace(node, gpus=node.gpus - blocked_gpus))
        return usable
