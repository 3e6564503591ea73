"""Joining futures without a thread that waits."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from itertools import count


def when_all[Before, After](
    futures: Sequence[Future[Before]], then: Callable[[list[Before]], After]
) -> Future[After]:
    """Return a future of `then(results)`. If a future or `then` raises, it holds that error."""
    joined: Future[After] = Future()
    calls = count()  # `next` is atomic, so this needs no lock

    def finish_if_last(_: object = None) -> None:
        if next(calls) == len(futures):
            try:
                joined.set_result(then([future.result() for future in futures]))
            except Exception as error:
                joined.set_exception(error)

    for future in futures:
        future.add_done_callback(finish_if_last)
    finish_if_last()  # one more call than there are futures, so that an empty list finishes too
    return joined
