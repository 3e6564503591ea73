import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from stagewise.evaluators.metrics.statistics import bounded_mean, pass_at_k


@given(st.data(), st.integers(1, 5000))
def test_pass_at_k_equals_exact_arithmetic(data, n):
    passed, k = data.draw(st.integers(0, n)), data.draw(st.integers(1, n))
    exact = 1 - Fraction(math.comb(n - passed, k), math.comb(n, k))
    assert pass_at_k(n, passed, k) == pytest.approx(float(exact), rel=1e-11, abs=0)


@given(st.data(), st.integers(1, 300))
def test_the_interval_of_pass_or_fail_scores_is_clopper_pearson(data, count):
    right = data.draw(st.integers(0, count))
    metric = bounded_mean([1.0] * right + [0.0] * (count - right))
    assert (metric.low, metric.high) == pytest.approx(
        tuple(binomtest(right, count).proportion_ci()), abs=1e-8
    )


@pytest.mark.parametrize("shape", [(0.02, 1), (0.2, 0.7), (2, 2), (1, 0.03)])
@pytest.mark.parametrize("problems", [10, 164])
def test_the_interval_covers_the_true_pass_rate(shape, problems):
    random = np.random.default_rng(0)
    runs = [bounded_mean(list(random.binomial(10, random.beta(*shape, problems)) / 10)) for _ in range(500)]
    assert np.mean([run.low <= shape[0] / sum(shape) <= run.high for run in runs]) >= 0.94
