"""Joining futures without a thread that waits."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import count


def when_all[Before, After](
    futures: Sequence[Future[Before]], then: Callable[[list[Before]], After]
) -> Future[After]:
    joined: Future[After] = Future()
    arrivals = count()

    def arrive(_: object = None) -> None:
        if next(arrivals) == len(futures):
            try:
                joined.set_result(then([future.result() for future in futures]))
            except Exception as error:
                joined.set_exception(error)

    for future in futures:
        future.add_done_callback(arrive)
    arrive()
    return joined
