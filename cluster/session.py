"""One job's model and run folder, and its use of a fleet. A finished job starts nothing."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..report.progress import Progress
from ..schemas.generation import Checkpoint, Needs, Setup
from ..schemas.keys import digest
from ..schemas.questions import Task
from ..schemas.settings.shared import ModelSettings
from ..storage import checkpoints
from ..storage.run_folder import RunFolder, open_folder
from .fleet import Fleet

if TYPE_CHECKING:
    from .replica_crew import Replicas

USUAL_WINDOW = 8192


class Seat(NamedTuple):
    """What a sweep lends to one of its jobs."""

    fleet: Fleet
    checkpoint: Checkpoint
    folder: RunFolder
    progress: Progress
    needs: Needs  # of all the jobs that share the replicas
    foresee: Callable[[Iterable[Task]], None] | None = None  # in a dry run; it ends the job by raising


class _As(NamedTuple):
    """The replicas, as one checkpoint of those that they serve."""

    crew: Replicas
    checkpoint: Checkpoint
    ended: threading.Event

    @property
    def capacity(self) -> int:
        return self.crew.capacity

    def submit(self, task: Task) -> Any:
        return self.crew.submit((self.checkpoint, task), self.ended)


class Session(ExitStack):
    def __init__(self, settings: ModelSettings, chat: bool | None, seat: Seat | None = None) -> None:
        super().__init__()
        self._settings = settings
        self.checkpoint = (
            seat.checkpoint
            if seat
            else checkpoints.find(str(settings.model), trust_remote_code=settings.trust_remote_code)
        )
        self.folder = seat.folder if seat else open_folder(settings.out, self.checkpoint.source)
        self._asked = Setup(settings.engine, settings.dtype, chat, settings.engine_args)
        self._record = f"setups/{digest(self.checkpoint.identity, self._asked)}"
        self._known = self.folder.read_json(self._record) or {}
        self.has_run = bool(self._known)
        self.progress = seat.progress if seat else self.enter_context(Progress(settings.quiet))
        self.fleet = seat.fleet if seat else self.enter_context(Fleet(settings.address, self.progress))
        self._needs, self._foresee = (seat.needs, seat.foresee) if seat else (Needs(0), None)

    @property
    def setup(self) -> Setup:
        if self._known:
            return Setup(**self._known["setup"])
        if self._foresee:  # nothing is saved for this model, so any set-up finds the same work missing
            return replace(self._asked, window=getattr(self._settings, "window", None) or USUAL_WINDOW)
        setup = self.start().settle(self.checkpoint, self._asked)
        self._known = {"model": self.checkpoint.source, "setup": vars(setup), "ran_on": {}}
        return setup

    def foresee(self, missing: Iterable[Task]) -> None:
        if self._foresee:
            self._foresee(missing)

    def start(self) -> Replicas:
        """Start Ray and the first replica, without waiting for that."""
        crew = self.fleet.replicas(self.checkpoint, self._settings, self._needs)
        self.progress.status(f"Loading {self.checkpoint.source}")
        return crew

    def how(self) -> str:
        return (
            f"{self.setup.engine} in {self.setup.dtype}, as a {'chat' if self.setup.chat else 'base'} model"
        )

    def load(self, examples: Sequence[Task], tasks: int | None) -> _As:
        """A set-up is recorded only once it has loaded."""
        setup, crew = self.setup, self.start()
        self._known["ran_on"] = crew.load(self.checkpoint, setup, examples, tasks)
        self._save()
        self.callback((ended := threading.Event()).set)
        return _As(crew, self.checkpoint, ended)

    def tick(self) -> None:
        self.fleet.check()
        self.folder.save_if_due()

    def described(self) -> dict[str, Any]:
        if not self.has_run:  # all was done before, with another spelling of the same set-up
            self._save()
        setup = {name: value for name, value in vars(self.setup).items() if name != "window"}
        return {
            "model": self._settings.model,
            "weights": self.checkpoint.identity,
            **setup,
            **self._known["ran_on"],
        }

    def _save(self) -> None:
        self.folder.write_json(self._record, self._known)
        self.has_run = True
