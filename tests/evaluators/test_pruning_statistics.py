"""Semantic copies among embeddings, and the share of a corpus that trials show to be redundant."""

import numpy as np
import pytest

from stagewise.evaluators.data import redundancy
from stagewise.evaluators.data.clusters import semantic_copies, unit_rows


def test_clusters_find_what_all_pairs_would():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(3000, 32)).astype(np.float32)
    vectors = unit_rows(np.concatenate([vectors, vectors[:300] + np.float32(0.1) * vectors[-300:]]), False)
    originals = semantic_copies(vectors, 0.95, 0).original
    assert (originals[:3000] == -1).all() and (originals[3000:] == np.arange(300)).mean() > 0.99


@pytest.mark.parametrize(("threshold", "min_copies"), [(0.95, 0), (None, 40), (None, 190)])
def test_semantic_copies_do_not_chain(threshold, min_copies):
    angles = np.arange(200) / 70
    vectors = np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32)
    result = semantic_copies(vectors, threshold, 0, min_copies)
    copies = np.flatnonzero(result.original >= 0)
    assert (result.original[result.original[copies]] < 0).all() and len(copies) >= min_copies
    assert result.similarity[copies] == pytest.approx(
        np.cos((copies - result.original[copies]) / 70), abs=1e-4
    )
    if threshold:
        assert np.flatnonzero(result.original < 0).tolist() == list(range(0, 200, 23))


def test_redundancy_stops_at_the_first_share_that_may_cost_more_than_the_margin():
    losses = [[2.0, 2.1], [2.002, 2.1], [2.02, 2.124], [2.0, 2.1], [2.2, 2.3]]
    compared = redundancy.LossComparison(losses)
    sets = [{"share": arm / 10, "pruned": vars(compared.rise(arm, 0))} for arm in range(1, 5)]
    assert vars(redundancy.redundancy(sets, "pruned", 0.01)) == {"value": 0.1, "low": 0.1, "high": 0.4}
