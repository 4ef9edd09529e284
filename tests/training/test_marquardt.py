import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge

import jaxnn
from jaxnn import Status, genetic, marquardt, mlp
from jaxnn.estimators import GeneticSearchRegressor, MLPRegressor
from jaxnn.training import jacobians
from tests.helpers import KEY, assert_close, curve

RNG = np.random.default_rng(0)


def linear(w, x):
    return x @ w


@pytest.mark.parametrize("scaled", [False, True])
def test_nist_misra1a_from_both_starts_under_vmap(scaled, x64):
    x = np.array(
        [
            77.6,
            114.9,
            141.1,
            190.8,
            239.9,
            289,
            332.8,
            378.4,
            434.8,
            477.3,
            536.8,
            593.1,
            689.1,
            760,
        ]
    )
    y = np.array(
        [
            10.07,
            14.73,
            17.94,
            23.93,
            29.61,
            35.18,
            40.02,
            44.82,
            50.76,
            55.05,
            61.01,
            66.4,
            75.47,
            81.78,
        ]
    )
    fit = functools.partial(
        marquardt.fit, lambda b, x: b[0] * (1 - jnp.exp(-b[1] * x)), scaled=scaled
    )
    run = jax.vmap(lambda b: fit(b, (x, y)))(jnp.array([[500, 1e-4], [250, 5e-4]]))
    np.testing.assert_allclose(run.params, [[2.3894212918e02, 5.5015643181e-04]] * 2, rtol=1e-7)
    assert run.status.tolist() == [Status.STALLED] * 2


@pytest.mark.parametrize("outputs", [1, 2, 30])
def test_sums_over_blocks_are_those_of_the_whole_jacobian(outputs, x64, monkeypatch):
    monkeypatch.setattr(jacobians, "_BLOCK_NUMBERS", 1)
    mixing, w = RNG.normal(size=(12, outputs)), RNG.normal(size=12)
    x, y, shares = RNG.normal(size=(700, 12)), RNG.normal(size=(700, outputs)), RNG.random(700)
    slopes = ((1 - np.tanh(x * w) ** 2) * x)[:, None] * mixing.T * shares[:, None, None] ** 0.5
    slopes = slopes.reshape(-1, 12)
    misses = ((np.tanh(x * w) @ mixing - y) * shares[:, None] ** 0.5).ravel()

    @jax.jit
    def sums(w):
        problem = jacobians.as_problem((x, y, shares), float)
        return jacobians.normal_equations(lambda w, x: jnp.tanh(x * w[None]) @ mixing, w, problem)

    assert_close(sums(w), (slopes.T @ slopes, slopes.T @ misses, misses @ misses), 1e-9)


def test_the_evidence_is_that_of_bayesian_ridge_regression(x64):
    x = RNG.normal(size=(40, 25))
    y = x @ RNG.normal(0, 0.3, 25) + RNG.normal(size=40)
    peer = BayesianRidge(
        fit_intercept=False, tol=1e-12, alpha_1=0, alpha_2=0, lambda_1=0, lambda_2=0
    ).fit(x, y)
    state = marquardt.fit(linear, np.zeros(25), (x, y), bayesian=True).state
    assert float(state.decay) == pytest.approx(peer.lambda_ / peer.alpha_, rel=1e-3)
    np.testing.assert_allclose(state.params, peer.coef_, atol=1e-3)
    assert 5 < state.effective_weights < 24


def test_a_saved_run_resumes_exactly_and_frozen_leaves_stay():
    net, data = mlp.init(KEY, (3, 5, 1), "tanh"), curve()
    settings = {"valid": curve(seed=1), "frozen": lambda path: "layers[0].bias" in path}
    whole = marquardt.fit(mlp.apply, net, data, epochs=8, **settings)
    jaxnn.save("run", marquardt.fit(mlp.apply, net, data, epochs=3, **settings))
    resumed = marquardt.resume(
        jaxnn.load("run"), mlp.apply, data, valid=settings["valid"], epochs=5
    )
    assert_close(resumed, whole)
    assert (np.diff(whole.history.loss) < 0).all() and not whole.params.layers[0].bias.any()


def test_50000_weights_are_refused():
    with pytest.raises(ValueError, match="weights are beyond the limit"):
        MLPRegressor((12_500,), solver="lm").fit(*curve())


def test_lm_reaches_high_accuracy_and_bayesian_resists_noise():
    x = np.linspace(-3, 3, 60)[:, None]
    truth = np.sin(2 * x[:, 0])
    settings = {"n_members": 2, "random_state": 0, "early_stopping": False}

    def miss(solver, y):
        return np.std(MLPRegressor(solver=solver, **settings).fit(x, y).predict(x) - truth)

    noisy = truth + np.random.default_rng(0).normal(0, 0.3, 60)
    assert miss("lm", truth) < 1e-3 and miss("bayesian", noisy) < 0.8 * miss("lm", noisy)


def test_the_search_trains_unlike_shapes_by_lm_in_one_program():
    space = genetic.MLPSpace(depth=1, width=(5, 8), activation=("tanh", "silu"))
    search = GeneticSearchRegressor(
        solver="lm", generations=1, population_size=4, space=space, random_state=0
    )
    search.fit(*curve(250))
    small = search.smallest(0.05)
    assert (
        small.solver == "lm"
        and "rate" not in search.results_
        and len(set(search.results_["size"])) > 1
    )
    assert search.score(*curve(seed=1)) > 0.98 and small.score(*curve(seed=1)) > 0.9
