"""The value of `--encoding`: an encoding for all files, FILE=ENCODING for some, or several of these."""

import codecs
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any


def normalized(value: Any) -> str:
    """Take a text, a list of texts or a mapping of files to encodings, and return one text."""
    if isinstance(value, Mapping):
        value = [f"{file}={encoding}" for file, encoding in value.items()]
    text = ",".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)
    return format_rules(rules_of(text))


def format_rules(rules: Mapping[str, str]) -> str:
    return ",".join(f"{file}={encoding}" if file else encoding for file, encoding in rules.items())


@lru_cache(maxsize=16)
def rules_of(text: str) -> Mapping[str, str]:
    """Return the encodings by file. The key "" stands for all other files."""
    rules: dict[str, str] = {}
    pieces: list[str] = []
    for piece in text.split(","):
        pieces.append(piece)
        file, _, name = ",".join(pieces).rpartition("=")
        try:
            encoding = codecs.lookup(name.strip()).name
        except LookupError:  # the comma may be part of a file's name
            continue
        if rules.setdefault(file.strip(), encoding) != encoding:
            raise ValueError(f"{file.strip() or 'the files'} cannot have two encodings; write FILE=ENCODING")
        pieces.clear()
    if pieces:
        raise ValueError("no such encoding; try gbk, utf-16 or cp1252, or FILE=gbk for one file")
    return rules


def encoding_of(path: str, setting: str) -> str:
    """Return a file's encoding: that of the rule that names it most specifically, or else the default."""
    rules = rules_of(setting)
    closest = max((file for file in rules if file), key=lambda file: closeness(file, path), default="")
    return rules[closest] if closest and closeness(closest, path) else rules.get("", "utf-8")


def closeness(file: str, path: str) -> float:
    """Return 0 if a rule's FILE does not cover the path, and more the more specifically it names it.

    FILE is a file or a folder. If there is none of that name, it is the end of a path, or a pattern.
    """
    rule_exists = os.path.exists(os.path.expanduser(file))
    rule, target = _absolute(file), _absolute(path)
    if target == rule or (rule_exists and target.resolve() == rule.resolve()):
        return float("inf")
    if target.is_relative_to(rule):
        return len(rule.parts)
    if rule_exists:
        return 0
    ending = PurePath(file)
    if target.parts[-len(ending.parts) :] == ending.parts:
        return len(target.parts) + len(ending.parts)
    if target.match(file) or target.full_match(rule):
        return len(target.parts)
    return 0


def _absolute(location: str) -> Path:
    if "://" in location:
        return Path(location.partition("?")[0])
    return Path(os.path.abspath(os.path.expanduser(location)))
