"""SemDeDup and D4's prototypes, from the embeddings of a corpus."""

import faiss
import numpy as np

from ..arrays import Array
from .copies import Copies

_CLUSTER_SIZE = 500  # at least; beyond 250,000 texts there are as many clusters as texts in each
_BLOCK = 1024


def unit_rows(vectors: Array, standardize: bool) -> Array:
    """A language model's states all point much the same way, until each feature is standardized."""
    if standardize:
        vectors -= vectors.mean(0)
        vectors /= np.sqrt(np.einsum("ij,ij->j", vectors, vectors) / len(vectors)) + 1e-6
    faiss.normalize_L2(vectors)
    return vectors


def semantic_copies(vectors: Array, threshold: float, seed: int) -> Copies:
    """Compare each text with the earlier ones of its two nearest clusters, a block at a time."""
    count = len(vectors)
    copies = Copies(np.full(count, -1), np.full(count, -1.0), np.zeros(count, bool))
    _, nearest = _clustered(vectors, min(count // _CLUSTER_SIZE, int(count**0.5)), 2, seed)
    order = np.argsort(nearest.ravel(), kind="stable")
    for members in np.split(order // nearest.shape[1], np.flatnonzero(np.diff(nearest.ravel()[order])) + 1):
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
    copies.original[copies.similarity < threshold] = -1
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
