"""What a crew knows of each task, and of each of its actors."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from .host import BEGUN_SHARE
from .staffing import Post


@dataclass(slots=True)
class Order:
    task: Any
    future: Future[Any]
    weight: int
    withdrawn: threading.Event | None  # set once its job has ended
    failures: int = 0
    losses: int = 0  # of actors that held it

    @property
    def goes_alone(self) -> bool:
        """Only then does a further loss show whether this task is the cause."""
        return self.losses >= 2


@dataclass(eq=False)
class Member:
    post: Post
    capacity: int = 0  # until it is ready
    load: int = 0
    orders: dict[int, Order] = field(default_factory=dict)
    idle_since: float = field(default_factory=time.monotonic)
    is_alone: bool = False
    is_giving: bool = False

    @property
    def holds_back(self) -> bool:
        """Whether it has tasks that it has not begun."""
        return len(self.orders) > 1 and self.load > BEGUN_SHARE * self.capacity + 1

    def fill(self, waiting: deque[Order], most: int, numbers: Iterator[int]) -> list[tuple[int, int, Any]]:
        """Take what it has room for, and return that as the batch for its actor."""
        batch = []
        while waiting and not self.is_alone and self.load < self.capacity and len(self.orders) < most:
            if waiting[0].goes_alone and self.load:
                break
            order = waiting.popleft()
            if not (order.withdrawn and order.withdrawn.is_set()):
                self.orders[number := next(numbers)] = order
                self.load, self.is_alone = self.load + order.weight, order.goes_alone
                batch.append((number, order.weight, order.task))
        return batch

    def take_back(self, number: int) -> Order:
        order = self.orders.pop(number)
        self.load -= order.weight
        if not self.load:
            self.idle_since, self.is_alone = time.monotonic(), False
        return order
