"""`run --detach`: hand a sweep to Ray Jobs, with its plan and its local inputs."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from ...cluster.jobs import JobClient
from ...evaluators.scorers.user_file import ScorerFile
from ...schemas import plans
from ...schemas.encodings import format_rules, rules_of
from ...schemas.errors import InputError
from ...schemas.plans import Plan
from ...schemas.results import Result
from ...schemas.settings.sweeps import SweepSettings
from ...storage.corpus import ENDINGS
from ...storage.listing import list_files
from .. import results
from .jobs import scorer_file_of

_MAX_UPLOAD_BYTES = 400 << 20  # Ray refuses an upload of 500 MB


def submit(plan: Plan, settings: SweepSettings) -> Result:
    address = plan.shared.get("address") or os.environ.get("RAY_API_SERVER_ADDRESS", "")
    out = plan.shared["out"]
    if not address.startswith(("http://", "https://")):
        raise InputError("--detach needs the dashboard's URL as --address, such as http://127.0.0.1:8265")
    if "://" not in out and not os.path.isabs(out):
        raise InputError(
            "--detach needs a run folder that outlasts the job: a URI, or a full path on the head"
        )
    client = JobClient(address)

    plan_file = _absolute(settings.plan)
    command = ["python", "-m", "stagewise", "run", plan_file.name, "--out", out, "--address", "auto"]
    command += ["--encoding", _encodings_relative_to(plan_file.parent, settings.encoding)]
    if settings.replicas:
        minimum, maximum = settings.replicas
        command += ["--replicas", f"{minimum}-{maximum or ''}"]
    with TemporaryDirectory() as scratch:
        working_dir = Path(scratch, "inputs")
        for file in (plan_file, *_local_inputs(plan, plan_file.parent)):
            target = working_dir / file.relative_to(plan_file.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)
        job_id = client.submit(command, working_dir)

    note = (
        f"Submitted as {job_id}. Follow it with `stagewise status {out}` or "
        f"`ray job logs --address {address} {job_id}`."
    )
    return Result(
        {},
        len(plan.jobs),
        settings={"plan": settings.plan},
        details={"job": job_id},
        notes=[note],
        folder=out,
        _read=lambda: results.as_table([{"name": job.name} for job in plan.jobs], ["name"]),
    )


def _encodings_relative_to(plan_folder: Path, encodings: str) -> str:
    """Rewrite the paths in --encoding, since the job runs in a copy of the plan's folder."""
    rules = {}
    for file, encoding in rules_of(encodings).items():
        is_uploaded = os.path.exists(file) and not os.path.isabs(file)
        path = os.path.relpath(file, plan_folder) if is_uploaded else file
        rules[path] = encoding
    return format_rules(rules)


def _local_inputs(plan: Plan, plan_folder: Path) -> set[Path]:
    """Return the files to upload, which the plan names by relative paths. The cluster must have the rest."""
    inputs = {getattr(job.settings, name, None) for job in plan.jobs for name in plans.INPUTS}
    scorers = set(map(scorer_file_of, plan.jobs))
    files: set[Path] = set()
    for source in plan.relative_paths:
        if source not in inputs | scorers or not _absolute(source).is_relative_to(plan_folder):
            raise InputError(
                f"--detach sends only input files from the plan's own folder. Write {source} as a URI, "
                f"or as a full path that the cluster has."
            )
        paths = ScorerFile.read(source).files if source in scorers else list_files(source, ENDINGS)
        files.update(map(_absolute, paths))
    if sum(file.stat().st_size for file in files) > _MAX_UPLOAD_BYTES:
        raise InputError(
            f"The plan's local inputs are above {_MAX_UPLOAD_BYTES >> 20} MB. Put them in an object store."
        )
    return files


def _absolute(path: str | Path) -> Path:
    """Unlike `resolve`, this follows no links."""
    return Path(os.path.abspath(path))
