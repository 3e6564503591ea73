"""Submits a command to a cluster through Ray Jobs, so that it outlives the local process."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ..schemas.errors import InputError
from .runtime_env import copy_package


class JobClient:
    def __init__(self, dashboard_url: str) -> None:
        try:
            from ray.job_submission import JobSubmissionClient

            self._client = JobSubmissionClient(dashboard_url)
        except (ImportError, RuntimeError, OSError) as error:
            raise InputError(
                f"Cannot reach Ray Jobs at {dashboard_url}: {error}. It needs the [cluster] extra."
            ) from None

    def submit(self, command: Sequence[str], working_dir: Path) -> str:
        """Upload `working_dir` and this copy of Stagewise, start `command` there, and return the job's id."""
        with TemporaryDirectory() as scratch:
            environment = {"working_dir": str(working_dir), "py_modules": [copy_package(scratch)]}
            job_id: str = self._client.submit_job(entrypoint=shlex.join(command), runtime_env=environment)
        return job_id
