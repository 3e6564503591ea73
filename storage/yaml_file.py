"""Reads a YAML file, keeping each value's line for error messages."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

import yaml

from ..schemas.errors import InputError
from ..schemas.rows import field_name
from .streams import explaining, open_text

MOST_CHARACTERS = 1 << 20
_MAX_VALUES = 100_000  # anchors can multiply a small file


class Entry:
    """One value of the file: a scalar, a list or a mapping."""

    def __init__(self, path: str, node: Any, line: int) -> None:
        self._path = path
        self._node = node
        self._line = line  # from 0

    @property
    def is_mapping(self) -> bool:
        return isinstance(self._node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self._node, yaml.SequenceNode)

    @property
    def value(self) -> Any:
        try:
            return yaml.SafeLoader("").construct_document(self._node)
        except (yaml.YAMLError, ValueError) as error:
            raise self.error(str(getattr(error, "problem", error))) from None

    def text(self) -> str:
        """A name as it is written, even if YAML would take it for a number."""
        if not isinstance(self._node, yaml.ScalarNode) or not self._node.value:
            raise self.error("expected a name or a path")
        return str(self._node.value)

    def listed(self) -> list[Entry]:
        """Return a list's entries. A single value counts as a list of one."""
        if not self.is_list:
            return [self]
        return [Entry(self._path, node, node.start_mark.line) for node in self._node.value]

    def fields(self, known: Collection[str] | None) -> dict[str, Entry]:
        """Keys match in any letter case, and with `-` for `_`. One with no value counts as absent."""
        if not self.is_mapping:
            example = f", such as `{next(iter(known))}:`" if known else ""
            raise self.error(f"expected keys with values{example}")
        written_names = [field_name(str(key.value)) for key, _ in self._node.value]
        merged = yaml.MappingNode(self._node.tag, list(self._node.value))
        yaml.SafeLoader("").flatten_mapping(merged)  # applies `<<`, whose keys may be overridden
        entries = {}
        for key, node in merged.value:
            name = field_name(str(key.value))
            entry = Entry(self._path, node, key.start_mark.line)
            if known is not None and name not in known:
                [nearest] = get_close_matches(name, known, n=1, cutoff=0)
                raise entry.error(f"there is no key `{key.value}` here. Did you mean `{nearest}`?")
            if name in entries and written_names.count(name) > 1:
                raise entry.error(f"`{key.value}` is given twice")
            entries[name] = entry
        return {name: entry for name, entry in entries.items() if not entry._node.tag.endswith(":null")}

    def error(self, cause: str) -> InputError:
        return InputError(f"{self._path}, line {self._line + 1}: {cause}")


def read_yaml(path: str, encoding: str) -> Entry:
    with explaining(path, encoding), open_text(path, encoding) as file:
        text = file.read(MOST_CHARACTERS + 1)
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"{path} is larger than the limit of {MOST_CHARACTERS >> 20} MB")
        try:
            root = yaml.compose(text, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:  # its own message quotes the line, which may hold a secret
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(f"{path}, line {line} is not valid YAML: {error.problem}") from None
    if root is None:
        raise InputError(f"{path} is empty")
    nodes = [root]
    for node in nodes:  # the list grows, and an alias counts each time that it is used
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                nodes += (key, value)
        if len(nodes) > _MAX_VALUES:
            raise InputError(f"{path} has more than the limit of {_MAX_VALUES:,} values")
    return Entry(path, root, 0)
