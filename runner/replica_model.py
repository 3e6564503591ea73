"""A model that runs as replicas on Ray. One whose outputs are all saved starts nothing."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from ..schemas.generation import Checkpoint, EngineRequirements, Setup
from ..schemas.keys import digest
from ..schemas.options import ModelOptions, RunOptions
from ..schemas.requests import Request
from ..storage import checkpoints
from .session import Session, SweepContext

if TYPE_CHECKING:
    from ..cluster.replica_pool import ReplicaPool

USUAL_WINDOW = 8192


@contextmanager
def open_model(
    options: ModelOptions, run: RunOptions, sweep: SweepContext | None = None
) -> Iterator[ReplicaModel]:
    """Find the model, and open a session for it."""
    if sweep:
        checkpoint = sweep.checkpoint
    else:
        checkpoint = checkpoints.find(options.name, trust_remote_code=options.trust_remote_code)
    with Session(run, checkpoint.source, sweep) as session:
        yield ReplicaModel(checkpoint, options, session)


class _Replicas(NamedTuple):
    """A pool serves a base model and its adapters. This sends it requests for one of them."""

    pool: ReplicaPool
    checkpoint: Checkpoint
    cancelled: threading.Event

    @property
    def capacity(self) -> int:
        return self.pool.capacity

    def submit(self, request: Request) -> Any:
        return self.pool.submit((self.checkpoint, request), self.cancelled)


class ReplicaModel:
    def __init__(self, checkpoint: Checkpoint, options: ModelOptions, session: Session) -> None:
        self.checkpoint, self.session = checkpoint, session
        self._options = options
        self._record_name = f"setups/{digest(checkpoint.identity, options.setup)}"
        self._record = session.folder.read_json(self._record_name) or {}
        self.has_run = bool(self._record)

    @property
    def setup(self) -> Setup:
        """How the model runs. The first replica settles each `auto`, and the run folder remembers that."""
        if self._record:
            return Setup(**self._record["setup"])
        if self.session.is_dry_run:  # nothing is saved for this model, so any set-up finds the same work
            return replace(self._options.setup, window=self._options.window or USUAL_WINDOW)
        setup = self.start().resolve_setup(self.checkpoint, self._options.setup)
        self._record = {"model": self.checkpoint.source, "setup": vars(setup), "ran_on": {}}
        return setup

    @property
    def is_chat(self) -> bool:
        return bool(self.setup.chat)

    @property
    def identity(self) -> tuple[object, ...]:
        return self.checkpoint.identity, self.setup

    def start(self) -> ReplicaPool:
        """Start Ray and the first replica, without waiting for the replica."""
        sweep = self.session.sweep
        pool = self.session.cluster.replicas(
            self.checkpoint, self._options, sweep.requirements if sweep else EngineRequirements(0)
        )
        self.session.progress.status(f"Loading {self.checkpoint.source}")
        return pool

    def load(self, examples: Sequence[Request], count: int | None) -> _Replicas:
        """Load the weights for `count` requests like these. A set-up is recorded only once it has loaded."""
        setup = self.setup
        pool = self.start()
        self._record["ran_on"] = pool.load(self.checkpoint, setup, examples, count)
        self._save_record()
        cancelled = threading.Event()
        self.session.callback(cancelled.set)
        return _Replicas(pool, self.checkpoint, cancelled)

    def describe(self) -> dict[str, Any]:
        """Return the model's part of a result's settings."""
        if not self.has_run:  # all was done before, with another spelling of the same set-up
            self._save_record()
        setup = {name: value for name, value in vars(self.setup).items() if name != "window"}
        model = {"model": self._options.name, "weights": self.checkpoint.identity}
        return model | setup | dict(self._record["ran_on"])

    def in_words(self) -> str:
        kind = "chat" if self.is_chat else "base"
        return f"{self.setup.engine} in {self.setup.dtype}, as a {kind} model"

    def _save_record(self) -> None:
        self.session.folder.write_json(self._record_name, self._record)
        self.has_run = True
