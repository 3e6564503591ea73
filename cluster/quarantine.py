"""The places where a crew's actors could not start. The next actor goes elsewhere."""

import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import ray
from ray.util.placement_group import remove_placement_group

from .resources import Node

FIRST_HOLD_SECONDS = 60.0  # it doubles with each failure on the node


@dataclass(eq=False)
class Post:
    """An actor and its place."""

    actor: Any
    gpus: float
    node: str = ""  # where it is, or is meant to be
    is_placed: bool = False
    group: Any = None

    def end_actor(self) -> None:
        """If the actor does not respond, Ray kills it, and its process group with it."""
        ray.kill(self.actor)

    def release(self) -> None:
        if self.group:
            remove_placement_group(self.group)


class Quarantine:
    """Ray hands out a node's first free GPU, so a bad one can only be avoided by keeping it reserved.

    An actor without GPUs avoids the whole node. A place is tried again later, in case the fault has passed.
    """

    _all_held: ClassVar[set[Post]] = set()  # by any of this driver's crews

    def __init__(self) -> None:
        self.failures: Counter[str] = Counter()  # by node
        self._held_until: dict[Post, float] = {}

    def hold(self, post: Post) -> None:
        self._held_until[post] = time.monotonic() + FIRST_HOLD_SECONDS * 2 ** self.failures[post.node]
        self.failures[post.node] += 1
        self._all_held.add(post)

    def expired(self) -> list[Post]:
        return [post for post, until in self._held_until.items() if until < time.monotonic()]

    def held(self) -> list[Post]:
        return list(self._held_until)

    def release(self, posts: Collection[Post]) -> None:
        for post in posts:
            del self._held_until[post]
            self._all_held.remove(post)
            post.release()

    def avoided_nodes(self) -> set[str]:
        return {post.node for post in self._held_until if post.node and not post.gpus}

    def remaining(self, nodes: list[Node]) -> list[Node]:
        """Return what the nodes still offer. Other crews' holds count too, or two crews would deadlock."""
        avoided, held = self.avoided_nodes(), self._all_held.copy()
        return [
            replace(node, gpus=node.gpus - sum(post.gpus for post in held if post.node == node.id))
            for node in nodes
            if node.id not in avoided
        ]
