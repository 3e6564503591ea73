"""Steps that any one member of a crew may run on its worker, loaded or not, such as reading a config."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .faults import ATTEMPTS, explained
from .members import Member, Order


class Query(Order):
    """Its task is the step. Its failures are those on members that were ready."""

    def __init__(self, step: Callable[[Any], Any]) -> None:
        super().__init__(step, 0, None)
        self.asked: set[Member] = set()
        self.running_on: set[Member] = set()
        self.error: Exception | None = None  # the latest


class Queries:
    def __init__(self, role: str) -> None:
        self._role = role
        self._queries: list[Query] = []

    @contextmanager
    def adding(self, step: Callable[[Any], Any]) -> Iterator[Query]:
        self._queries.append(query := Query(step))
        try:
            yield query
        finally:
            self._queries.remove(query)

    def unanswered(self) -> list[Query]:
        return [query for query in list(self._queries) if not query.has_ended]

    def running_on(self, member: Member) -> list[Query]:
        return [query for query in self.unanswered() if member in query.running_on]

    def assign(self, placed: list[Member]) -> Iterator[tuple[Query, Member]]:
        """Say who is to be asked what. Once a member is ready, a query that keeps failing ends alone."""
        ready = [member for member in placed if member.capacity]
        for query in self.unanswered():
            untried = [member for member in ready or placed if member not in query.asked]
            if query.error and not ready:
                chosen = untried  # all at once, or a large cluster would take long to fail
            elif query.running_on:
                continue
            elif query.error and (query.failures >= ATTEMPTS or not untried):
                query.end(error=explained(self._role, query.error))
                continue
            else:
                chosen = untried[:1]
            for member in chosen:
                query.asked.add(member)
                query.running_on.add(member)
                yield query, member

    def end_failed(self) -> bool:
        """End those that have met an error. Return whether there were any."""
        failed = [(query, query.error) for query in self.unanswered() if query.error]
        for query, error in failed:
            query.end(error=explained(self._role, error))
        return bool(failed)
