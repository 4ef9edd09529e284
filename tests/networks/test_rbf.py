import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from jaxnn import hybrid, rbf
from jaxnn.estimators import RBFRegressor
from tests.helpers import curve

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("form", rbf.FORMS)
@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray])
def test_each_form_is_its_formula_and_stays_finite_far_away(form, kind):
    centers = RNG.normal(size=(5, 3))
    widths = RNG.uniform(1, 2, 5)
    weights = RNG.normal(size=(2, 5))
    net, x = rbf.RBF(centers, widths, weights, np.ones(2), np.array([1, 2, 0.5]), form), curve()[0]
    units = np.exp(-((cdist(x * net.scales, centers) / widths) ** 2))
    shares = {
        "sum": units,
        "normalized": units / units.sum(1, keepdims=True),
        "winner": np.eye(5)[units.argmax(1)],
    }
    np.testing.assert_allclose(rbf.apply(net, kind(x)), shares[form] @ weights.T + 1, atol=1e-4)
    assert np.isfinite(rbf.apply(net, kind(1e6 * x))).all()


def test_output_weights_are_ridge_regression():
    (x, y), centers = curve(dtype=float), RNG.normal(size=(9, 3))
    units = np.exp(-cdist(x, centers, "sqeuclidean") / 4)
    net = hybrid.fit_outputs(centers, (x, y), width=2.0, ridge=0.1)
    np.testing.assert_allclose(rbf.apply(net, x)[:, 0], Ridge(0.1).fit(units, y).predict(units))


def test_the_one_pass_width_has_the_least_leave_one_out_error():
    x, y = curve(120, dtype=float)

    def error(width):
        kernel = np.exp(-cdist(x, x, "sqeuclidean") / width**2) * (1 - np.eye(120))
        return np.mean((kernel @ y / kernel.sum(axis=1) - y) ** 2)

    best = min(map(error, np.geomspace(0.2, 3, 60)))
    assert error(hybrid.one_pass((x, y)).widths[0]) < 1.02 * best


def test_refinement_helps_a_small_network():
    plain, refined = (
        RBFRegressor(6, refine_epochs=n, random_state=0).fit(*curve(250)) for n in (0, 100)
    )
    assert refined.score(*curve(seed=1)) > plain.score(*curve(seed=1)) + 0.05
