"""The verdicts' statistics, in seeded simulations."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from stagewise.evaluators.metrics.statistics import bounded_mean
from stagewise.evaluators.significance import paired
from stagewise.evaluators.significance.changes import LEVEL, Change
from stagewise.evaluators.significance.sensitivity import Sensitivity
from stagewise.evaluators.significance.series import Series
from stagewise.evaluators.significance.verdicts import give_verdicts


def change(name, before, after):
    keys = [f"{name} {index}" for index in range(len(before))]
    return Change(
        name, *(Series("", "accuracy", keys, keys, np.asarray(scores, float)) for scores in (before, after))
    )


@given(st.integers(0, 60), st.integers(1, 60), st.integers(0, 9))
def test_right_or_wrong_items_get_mcnemars_exact_test(up, down, same):
    differences = np.repeat([1.0, -1.0, 0.0], [up, down, same])
    assert paired.p_value(differences) == pytest.approx(stats.binomtest(up, up + down).pvalue, abs=1e-12)


@given(st.lists(st.integers(-8, 8), min_size=1, max_size=8))
def test_other_scores_get_the_exact_sign_flip_test(values):
    values = np.array([8, *values]) / 8
    sums = np.abs(np.array(list(product((1, -1), repeat=len(values)))) @ values)
    assert paired.p_value(values) == pytest.approx(np.mean(sums >= abs(values.sum()) - 1e-9), abs=1e-9)


SCORES = {
    "uniform": lambda rng, n: rng.random(n) - rng.random(n),
    "tenths": lambda rng, n: rng.integers(0, 11, n) / 10 - rng.integers(0, 11, n) / 10,
    "sevenths of 100": lambda rng, n: 100 * rng.integers(0, 8, n) / 7 - 100 * rng.integers(0, 8, n) / 7,
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "nearly 0 or 1": lambda rng, n: rng.choice([-1, 0, 1, 1], n) + rng.normal(0, 1e-5, n),
    "flips and drift": lambda rng, n: np.where(rng.random(n) < 0.2, rng.choice([-1, 1], n), 1e-4),
    "three outliers": lambda rng, n: np.append(rng.normal(0, 1e-3, n - 3), [1, 0.9, 0.8]),
}


def scipys_exact_p(differences):
    def total(values, axis):  # rounded, or scipy would take equal sums near 0 for different ones
        return values.sum(axis).round(10)

    return stats.permutation_test(
        (differences,), total, permutation_type="samples", n_resamples=np.inf
    ).pvalue


@pytest.mark.parametrize("kind", SCORES)
def test_few_items_of_any_kind_of_score_get_scipys_exact_p(kind):
    for seed, count in enumerate((4, 7, 9, 11)):
        differences = SCORES[kind](np.random.default_rng(seed), count)
        assert paired.p_value(differences) == pytest.approx(scipys_exact_p(differences), abs=1e-9)


@pytest.mark.parametrize("count", [30, 150, 1500])
@pytest.mark.parametrize("kind", SCORES)
def test_many_items_of_any_kind_of_score_get_the_p_of_random_flips(kind, count):
    rng = np.random.default_rng(count)
    differences = SCORES[kind](rng, count)
    sums = rng.choice(np.array([-1, 1], np.int8), (10_000, count)) @ differences
    expected = np.mean(np.abs(sums) >= abs(differences.sum()) - 1e-9)
    assert paired.p_value(differences) == pytest.approx(expected, abs=0.001 + 0.04 * expected**0.5)
    assert paired.p_value(-differences[::-1]) == pytest.approx(paired.p_value(differences))


def test_tiny_gains_do_not_outweigh_the_one_loss_that_they_add_up_to():
    assert paired.p_value(np.array([-1, *[1e-3] * 1000])) == pytest.approx(1)
    assert paired.p_value(np.array([-1, *[1e-6] * 500])) == pytest.approx(1)


@pytest.mark.parametrize(("up", "down"), [(45, 25), (150, 50), (380, 100)])
def test_a_sampled_p_stays_precise_far_into_the_tail(up, down):
    """Losses a little larger than gains leave McNemar's p as it is, with too many sums to list."""
    jitter = np.random.default_rng(0).random(up + down) * 1e-5
    differences = np.repeat([1.0, -1.001], [up, down]) + jitter
    assert paired.p_value(differences) == pytest.approx(
        stats.binomtest(up, up + down).pvalue, rel=0.05, abs=0
    )


@pytest.mark.parametrize(("items", "samples"), [(30, 1), (200, 1), (60, 10)])
def test_equal_models_are_seldom_called_different(items, samples):
    rng = np.random.default_rng(items)
    alarms = 0
    for _ in range(300):
        chances = rng.beta(0.6, 0.8, (3, items))
        step = [
            change(str(index), *rng.binomial(samples, [pass_rates, pass_rates]) / samples)
            for index, pass_rates in enumerate(chances)
        ]
        comparisons = give_verdicts([step], ())[0]["comparisons"]
        if any(comparison["verdict"] != LEVEL for comparison in comparisons):
            alarms += 1
    assert alarms / 300 <= 0.06


@pytest.mark.parametrize(
    ("items", "noise", "tests"), [(30, 0.05, 1), (60, 0.1, 4), (200, 0.15, 1), (200, 0.02, 8)]
)
@pytest.mark.parametrize("spared", [0, 2])
def test_a_detectable_change_is_found_about_four_times_in_five(items, noise, tests, spared):
    """With `spared`, the improvement also prevents some of the falls that chance would cause."""
    rng = np.random.default_rng(0)

    def drawn(up, down):
        return rng.choice([1.0, -1.0, 0.0], items, p=[up, down, 1 - up - down])

    size = np.median([Sensitivity(drawn(noise, noise), tests, 1).detectable() for _ in range(31)])
    down = noise * max(0, 1 - spared * size)
    power = np.mean([paired.p_value(drawn(down + size, down)) <= 0.05 / tests for _ in range(1000)])
    assert 0.68 <= power <= 0.9


def test_the_items_needed_make_a_change_detectable():
    differences = np.repeat([1.0, -1.0, 0.0], [5, 5, 40])
    needed = Sensitivity(differences, 2, 1).items_needed(0.05)
    assert Sensitivity(np.resize(differences.reshape(5, 10).T, needed), 2, 1).detectable() == pytest.approx(
        0.05, rel=0.05
    )
    assert Sensitivity(np.ones(4), 1, 1).detectable() is None


@pytest.mark.parametrize("items", [30, 200])
@pytest.mark.parametrize("truth", [0.005, 0.04, 0.5, 0.97])
@pytest.mark.parametrize("samples", [1, 10])
def test_intervals_cover_the_truth(items, truth, samples):
    rng = np.random.default_rng(1)
    covered = np.zeros(2)  # by the score's interval, and by the difference's
    for _ in range(400):
        chances = rng.beta(truth, 1 - truth, items)
        before, after = rng.binomial(samples, [chances, 0.8 * chances]) / samples
        score, difference = bounded_mean(before), change("", before, after).difference()
        covered += score.low <= truth <= score.high, difference.low <= -0.2 * truth <= difference.high
        if samples == 1:
            exact = stats.beta.ppf(
                [0.025, 0.975], before.sum() + np.array([1e-9, 1]), items - before.sum() + np.array([1, 1e-9])
            )
            assert score.high - score.low <= exact[1] - exact[0] + 1e-6
    assert (covered / 400 >= 0.93).all()
