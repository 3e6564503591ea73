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
from .grader import ProblemGrader, Run
from .isolation import FILE_LAYERS, Isolation, establish
from .jail_process import JailFault, JailProcess, Job, Outcome
from .visibility import visible_files

_ATTEMPTS = 3
_SPARE_THREADS = 6  # at least; they take over the slots that slow programs release
_QUEUED_PER_WORKER = 64  # programs that callers should keep in flight
_MAX_CACHED_GRADERS = 128
_MAX_CACHED_BYTES = 256 << 20

_WorkItem = tuple[Future[Any], Callable[[Run], Any]]


class LocalSandbox:
    """Runs `workers` programs at a time. A slow program releases its slot, so it holds up no other."""

    def __init__(
        self,
        limits: Limits,
        workers: int | None = None,
        cache: Cache | None = None,
        choices: tuple[tuple[str, ...], ...] = FILE_LAYERS,
    ) -> None:
        visible_files(limits.packages)  # a missing package is an error before any sample runs
        self._limits = limits
        self._cache = cache
        workers = workers or len(os.sched_getaffinity(0))
        self.capacity = _QUEUED_PER_WORKER * workers
        self._queue: SimpleQueue[_WorkItem | None] = SimpleQueue()
        self._graders: dict[str, Future[ProblemGrader]] = {}
        self._graders_lock = threading.Lock()
        self._slots = threading.Semaphore(workers - 1)  # the probing thread starts with one
        self._closed = False
        probed: Future[Isolation] = Future()
        self._threads = [threading.Thread(target=self._probe, args=(probed, choices), daemon=True)]
        self._threads[0].start()
        self.isolation = probed.result()
        self.layers = self.isolation.layers
        thread_count = workers + max(workers, _SPARE_THREADS)
        while len(self._threads) < thread_count:
            thread = threading.Thread(target=self._work, args=(self.isolation, {}), daemon=True)
            self._threads.append(thread)
            thread.start()

    def submit(self, program: Program) -> Future[Verdict]:
        verdict: Future[Verdict] = Future()

        def enqueue(grader: Future[ProblemGrader]) -> None:
            self._queue.put((verdict, lambda run: grader.result().grade(program, run)))

        self._grader_for(program).add_done_callback(enqueue)
        return verdict

    def close(self) -> None:
        """End the running samples and every jail. Programs that were not graded get no verdict."""
        self._closed = True
        for _ in self._threads:
            self._queue.put(None)
            self._slots.release()
        for thread in self._threads:
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _grader_for(self, program: Program) -> Future[ProblemGrader]:
        """Return the problem's grader. Making one compiles its tests, so the most recently used are kept."""
        problem = program.problem
        with self._graders_lock:
            grader = self._graders.pop(problem.grading_key, None)
            if grader is None:
                self._evict_graders()
                grader = Future()
                self._queue.put((grader, lambda run: ProblemGrader(problem, self._limits, run, self._cache)))
            self._graders[problem.grading_key] = grader
        return grader

    def _evict_graders(self) -> None:
        sizes = [
            grader.result().size if grader.done() and not grader.exception() else 0
            for grader in self._graders.values()
        ]
        while len(sizes) > _MAX_CACHED_GRADERS or sum(sizes) > _MAX_CACHED_BYTES:
            oldest = next(iter(self._graders))
            del self._graders[oldest]
            del sizes[0]

    def _probe(self, probed: Future[Isolation], choices: tuple[tuple[str, ...], ...]) -> None:
        try:
            isolation, jail = establish(choices)
        except Exception as error:
            probed.set_exception(error)
        else:
            probed.set_result(isolation)
            self._work(isolation, {(): jail})

    def _work(self, isolation: Isolation, jails: dict[tuple[str, ...], JailProcess]) -> None:
        """A thread's main loop. It keeps one jail for each set of packages that it has needed."""
        has_slot = bool(jails)  # only the probing thread starts with a jail

        def release_slot() -> None:
            nonlocal has_slot
            if self._closed:
                raise CancelledError
            if has_slot:
                has_slot = False
                self._slots.release()

        def run(job: Job, packages: tuple[str, ...]) -> Outcome:
            for _ in range(_ATTEMPTS):
                if self._closed:
                    raise CancelledError
                try:
                    if packages not in jails:
                        jails[packages] = JailProcess(isolation.file_layers, packages)
                    return jails[packages].run(job, release_slot)
                except (JailFault, OSError) as fault:
                    cause = fault
                    if packages in jails:
                        jails.pop(packages).close()
            raise RunError(f"The sandbox failed {_ATTEMPTS} times in a row: {cause}")

        while True:
            if not has_slot:
                self._slots.acquire()
                has_slot = True
            item = self._queue.get()
            if item is None or self._closed:
                break
            future, work = item
            try:
                future.set_result(work(run))
            except Exception as error:
                future.set_exception(error)
        for jail in jails.values():
            jail.close()


def local_sandbox(limits: Limits, workers: int | None) -> LocalSandbox:
    """Return a sandbox that keeps the outputs of reference solutions in this user's cache."""
    return LocalSandbox(limits, workers, DiskCache("outputs"))
