"""A file of outputs that were made elsewhere, standing in for the model that made them."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ..schemas.evaluation import Output


class FileModel:
    def __init__(self, outputs: Iterable[Output], settings: dict[str, Any]) -> None:
        """`settings` name the file in the result."""
        self._outputs, self._settings = outputs, settings
        self._content = hashlib.sha256()
        self.outputs_by_item: Counter[int] = Counter()  # of those read so far

    def outputs(self) -> Iterator[Output]:
        """Read the file, which can be done once."""
        for output in self._outputs:
            self.outputs_by_item[output.item] += 1
            self._content.update(f"{output.item} {output.form} {len(output.text)} {output.text}".encode())
            yield output

    def describe(self) -> dict[str, Any]:
        """Return the model's part of a result's settings."""
        return self._settings | {"content": self._content.hexdigest()[:32]}
