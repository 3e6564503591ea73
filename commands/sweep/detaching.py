"""`run --detach`: hand a sweep to Ray Jobs, with its plan, its local inputs and this copy of Stagewise."""

import os
import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from ...cluster.shipping import copy_package
from ...schemas import plans
from ...schemas.encodings import rules_of, spelled
from ...schemas.errors import InputError
from ...schemas.plans import Plan
from ...schemas.results import Result
from ...schemas.settings.sweeps import SweepSettings
from ...storage.corpus import ENDINGS
from ...storage.listing import list_files
from .. import results

_MOST_BYTES = 400 << 20  # Ray refuses an upload of 500 MB


def submit(plan: Plan, settings: SweepSettings) -> Result:
    address, out = (
        plan.shared.get("address") or os.environ.get("RAY_API_SERVER_ADDRESS", ""),
        plan.shared["out"],
    )
    if not address.startswith(("http://", "https://")):
        raise InputError("--detach needs the dashboard's URL as --address, such as http://127.0.0.1:8265")
    if "://" not in out and not os.path.isabs(out):
        raise InputError(
            "--detach needs a run folder that outlasts the job: a URI, or a full path on the head"
        )
    try:
        from ray.job_submission import JobSubmissionClient

        client = JobSubmissionClient(address)
    except (ImportError, RuntimeError, OSError) as error:
        raise InputError(
            f"Cannot reach Ray Jobs at {address}: {error}. It needs the [cluster] extra."
        ) from None
    words = [
        "python",
        "-m",
        "stagewise",
        "run",
        os.path.basename(settings.plan),
        "--out",
        out,
        "--address",
        "auto",
    ]
    words += ["--encoding", _encodings_from_plans_folder(settings)]
    if settings.replicas:
        words += ["--replicas", f"{settings.replicas[0]}-{settings.replicas[1] or ''}"]
    with TemporaryDirectory() as scratch:
        _stage(plan, str(settings.plan), Path(scratch, "inputs"))
        environment = {"working_dir": f"{scratch}/inputs", "py_modules": [copy_package(scratch)]}
        job = client.submit_job(entrypoint=shlex.join(words), runtime_env=environment)
    notes = [
        f"Submitted as {job}. Follow it with `stagewise status {out}` or `ray job "
        f"logs --address {address} {job}`."
    ]
    return Result(
        {},
        len(plan.jobs),
        settings={"plan": settings.plan},
        details={"job": job},
        notes=notes,
        folder=out,
        _read=lambda: results.as_table([{"name": own.name} for own in plan.jobs], ["name"]),
    )


def _encodings_from_plans_folder(settings: SweepSettings) -> str:
    """The job runs in a copy of that folder."""
    home = Path(os.path.abspath(settings.plan)).parent
    rules = {}
    for file, encoding in rules_of(settings.encoding).items():
        is_sent = os.path.exists(file) and not os.path.isabs(file)
        rules[os.path.relpath(file, home) if is_sent else file] = encoding
    return spelled(rules)


def _stage(plan: Plan, path: str, staged: Path) -> None:
    """What lies beside the plan goes along. A full path is left for the head to find."""
    home, files = Path(os.path.abspath(path)).parent, set[Path]()
    sources = {getattr(job.settings, name, None) for job in plan.jobs for name in plans.INPUTS}
    for source in plan.relative_paths:
        if source not in sources or not Path(os.path.abspath(source)).is_relative_to(home):
            raise InputError(
                f"--detach sends only input files from the plan's own folder. Write {source} as a URI, "
                f"or as a full path that the cluster has."
            )
        files.update(Path(os.path.abspath(file)) for file in list_files(source, ENDINGS))
    if sum(file.stat().st_size for file in files) > _MOST_BYTES:
        raise InputError(
            f"The plan's local inputs are above {_MOST_BYTES >> 20} MB. Put them in an object store."
        )
    for file in (Path(os.path.abspath(path)), *files):
        (target := staged / file.relative_to(home)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
