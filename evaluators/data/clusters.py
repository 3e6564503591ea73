"""SemDeDup and D4's prototypes, from the embeddings of a corpus."""

import faiss
import numpy as np

from ..arrays import Array
from .matching import Copies

_MIN_CLUSTER_SIZE = 500  # on average; beyond 250,000 texts there are as many clusters as texts in each
_MIN_PROTOTYPE_CLUSTER_SIZE = 8
_CLUSTERS_PER_TEXT = 2  # so that two copies on either side of a border still meet
_BLOCK_SIZE = 1024  # bounds the matrix of cosines
_DECIMALS = 5  # of a cosine, so that rounding errors break no ties
_MIN_SEARCH_STEP = 50  # the search for a threshold passes at least one text in this many at each step


def unit_rows(vectors: Array, standardize: bool) -> Array:
    """Normalize in place. A language model's states all point much the same way unless standardized."""
    if standardize:
        vectors -= vectors.mean(0)
        vectors /= np.sqrt(np.einsum("ij,ij->j", vectors, vectors) / len(vectors)) + 1e-6
    faiss.normalize_L2(vectors)
    return vectors


def semantic_copies(vectors: Array, threshold: float | None, seed: int, min_copies: int = 0) -> Copies:
    """Without a threshold, lower one until it gives at least `min_copies`."""
    count = len(vectors)
    cluster_count = min(count // _MIN_CLUSTER_SIZE, int(count**0.5))
    _, assignments = _kmeans(vectors, cluster_count, _CLUSTERS_PER_TEXT, seed)
    texts_by_cluster = np.argsort(assignments.ravel(), kind="stable") // assignments.shape[1]
    cluster_ends = np.cumsum(np.bincount(assignments.ravel()))
    clusters = np.split(texts_by_cluster, cluster_ends[:-1])
    nearest = _nearest_earlier(vectors, clusters)
    if threshold is not None:
        return _apply_threshold(vectors, nearest, threshold, clusters, assignments)

    thresholds = np.sort(nearest.similarity)[::-1]
    rank = max(min_copies, 1)
    while True:
        copies = _apply_threshold(vectors, nearest, thresholds[min(rank, count) - 1], clusters, assignments)
        shortfall = min_copies - int((copies.original >= 0).sum())
        if shortfall <= 0 or rank >= count:
            return copies
        rank += max(2 * shortfall, count // _MIN_SEARCH_STEP)


def prototypicality(vectors: Array, seed: int) -> Array:
    """Return each text's cosine to the centre of its cluster."""
    cluster_count = min(int(len(vectors) ** 0.5), len(vectors) // _MIN_PROTOTYPE_CLUSTER_SIZE)
    cosines, _ = _kmeans(vectors, cluster_count, 1, seed)
    return cosines[:, 0]


def _apply_threshold(
    vectors: Array, nearest: Copies, threshold: float, clusters: list[Array], assignments: Array
) -> Copies:
    """A text whose nearest neighbour is dropped is a copy only if it is also close to a text that stays."""
    original = np.where(nearest.similarity >= threshold, nearest.original, -1)
    similarity = nearest.similarity.copy()
    for text in np.flatnonzero(original >= 0):
        if original[original[text]] < 0:
            continue
        neighbours = np.unique(np.concatenate([clusters[cluster] for cluster in assignments[text]]))
        neighbours = neighbours[(neighbours < text) & (original[neighbours] < 0)]
        cosines = np.minimum((vectors[neighbours] @ vectors[text]).round(_DECIMALS), 1)
        similarity[text] = cosines.max(initial=-1)
        is_copy = len(neighbours) > 0 and similarity[text] >= threshold
        original[text] = neighbours[cosines.argmax()] if is_copy else -1
    return Copies(original, similarity, nearest.is_exact)


def _nearest_earlier(vectors: Array, clusters: list[Array]) -> Copies:
    """Find, for each text, the most similar earlier one in its clusters."""
    count = len(vectors)
    nearest = Copies(np.full(count, -1), np.full(count, -1.0), np.zeros(count, bool))
    for members in clusters:
        for row_start in range(0, len(members), _BLOCK_SIZE):
            rows = members[row_start : row_start + _BLOCK_SIZE]
            for column_start in range(0, row_start + 1, _BLOCK_SIZE):
                columns = members[column_start : column_start + _BLOCK_SIZE]
                cosines = vectors[rows] @ vectors[columns].T
                cosines[columns[None] >= rows[:, None]] = -1
                best = cosines.round(_DECIMALS).argmax(1)  # of equal ones, the first
                similarity = np.minimum(cosines[np.arange(len(rows)), best].round(_DECIMALS), 1)
                is_nearer = similarity > nearest.similarity[rows]
                nearest.original[rows[is_nearer]] = columns[best[is_nearer]]
                nearest.similarity[rows[is_nearer]] = similarity[is_nearer]
    return nearest


def _kmeans(vectors: Array, cluster_count: int, clusters_per_text: int, seed: int) -> tuple[Array, Array]:
    """Return each text's cosines to its nearest clusters, and the numbers of those clusters."""
    cluster_count = max(1, cluster_count)
    seed %= 1 << 31  # faiss takes a C int
    kmeans = faiss.Kmeans(
        vectors.shape[1], cluster_count, niter=20, spherical=True, seed=seed, min_points_per_centroid=1
    )
    kmeans.train(vectors)
    cosines, assignments = kmeans.index.search(vectors, min(clusters_per_text, cluster_count))
    return cosines, assignments
