"""SemDeDup and D4's prototypes, from the embeddings of a corpus."""

import faiss
import numpy as np

from ..arrays import Array
from .matching import Copies

_CLUSTER_SIZE = 500  # at least; beyond 250,000 texts there are as many clusters as texts in each
_BLOCK = 1024


def unit_rows(vectors: Array, standardize: bool) -> Array:
    """A language model's states all point much the same way, until each feature is standardized."""
    if standardize:
        vectors -= vectors.mean(0)
        vectors /= np.sqrt(np.einsum("ij,ij->j", vectors, vectors) / len(vectors)) + 1e-6
    faiss.normalize_L2(vectors)
    return vectors


def semantic_copies(vectors: Array, threshold: float | None, seed: int, wanted: int = 0) -> Copies:
    """Without a threshold, take one that gives at least the `wanted` number of copies."""
    count = len(vectors)
    _, nearest = _clustered(vectors, min(count // _CLUSTER_SIZE, int(count**0.5)), 2, seed)
    order = np.argsort(nearest.ravel(), kind="stable")
    ends = np.cumsum(np.bincount(nearest.ravel()))
    clusters = np.split(order // nearest.shape[1], ends[:-1])
    closest = _closest(vectors, clusters)
    if threshold is not None:
        return _unchained(vectors, closest, threshold, clusters, nearest)
    ranked, rank = np.sort(closest.similarity)[::-1], max(wanted, 1)
    while True:
        copies = _unchained(vectors, closest, ranked[min(rank, count) - 1], clusters, nearest)
        lacking = wanted - int((copies.original >= 0).sum())
        if lacking <= 0 or rank >= count:
            return copies
        rank += max(2 * lacking, count // 50)


def _unchained(
    vectors: Array, closest: Copies, threshold: float, clusters: list[Array], nearest: Array
) -> Copies:
    """A text whose closest one goes is a copy only if it is also close to one that stays."""
    original = np.where(closest.similarity >= threshold, closest.original, -1)
    similarity = closest.similarity.copy()
    for text in np.flatnonzero(original >= 0):
        if original[original[text]] >= 0:
            others = np.unique(np.concatenate([clusters[cluster] for cluster in nearest[text]]))
            others = others[(others < text) & (original[others] < 0)]
            alike = np.minimum((vectors[others] @ vectors[text]).round(5), 1)
            similarity[text] = alike.max(initial=-1)
            original[text] = others[alike.argmax()] if len(others) and similarity[text] >= threshold else -1
    return Copies(original, similarity, closest.is_exact)


def _closest(vectors: Array, clusters: list[Array]) -> Copies:
    """Compare each text with the earlier ones of its two nearest clusters, a block at a time."""
    count = len(vectors)
    copies = Copies(np.full(count, -1), np.full(count, -1.0), np.zeros(count, bool))
    for members in clusters:
        for start in range(0, len(members), _BLOCK):
            own = members[start : start + _BLOCK]
            for first in range(0, start + 1, _BLOCK):
                others = members[first : first + _BLOCK]
                alike = vectors[own] @ vectors[others].T
                alike[others[None] >= own[:, None]] = -1
                best = alike.round(5).argmax(1)  # of equal ones, the first
                similarity = np.minimum(alike[np.arange(len(own)), best].round(5), 1)
                better = similarity > copies.similarity[own]
                copies.original[own[better]] = others[best[better]]
                copies.similarity[own[better]] = similarity[better]
    return copies


def prototypicality(vectors: Array, seed: int) -> Array:
    """Return each text's cosine to the centre of its cluster."""
    return _clustered(vectors, min(int(len(vectors) ** 0.5), len(vectors) // 8), 1, seed)[0][:, 0]


def _clustered(vectors: Array, clusters: int, nearest: int, seed: int) -> tuple[Array, Array]:
    clusters = max(1, clusters)
    means = faiss.Kmeans(
        vectors.shape[1], clusters, niter=20, spherical=True, seed=seed % (1 << 31), min_points_per_centroid=1
    )
    means.train(vectors)
    cosines, places = means.index.search(vectors, min(nearest, clusters))
    return cosines, places
