"""Decides which documents go, and why. Each step sees only the documents that earlier steps kept."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..arrays import Array
from .matching import Copies

UNRANKED = "too short to rank"
_DEFAULT_KEEP = 0.5
# The steps that drop copies, with their default thresholds. All other steps rank by a score.
_COPY_THRESHOLDS = {"duplicates": 0.8, "semdedup": 0.95}


class Features(Protocol):
    """What pruning may ask about a corpus. It asks only for what its steps need."""

    def count(self) -> int: ...

    def copies(self, threshold: float) -> Copies: ...

    def scores(self, name: str) -> Array:
        """Return a score for each document, or NaN for one that is too short."""

    def embeddings(self) -> tuple[Array, Array]:
        """Return the indices of the documents that have an embedding, and those as unit vectors."""


class Pruning:
    """Runs the steps. The result is in `kept`, `reasons`, `scores` and `originals`, by document."""

    def __init__(
        self,
        features: Features,
        steps: Sequence[str],
        *,
        keep: float | None,
        part: str,
        threshold: float | None,
        seed: int,
    ) -> None:
        """`keep` is the share to keep, and `part` says which scores: bottom, middle or top."""
        self._features = features
        self._part = part
        self._threshold = threshold
        self._seed = seed % (1 << 64)  # numpy takes no negative seed
        steps = _expand_d4(steps)
        if keep is None and steps[-1] not in _COPY_THRESHOLDS:
            keep = _DEFAULT_KEEP
        self.keep = keep
        if steps[0] == "duplicates":  # finding copies also counts the documents, which saves a pass
            features.copies(threshold or _COPY_THRESHOLDS["duplicates"])
        count = features.count()
        self.kept = np.ones(count, bool)
        self.reasons = np.full(count, None, object)
        self.scores = np.full(count, np.nan)
        self.originals = np.full(count, -1)  # of the dropped copies
        for number, step in enumerate(steps, 1):
            if step == "duplicates":
                self._drop_duplicates()
            elif step == "semdedup":
                self._drop_semantic_copies(is_last_step=number == len(steps))
            elif step == "random":
                self._drop_at_random()
            elif step == "prototypes":
                self._drop_prototypes()
            else:
                self._drop_by_score(step)

    def _drop_duplicates(self) -> None:
        copies = self._features.copies(self._threshold or _COPY_THRESHOLDS["duplicates"])
        self._drop_copies(np.arange(len(self.kept)), copies, "near copy")

    def _drop_semantic_copies(self, is_last_step: bool) -> None:
        from .clusters import semantic_copies

        documents, vectors = self._kept_embeddings()
        if not len(documents):
            return
        threshold = self._threshold
        must_reach_share = is_last_step and self.keep is not None
        if threshold is None and not must_reach_share:
            threshold = _COPY_THRESHOLDS["semdedup"]
        copies = semantic_copies(vectors, threshold, self._seed, self._drop_count())
        self.scores[documents] = np.where(copies.similarity > -1, copies.similarity, np.nan)
        self._drop_copies(documents, copies, "semantic copy")

    def _drop_copies(self, documents: Array, copies: Copies, inexact_reason: str) -> None:
        """The indices in `copies` are into `documents`."""
        # A copy stays if an earlier step dropped its original, since it may be the last of its kind.
        can_go = (copies.original >= 0) & self.kept[documents] & self.kept[documents[copies.original]]
        chosen = np.flatnonzero(can_go)
        # Exact copies go first, then the most similar, then the latest.
        chosen = chosen[np.lexsort((-chosen, -copies.similarity[chosen], ~copies.is_exact[chosen]))]
        chosen = chosen[: self._drop_count()]
        self._drop(documents[chosen], np.where(copies.is_exact[chosen], "exact copy", inexact_reason))
        self.scores[documents[chosen]] = copies.similarity[chosen]
        self.originals[documents[chosen]] = documents[copies.original[chosen]]

    def _drop_at_random(self) -> None:
        documents = np.flatnonzero(self.kept)
        self._drop_extremes(documents, self._random_scores()[documents], "bottom", high_reason="random")

    def _drop_prototypes(self) -> None:
        from .clusters import prototypicality

        documents, vectors = self._kept_embeddings()
        scores = prototypicality(vectors, self._seed) if len(documents) else np.zeros(0)
        self._drop_extremes(documents, scores, "bottom", high_reason="prototypical")

    def _drop_by_score(self, name: str) -> None:
        scores = self._features.scores(name)
        self.reasons[self.kept & np.isnan(scores)] = UNRANKED
        documents = np.flatnonzero(self.kept & ~np.isnan(scores))
        self._drop_extremes(documents, scores[documents], self._part, f"low {name}", f"high {name}")

    def _drop_extremes(
        self, documents: Array, scores: Array, kept_part: str, low_reason: str = "", high_reason: str = ""
    ) -> None:
        self.scores[documents] = scores
        # Ties are broken at random, so that they favour no part of a file.
        ranked = documents[np.lexsort((self._random_scores()[documents], scores))]
        drop_count = self._drop_count()
        low_count = {"bottom": 0, "middle": drop_count // 2, "top": drop_count}[kept_part]
        high_count = drop_count - low_count
        self._drop(ranked[:low_count], low_reason)
        self._drop(ranked[len(ranked) - high_count :], high_reason)

    def _drop_count(self) -> int:
        """Return how many more may go. Unranked documents stay, and do not count towards the share."""
        ranked = int((self.reasons != UNRANKED).sum())
        dropped = int((~self.kept).sum())
        to_keep = 0 if self.keep is None else max(1, int(self.keep * ranked + 0.5))
        return max(0, ranked - dropped - to_keep)

    def _drop(self, documents: Array, reason: str | Array) -> None:
        self.kept[documents] = False
        self.reasons[documents] = reason

    def _kept_embeddings(self) -> tuple[Array, Array]:
        """Return the kept documents that have an embedding, with those. Mark the others as unranked."""
        documents, vectors = self._features.embeddings()
        self.reasons[np.setdiff1d(np.flatnonzero(self.kept), documents)] = UNRANKED
        is_kept = self.kept[documents]
        if is_kept.all():  # spares a copy of all the vectors
            return documents, vectors
        return documents[is_kept], vectors[is_kept]

    def _random_scores(self) -> Array:
        return np.random.default_rng(self._seed).random(len(self.kept))


def _expand_d4(steps: Sequence[str]) -> list[str]:
    expanded = []
    for step in steps:
        expanded += ["semdedup", "prototypes"] if step == "d4" else [step]
    return expanded
