import numpy as np
import pytest

from jaxnn.tabular import scales

RNG = np.random.default_rng(0)
Z = RNG.normal(size=500)


def scaled(values, fit=scales.by_quartiles):
    return fit([values])(values[:, None])[:, 0]


def test_scaling_ignores_units_and_rounding():
    for other in (1e-9 * Z, 1.7e9 + Z):
        np.testing.assert_allclose(scaled(other), scaled(Z), atol=1e-6)
    assert not scaled(np.where(Z > 0, 0.1 + 0.2, 0.3)).any()


@pytest.mark.parametrize("fit", [scales.by_quartiles, scales.by_range])
@pytest.mark.parametrize("usual", [Z, Z.round(), (Z > 0) * 1.0, np.where(Z > 1, Z, 0)])
@pytest.mark.parametrize(
    "wild", [[1e9], [-9999] * 5, [-9999] * 100, [9999, -9999], [1e3, 1e5, 1e30], [9.97e36] * 3]
)
def test_wild_cells_leave_the_others_their_spread(fit, usual, wild):
    encoded = scaled(np.r_[usual, wild], fit)
    assert 0.7 < encoded[:500].std() / scaled(usual, fit).std() < 1.1
    assert np.abs(encoded).max() < 200


@pytest.mark.parametrize("share", [0.02, 0.2, 0.4])
@pytest.mark.parametrize("noise", ["float64", "float32", "measured"])
def test_a_column_that_is_mostly_near_one_value_keeps_the_others_apart(share, noise):
    rng = np.random.default_rng(1)
    fee = np.where(rng.random(2000) < share, rng.uniform(5, 50, 2000), 0)
    a, b = rng.uniform(0, 100, (2, 2000)).astype(np.float32 if noise == "float32" else float)
    computed = (
        (a + b + fee.astype(a.dtype)) - a - b + (noise == "measured") * rng.normal(0, 1e-4, 2000)
    )
    encoded = scaled(computed)
    assert np.corrcoef(encoded[fee > 0], fee[fee > 0])[0, 1] > 0.9
    assert encoded[fee > 0].min() > encoded[fee == 0].max() and encoded[fee > 0].std() > 0.25
    if share > 0.1:
        assert np.corrcoef(encoded, fee)[0, 1] > 0.99 and np.abs(encoded).max() < 6


def test_a_heavy_tail_is_tamed_and_its_bulk_is_not_crushed():
    values = np.exp(4 * Z)
    assert np.ptp(np.quantile(scaled(values), [0.25, 0.75])) > 0.9 and scaled(values).max() < 30
