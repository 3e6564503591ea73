"""One record of a user's file, which knows where it came from."""

from typing import Any

from .errors import InputError


class Row:
    """Field names match in any letter case, and a null counts as absent."""

    def __init__(self, place: str, value: Any) -> None:
        self.place, self.value = place, value
        fields = value if isinstance(value, dict) else {}
        self._fields = {name.strip().lower(): item for name, item in fields.items()}

    def __contains__(self, name: str) -> bool:
        return self._fields.get(name) is not None

    def names(self, name: str) -> bool:
        """Whether the field is there at all, even as a null."""
        return name in self._fields

    def get(self, *names: str, default: Any = None) -> Any:
        """Return the first of these fields that the row has."""
        for name in names:
            if name in self:
                return self._fields[name]
        return default

    def text(self, *names: str) -> str:
        value = self.get(*names, default="")
        if not isinstance(value, str):
            raise self.error(f"`{next(filter(self.__contains__, names))}` must be text, not {value!r:.60}")
        # JSON can hold half a surrogate pair, which UTF-8 cannot.
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def lacks(self, wanted: str) -> InputError:
        found = ", ".join(name if name in self else f"a null {name}" for name in self._fields)
        if not isinstance(self.value, dict):
            found = f"only {self.value!r:.60}"
        return self.error(f"needs {wanted}, but has {found or 'no fields'}")
