"""What a crew knows of each task, and of each of its actors."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .actor import BEGUN_SHARE
from .quarantine import Post
from .stalls import StallWatch


class Order:
    """A task, and its future with one callback. A real `Future` would be half of the driver's cost for it."""

    __slots__ = ("_callback", "_outcome", "failures", "losses", "task", "weight", "withdrawn")
    _ending = threading.Lock()

    def __init__(self, task: Any, weight: int, withdrawn: threading.Event | None) -> None:
        """`withdrawn` is set once its job has ended."""
        self.task, self.weight, self.withdrawn = task, weight, withdrawn
        self.failures = self.losses = 0  # the latter, of actors that held it
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._callback: Callable[[Order], object] | None = None

    def end(self, answer: Any = None, error: BaseException | None = None) -> None:
        with self._ending:
            self._outcome, callback, self._callback = self._outcome or (answer, error), self._callback, None
        if callback:
            callback(self)

    def add_done_callback(self, callback: Callable[[Order], object]) -> None:
        with self._ending:
            if not self._outcome:
                self._callback = callback
                return
        callback(self)

    def result(self, timeout: float | None = None) -> Any:
        if not self._outcome:
            ended = threading.Event()
            self.add_done_callback(lambda _: ended.set())
            ended.wait(timeout)
        answer, error = self._outcome or (None, TimeoutError())
        if error:
            raise error
        return answer

    @property
    def has_ended(self) -> bool:
        return bool(self._outcome)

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
    is_leaving: bool = False  # its node is draining
    watch: StallWatch = field(default_factory=StallWatch)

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
