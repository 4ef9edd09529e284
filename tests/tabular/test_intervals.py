import numpy as np
import pytest
from scipy import stats

from jaxnn.tabular import intervals


def noisy(rng, rows, spread, columns=4):
    x = rng.uniform(-1, 1, (rows, columns))
    return x[:, :1], x, x[:, :1] + spread(x) * rng.normal(size=(rows, 1))


def covered(found, predictions, x, y, coverage):
    low, high = found.bounds(x, predictions, coverage)
    return (low <= y) & (y <= high)


@pytest.mark.parametrize(("rows", "columns"), [(40, 4), (60, 100), (400, 4)])
def test_the_coverage_holds_on_average_however_few_the_rows(rows, columns):
    rng, shares = np.random.default_rng(0), []
    for _ in range(40):
        held, fresh = (noisy(rng, n, lambda x: np.exp(x[:, 1:2]), columns) for n in (rows, 500))
        shares.append(covered(intervals.fit(*held), *fresh, 0.8).mean())
    assert np.mean(shares) == pytest.approx(0.8, abs=0.025)


@pytest.mark.parametrize(
    "spread", [lambda x: 1 + 0 * x[:, :1], lambda x: 0.2 + x[:, 2:3] ** 2, lambda x: 5 ** x[:, :1]]
)
def test_the_widths_are_those_of_the_true_noise(spread):
    rng = np.random.default_rng(1)
    found, (predictions, x, _) = intervals.fit(*noisy(rng, 4000, spread)), noisy(rng, 500, spread)
    low, high = found.bounds(x, predictions, 0.9)
    assert np.abs(np.log((high - low) / (2 * 1.645 * spread(x)))).mean() < 0.12


def test_skewed_and_weighted_misses_give_their_own_quantiles():
    y, none = np.random.default_rng(2).exponential(size=(4000, 1)), np.zeros((4000, 1))
    for weights, truth in [(None, stats.expon), (y[:, 0], stats.gamma(2))]:
        ends = intervals.fit(none, none, y, weights).bounds(none[:1], none[:1], 0.8)
        np.testing.assert_allclose(ends.ravel(), truth.ppf([0.1, 0.9]), rtol=0.1)


def test_each_output_has_its_own_width_and_an_exact_one_has_none():
    y = np.random.default_rng(3).normal(size=(1000, 3)) * [1, 10, 0]
    ends = intervals.fit(0 * y, y[:, :0], y).bounds(y[:1, :0], 0 * y[:1], 0.9)
    np.testing.assert_allclose(np.diff(ends, axis=0).ravel(), [3.29, 32.9, 0], rtol=0.1)


def test_far_rows_get_finite_intervals_and_too_few_rows_are_named():
    predictions, x, y = noisy(np.random.default_rng(4), 100, lambda x: np.exp(2 * x[:, :1]))
    found = intervals.fit(predictions, x, y)
    assert np.ptp(found.bounds(x * 1e9, predictions, 0.9), axis=0).max() < 100
    with pytest.raises(ValueError, match="needs 199 held-out rows"):
        found.bounds(x, predictions, 0.99)
    with pytest.raises(ValueError, match="coverage must be"):
        found.bounds(x, predictions, 90)
