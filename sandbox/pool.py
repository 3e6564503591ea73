"""The sandbox of one machine: threads that each keep warm jails and take programs from one queue."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from queue import SimpleQueue
from typing import Any, Self

from ..schemas.errors import RunError
from ..schemas.grading import Cache, Limits, Program, Verdict
from ..storage.cache import DiskCache
from .isolation import FILE_LAYERS, Isolation, establish
from .judge import Judge, Run
from .keeper import JailFault, Job, Keeper, Outcome
from .visibility import view

_ATTEMPTS = 3
_SPARE_THREADS = 6
_KEPT_JUDGES, _KEPT_BYTES = 128, 256 << 20

_Task = tuple[Future[Any], Callable[[Run], Any]]


class LocalSandbox:
    """Runs `workers` programs at a time. One that runs long stops counting, so it holds up no other."""

    def __init__(
        self,
        limits: Limits,
        workers: int | None = None,
        cache: Cache | None = None,
        choices: tuple[tuple[str, ...], ...] = FILE_LAYERS,
    ) -> None:
        view(limits.packages)  # a missing package is an error before any sample runs
        self._limits, self._cache = limits, cache
        workers = workers or len(os.sched_getaffinity(0))
        self.capacity = 64 * workers
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._judges: dict[str, Future[Judge]] = {}
        self._judges_lock = threading.Lock()
        self._turns = threading.Semaphore(workers - 1)  # the probing thread starts with one
        self._closed = False
        probed: Future[Isolation] = Future()
        self._threads = [threading.Thread(target=self._probe, args=(probed, choices), daemon=True)]
        self._threads[0].start()
        self.isolation = probed.result()
        self.layers = self.isolation.layers
        for _ in range(workers - 1 + max(workers, _SPARE_THREADS)):
            self._threads.append(threading.Thread(target=self._work, args=(self.isolation, {}), daemon=True))
            self._threads[-1].start()

    def submit(self, program: Program) -> Future[Verdict]:
        verdict: Future[Verdict] = Future()
        self._judge(program).add_done_callback(
            lambda judge: self._tasks.put((verdict, lambda run: judge.result().grade(program, run)))
        )
        return verdict

    def close(self) -> None:
        """End the running samples and every jail. Programs that were not graded get no verdict."""
        self._closed = True
        for _ in self._threads:
            self._tasks.put(None)
            self._turns.release()
        for thread in self._threads:
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _judge(self, program: Program) -> Future[Judge]:
        """Tests are compiled once, and the most recently used are kept."""
        problem = program.problem
        with self._judges_lock:
            judge = self._judges.pop(problem.grading_key, None)
            if judge is None:
                self._forget_old_judges()
                judge = Future()
                self._tasks.put((judge, lambda run: Judge(problem, self._limits, run, self._cache)))
            self._judges[problem.grading_key] = judge
        return judge

    def _forget_old_judges(self) -> None:
        sizes = [
            judge.result().size if judge.done() and not judge.exception() else 0
            for judge in self._judges.values()
        ]
        while len(sizes) > _KEPT_JUDGES or sum(sizes) > _KEPT_BYTES:
            del self._judges[next(iter(self._judges))], sizes[0]

    def _probe(self, probed: Future[Isolation], choices: tuple[tuple[str, ...], ...]) -> None:
        try:
            isolation, keeper = establish(choices)
        except Exception as error:
            probed.set_exception(error)
        else:
            probed.set_result(isolation)
            self._work(isolation, {(): keeper})

    def _work(self, isolation: Isolation, jails: dict[tuple[str, ...], Keeper]) -> None:
        has_turn = bool(jails)

        def give_way() -> None:
            nonlocal has_turn
            if self._closed:
                raise CancelledError
            if has_turn:
                has_turn = False
                self._turns.release()

        def run(job: Job, packages: tuple[str, ...]) -> Outcome:
            for _ in range(_ATTEMPTS):
                if self._closed:
                    raise CancelledError
                try:
                    if packages not in jails:
                        jails[packages] = Keeper(isolation.file_layers, packages)
                    return jails[packages].run(job, give_way)
                except (JailFault, OSError) as fault:
                    cause = fault
                    if packages in jails:
                        jails.pop(packages).close()
            raise RunError(f"The sandbox failed {_ATTEMPTS} times in a row: {cause}")

        while True:
            has_turn = has_turn or self._turns.acquire()
            task = self._tasks.get()
            if task is None or self._closed:
                break
            future, work = task
            try:
                future.set_result(work(run))
            except Exception as error:
                future.set_exception(error)
        for keeper in jails.values():
            keeper.close()


def local_sandbox(limits: Limits, workers: int | None) -> LocalSandbox:
    """Return a sandbox that keeps the outputs of reference solutions in this user's cache."""
    return LocalSandbox(limits, workers, DiskCache("outputs"))
