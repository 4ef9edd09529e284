import jax
import numpy as np
import pytest

from jaxnn.core import least_squares


def unchanged(rows):
    return rows


def test_least_squares_agrees_with_numpy_and_its_estimate_with_fresh_rows():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(5000, 4)) + 1e4, rng.integers(0, 3, 5000)
    y = x @ rng.normal(size=(4, 2)) + rng.normal(0, 0.5, (5000, 2))
    known = least_squares.moments(unchanged, x, y, weights)
    rows = np.repeat(np.arange(5000), weights)
    design = np.column_stack([x[rows] - 1e4, np.ones(len(rows))])
    expected = np.linalg.lstsq(design, y[rows])[0]
    (w, bias), (_, error) = least_squares.solve(known, 0.0), least_squares.cross_validate(known)
    np.testing.assert_allclose(x[rows] @ w.T + bias, design @ expected, atol=1e-6)
    assert error == pytest.approx(2 * 0.5**2, rel=0.05)


def test_the_leave_one_out_error_is_that_of_refitting_without_each_row():
    rng, ridges = np.random.default_rng(1), np.array([1e-6, 0.3, 20.0])
    x, y, weights = rng.normal(size=(12, 5)), rng.normal(size=(12, 2)), rng.uniform(0.5, 2, 12)
    design, expected = np.column_stack([x, np.ones(12)]), np.zeros(3)
    for number, ridge in enumerate(ridges):
        for row in range(12):
            weighted = design.T * weights * (np.arange(12) != row)
            fitted = np.linalg.solve(weighted @ design + np.diag([ridge] * 5 + [0]), weighted @ y)
            expected[number] += weights[row] * np.sum((design[row] @ fitted - y[row]) ** 2)
    known = least_squares.moments(unchanged, x, y, weights)
    found = least_squares._leave_one_out_errors(known, ridges, x, y, weights)
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_a_ridge_is_raised_where_one_row_alone_holds_up_a_polynomial():
    x = np.append(np.linspace(0, 0.5, 60), 1.0)[:, None]
    data = x, np.sqrt(x + 0.02), np.ones(61)

    def design(rows):
        return rows ** np.arange(1.0, 11)[None]

    def steadied(*data):
        known = least_squares.moments(design, *data)
        return least_squares.steadied(known, least_squares.cross_validate(known)[0], design, data)

    def miss(ridge):
        weights, bias = least_squares.solve(known, ridge)
        return abs(design(np.array([[0.85]])) @ weights.T + bias - 0.87**0.5).item()

    known = least_squares.moments(design, *data)
    assert miss(least_squares.cross_validate(known)[0]) > 1
    assert miss(steadied(*data)) < 0.2
    with jax.enable_x64(True):
        assert float(jax.jit(steadied)(*data)) == pytest.approx(steadied(*data))
