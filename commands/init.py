"""`init`: write a starter plan."""

from importlib.resources import files
from pathlib import Path

from ..schemas.errors import InputError
from ..schemas.results import Result
from ..schemas.settings.sweeps import InitSettings
from . import results


def run(settings: InitSettings) -> Result:
    path = Path(settings.plan).expanduser()
    if path.is_dir():
        path /= "plan.yaml"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(files(__package__).joinpath("starter.yaml").read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another name.") from None
    notes = [f"Wrote {path}. Put in your own models and files, then try: stagewise run {path} --dry-run"]
    return Result({}, 0, settings={"plan": str(path)}, notes=notes, _read=lambda: results.as_table([], []))
