"""A command's model, run folder and Ray. Ray starts only if needed, so a finished run starts nothing."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..report.progress import Progress
from ..schemas.generation import Setup
from ..schemas.keys import digest
from ..schemas.questions import Task
from ..schemas.settings.shared import ModelSettings
from ..storage import checkpoints
from ..storage.run_folder import open_folder

if TYPE_CHECKING:
    from .crews import Replicas


class Session(ExitStack):
    def __init__(self, settings: ModelSettings, chat: bool | None) -> None:
        super().__init__()
        self._settings = settings
        self.checkpoint = checkpoints.find(str(settings.model))
        self.folder = open_folder(settings.out, self.checkpoint.source)
        self._asked = Setup(settings.engine, settings.dtype, chat, settings.engine_args)
        self._record = f"setups/{digest(self.checkpoint.identity, self._asked)}"
        self._known = self.folder.read_json(self._record) or {}
        self.has_run = bool(self._known)
        self.progress = self.enter_context(Progress(settings.quiet))

    @cached_property
    def setup(self) -> Setup:
        if self._known:
            return Setup(**self._known["setup"])
        setup = self._replicas.settle(self._asked)
        self._known = {"model": self.checkpoint.source, "setup": vars(setup), "ran_on": {}}
        return setup

    @cached_property
    def crews(self) -> Any:
        """The module of that name, once Ray is there."""
        self.progress.status("Starting Ray" if self._settings.address is None else "Joining the Ray cluster")
        from . import crews, startup

        self.enter_context(startup.connected(self._settings.address))
        self.progress.status("Waiting for a worker node")
        return crews

    def start(self) -> "Replicas":
        """Start Ray and the first replica, without waiting for that."""
        return self._replicas

    def how(self) -> str:
        return (
            f"{self.setup.engine} in {self.setup.dtype}, as a {'chat' if self.setup.chat else 'base'} model"
        )

    def load(self, examples: Sequence[Task], tasks: int | None) -> "Replicas":
        """A set-up is recorded only once it has loaded."""
        self._known["ran_on"] = self._replicas.load(self.setup, examples, tasks)
        self._save()
        return self._replicas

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

    @cached_property
    def _replicas(self) -> "Replicas":
        crew: Replicas = self.crews.Replicas(self.checkpoint, self._settings, self.progress)
        return self.enter_context(closing(crew))
