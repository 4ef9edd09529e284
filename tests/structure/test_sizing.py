"""Growing, pruning, and sizing by formula."""

import itertools

import jax
import numpy as np
import pytest

from benchmarks.structure import two_spirals
from jaxnn import backprop, capacity, losses, mlp, pruning
from jaxnn.estimators import CascadeClassifier, CascadeRegressor
from tests.helpers import KEY, curve

RNG = np.random.default_rng(0)


def linear(w, x):
    return x @ w


def test_cascade_solves_the_two_spirals_and_stays_small_on_a_noisy_line():
    model = CascadeClassifier(random_state=0).fit(*two_spirals())
    assert model.score(*two_spirals()) == 1 and model.n_units_ <= 19
    x = RNG.normal(size=(250, 3))
    assert CascadeRegressor(random_state=0).fit(x, x[:, 0] + RNG.normal(size=250)).n_units_ <= 2


def test_on_a_linear_model_surgeon_is_the_best_exact_refit(x64):
    x = RNG.normal(size=(40, 6)) @ RNG.normal(size=(6, 6))
    y = x @ RNG.normal(size=6) + RNG.normal(size=40)
    w, (before,), *_ = np.linalg.lstsq(x, y)
    refits = [np.linalg.lstsq(np.delete(x, i, axis=1), y) for i in range(6)]
    cut = np.argmin([refit[1] for refit in refits])
    net, saliency = pruning.step(linear, pruning.init(w), (x, y), ridge=0.0)
    np.testing.assert_allclose(net.params, np.insert(refits[cut][0], cut, 0))
    assert saliency == pytest.approx((refits[cut][1][0] - before) / 80)
    for method, saliencies in (("magnitude", w**2), ("damage", w**2 * (x**2).sum(axis=0))):
        pruned = pruning.weights(linear, w, (x, y), keep=3, method=method)
        assert set(np.flatnonzero(pruned.kept)) == set(np.argsort(saliencies)[3:])


def test_removed_weights_stay_removed_in_training_and_accept_has_the_last_word():
    net, data = mlp.init(KEY, (3, 4, 1), "tanh"), curve()

    def accept(params):
        return sum(map(np.count_nonzero, jax.tree.leaves(params))) >= 9

    pruned = pruning.weights(mlp.apply, net, data, accept=accept, retrain=3)
    objective = losses.supervised(pruning.masked(mlp.apply), losses.squared_error)
    trained = backprop.fit(KEY, objective, pruned, data, epochs=3).params
    assert pruned.n_kept == sum(map(np.count_nonzero, jax.tree.leaves(trained.params))) == 9


def test_copied_and_constant_units_go_at_no_cost():
    net, x = mlp.init(KEY, (3, 7, 5, 2), "tanh", steepness=True), curve()[0]
    weights = np.array(net.layers[0].weights)
    weights[4], weights[5], weights[1] = weights[0], -weights[2], 0
    net = mlp.with_layer(net, 0, weights=weights, bias=np.eye(7, dtype="f")[1])
    small = pruning.units(net, x, (4, 5))
    assert small.sizes == (3, 4, 5, 2)
    np.testing.assert_allclose(mlp.apply(small, x), mlp.apply(net, x), atol=1e-4)


def test_the_formulas_give_known_values():
    assert capacity.separable_labellings(8, 4, bias=False) == 128
    assert capacity.separable_labellings(30, 9) / 2**30 == pytest.approx(0.030714, abs=1e-6)
    assert capacity.weights_to_store(1024, 10, 1) == pytest.approx((93.1, 1241.8), abs=0.02)
    assert [capacity.units_for_regions(m, 2) for m in (1, 2, 7, 8, 11)] == [0, 1, 3, 4, 4]
    assert [capacity.fewest_hidden_units(n) for n in (1, 2, 3, 2**60 + 1)] == [0, 1, 2, 61]


def outputs_of(net):
    h = np.array(list(itertools.product((0, 1), repeat=net.sizes[0])))
    for layer in net.layers:
        h = h @ np.asarray(layer.weights).T + np.asarray(layer.bias) >= 0
    return h


def test_every_function_of_three_bits():
    for table in itertools.product((0, 1), repeat=8):
        net = capacity.from_truth_table(table)
        assert outputs_of(net)[:, 0].tolist() == list(table) and net.sizes[1] <= 4


@pytest.mark.parametrize("bits", [1, 2, 4, 7, 10])
def test_random_functions_with_merged_terms(bits):
    table = RNG.random((2**bits, 3)) < [0.1, 0.5, 0.9]
    assert (outputs_of(capacity.from_truth_table(table)) == table).all()
    assert capacity.from_truth_table(np.arange(2**bits) % 2).sizes[1] == 1
