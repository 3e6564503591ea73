"""Which documents go, and why. Each step takes its turn at the documents that are left."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ...schemas.settings.data import RankingSettings
from ..arrays import Array
from .matching import Copies

UNRANKED = "too short to rank"
_USUAL_KEEP = 0.5
_THRESHOLDS = {"duplicates": 0.8, "semdedup": 0.95}


class Evidence(Protocol):
    """What is known of a corpus. Each part is worked out when it is first asked for."""

    def count(self) -> int: ...

    def copies(self, threshold: float) -> Copies: ...

    def scores(self, name: str) -> Array:
        """NaN marks a text that is too short."""

    def vectors(self) -> tuple[Array, Array]:
        """Return the places of the documents that have an embedding, and those as unit rows."""


class Pruning:
    def __init__(
        self,
        evidence: Evidence,
        steps: Sequence[str],
        keep: float | None,
        settings: RankingSettings,
        seed: int,
    ) -> None:
        self._evidence, self._settings, self._seed = evidence, settings, seed % (1 << 64)
        steps = [own for step in steps for own in (("semdedup", "prototypes") if step == "d4" else (step,))]
        if keep is None and steps[-1] not in _THRESHOLDS:
            keep = _USUAL_KEEP
        if steps[0] == "duplicates":  # that counts the documents too, which spares a pass over them
            evidence.copies(settings.threshold or _THRESHOLDS["duplicates"])
        self.keep, count = keep, evidence.count()
        self.kept = np.ones(count, bool)
        self.reasons = np.full(count, None, object)
        self.scores, self.originals = np.full(count, np.nan), np.full(count, -1)
        for at, step in enumerate(steps):
            if step in _THRESHOLDS:
                self._drop_copies(
                    step, fills_share=step == "semdedup" and keep is not None and at == len(steps) - 1
                )
            else:
                self._drop_ranked(step)

    def _quota(self) -> int:
        """How many more must go. Texts that cannot be ranked stay, outside the share."""
        ranked = int((self.reasons != UNRANKED).sum())
        wanted = 0 if self.keep is None else max(1, int(self.keep * ranked + 0.5))
        return max(0, ranked - int((~self.kept).sum()) - wanted)

    def _drop(self, places: Array, reason: str | Array) -> None:
        self.kept[places], self.reasons[places] = False, reason

    def _embedded(self) -> tuple[Array, Array]:
        places, vectors = self._evidence.vectors()
        self.reasons[np.setdiff1d(np.flatnonzero(self.kept), places)] = UNRANKED
        return (places, vectors) if (left := self.kept[places]).all() else (places[left], vectors[left])

    def _drop_copies(self, step: str, fills_share: bool) -> None:
        threshold = self._settings.threshold or _THRESHOLDS[step]
        if step == "duplicates":
            places, copies = np.arange(len(self.kept)), self._evidence.copies(threshold)
        else:
            from .clusters import semantic_copies

            places, vectors = self._embedded()
            if not len(places):
                return
            is_open = fills_share and self._settings.threshold is None
            copies = semantic_copies(vectors, None if is_open else threshold, self._seed, self._quota())
            self.scores[places] = np.where(copies.similarity > -1, copies.similarity, np.nan)
        # A copy of a text that an earlier step dropped may be the last of its kind.
        found = np.flatnonzero(
            (copies.original >= 0) & self.kept[places] & self.kept[places[copies.original]]
        )
        found = found[np.lexsort((-found, -copies.similarity[found], ~copies.is_exact[found]))][
            : self._quota()
        ]
        near = "near copy" if step == "duplicates" else "semantic copy"
        self._drop(places[found], np.where(copies.is_exact[found], "exact copy", near))
        self.scores[places[found]] = copies.similarity[found]
        self.originals[places[found]] = places[copies.original[found]]

    def _drop_ranked(self, step: str) -> None:
        part, left = self._settings.part, np.flatnonzero(self.kept)
        low, high = f"low {step}", f"high {step}"
        chance = np.random.default_rng(self._seed).random(len(self.kept))
        if step == "random":
            part, high, scores = "bottom", "random", chance[left]
        elif step == "prototypes":
            from .clusters import prototypicality

            left, vectors = self._embedded()
            part, high = "bottom", "prototypical"
            scores = prototypicality(vectors, self._seed) if len(left) else np.zeros(0)
        else:
            scores = self._evidence.scores(step)[left]
            self.reasons[left[np.isnan(scores)]] = UNRANKED
            left, scores = left[~np.isnan(scores)], scores[~np.isnan(scores)]
        self.scores[left] = scores
        ranked = left[np.lexsort((chance[left], scores))]  # ties favour no part of a file
        quota = self._quota()
        below = {"bottom": 0, "middle": quota // 2, "top": quota}[part]
        self._drop(ranked[:below], low)
        self._drop(ranked[len(ranked) - quota + below :], high)
