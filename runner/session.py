"""What one command works with: its run folder, its progress display and the Ray cluster."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

from ..cluster.connection import Cluster
from ..report.progress import Progress
from ..schemas.generation import Checkpoint, EngineRequirements
from ..schemas.options import RunOptions
from ..schemas.requests import Request
from ..storage.run_folder import RunFolder, open_folder


class SweepContext(NamedTuple):
    """What a sweep shares with one of its jobs."""

    cluster: Cluster
    checkpoint: Checkpoint
    folder: RunFolder
    progress: Progress
    requirements: EngineRequirements  # of all the jobs that share the replicas
    # In a dry run, this is given the requests that have no saved output. It ends the job by raising.
    dry_run: Callable[[Iterable[Request]], None] | None = None


class Session(ExitStack):
    """Nothing starts, and no folder is made, until it is needed."""

    def __init__(self, options: RunOptions, subject: str, sweep: SweepContext | None = None) -> None:
        """The default run folder is named after `subject`, which is the model or the input file."""
        super().__init__()
        self.options, self.sweep = options, sweep
        self._subject = subject
        if sweep:
            self.progress, self.cluster = sweep.progress, sweep.cluster
        else:
            self.progress = self.enter_context(Progress(options.quiet))
            self.cluster = self.enter_context(Cluster(options.address, self.progress))

    @cached_property
    def folder(self) -> RunFolder:
        return self.sweep.folder if self.sweep else open_folder(self.options.out, self._subject)

    @property
    def is_dry_run(self) -> bool:
        return bool(self.sweep and self.sweep.dry_run)

    def stop_if_dry_run(self, missing: Iterable[Request]) -> None:
        if self.sweep and self.sweep.dry_run:
            self.sweep.dry_run(missing)

    def tick(self) -> None:
        """Stop if the cluster has failed, and save finished work now and then."""
        self.cluster.raise_if_stopped()
        self.folder.save_if_due()
