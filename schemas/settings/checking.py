"""Makes settings from what a user gave, or says what is wrong with that."""

from typing import Any

from pydantic import ValidationError

from ..errors import InputError
from .shared import SECRET


class SettingError(InputError):
    name = ""  # of the first wrong setting


def checked(kind: Any, given: dict[str, Any]) -> Any:
    try:
        return kind(**given)
    except ValidationError as error:
        refusal = SettingError("; ".join(dict.fromkeys(map(_complaint, error.errors()))))
        refusal.name = str(next(iter(error.errors()[0]["loc"]), ""))
        raise refusal from None


def _complaint(error: Any) -> str:
    cause = str(error["msg"]).removeprefix("Value error, ")
    if not error["loc"]:
        return cause
    if error["type"] == "missing":
        return f"`{error['loc'][0]}` is missing"
    is_secret = cause == SECRET or "://" in repr(error["input"])
    return f"{error['loc'][0]}{'' if is_secret else ' = ' + repr(error['input'])[:80]}: {cause}"
