"""Growing, pruning, and sizing by formula."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.structure import two_spirals
from jaxnn import Status, backprop, capacity, cascade, losses, mlp, pruning, rbf
from jaxnn.estimators import CascadeClassifier, CascadeRegressor
from tests.helpers import CLASSIFICATION, KEY, blobs, curve, differ

RNG = np.random.default_rng(0)


def linear(w, x):
    return x @ w


def test_cascade_solves_the_two_spirals_and_stays_small_on_a_noisy_line():
    model = CascadeClassifier(random_state=0).fit(*two_spirals())
    assert model.score(*two_spirals()) == 1 and model.n_units_ <= 19
    x = RNG.normal(size=(250, 3))
    assert CascadeRegressor(random_state=0).fit(x, x[:, 0] + RNG.normal(size=250)).n_units_ <= 2


def test_a_cascade_learns_as_well_from_columns_that_nearly_repeat():
    causes = np.random.default_rng(0).normal(size=(1500, 3))
    y = np.sin(2 * causes[:, 0]) + causes[:, 1] * causes[:, 2]
    x = causes @ (1 + np.eye(3) / 3)
    model = CascadeRegressor(max_units=12, early_stopping=False, random_state=0)
    assert model.fit(x[:1000], y[:1000]).score(x[1000:], y[1000:]) > 0.9


def test_the_cascade_descends_by_the_published_rprop():
    # From 0 towards 0.15: steps of 0.05, 0.06 and 0.072 overshoot; a rest; then half a step back.
    path = [0.05, 0.11, 0.182, 0.182, 0.146]
    descend = jax.jit(lambda n: cascade._descend(lambda w: (w - 0.15) ** 2, jnp.zeros(()), n))
    assert [descend(np.int32(n + 1)) for n in range(5)] == pytest.approx(path)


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


@pytest.fixture(scope="module")
def classifier():
    x, y = blobs()
    net = mlp.init(KEY, (3, 10, 3), "relu")
    return backprop.fit(KEY, CLASSIFICATION, net, (x, y), rate=0.03, epochs=100).params, x, y


def test_surgeon_keeps_a_classifiers_logits_better_than_magnitude(classifier):
    net, x, y = classifier
    logits = np.asarray(mlp.apply(net, x))
    surgeon, magnitude = (
        np.asarray(
            mlp.apply(pruning.weights(mlp.apply, net, (x, logits), keep=20, **how).params, x)
        )
        for how in ({}, {"method": "magnitude"})
    )
    assert np.mean((surgeon - logits) ** 2) < np.mean((magnitude - logits) ** 2) / 2
    assert np.mean(surgeon.argmax(axis=1) == y) > 0.93


def test_labels_of_any_kind_prune_alike(classifier):
    net, x, y = classifier
    expected = pruning.weights(mlp.apply, net, (x, y), keep=15).params
    assert np.mean(np.argmax(mlp.apply(expected, x), axis=1) == y) > 0.93
    for labels in (y + 1, np.array(["a", "b", "c"])[y].tolist(), np.eye(3, dtype=bool)[y]):
        assert not differ(pruning.weights(mlp.apply, net, (x, labels), keep=15).params, expected)
    assert pruning.step(mlp.apply, pruning.init(net), (x, y))[0].n_kept == 72
    with pytest.raises(ValueError, match=r"2 different values.*3 classes"):
        pruning.weights(mlp.apply, net, (x, 5 + y % 2))


def test_retraining_a_single_logit_on_labels_keeps_it_a_logit():
    x = np.random.default_rng(0).normal(size=(60, 3)).astype("f")
    w, y = np.array([8, -8, 0.1], "f"), np.where(x[:, 0] > x[:, 1], "yes", "no")
    pruned = pruning.weights(linear, w, (x, y), keep=2, retrain=3).params
    assert ((x @ np.asarray(pruned) > 0) == (y == "yes")).all() and pruned[0] > 4


def test_surgeon_spares_a_small_weight_whose_removal_divides_by_zero():
    x = np.linspace(-1, 1, 41, dtype="f")[:, None]
    net = rbf.RBF(*(np.array(w, "f") for w in ([[-0.5], [0.5]], [0.1, 0.4], [[1, 2]], [0.3])))
    pruned = pruning.weights(rbf.apply, net, (x, rbf.apply(net, x)), keep=6).params
    assert np.mean((np.asarray(rbf.apply(pruned, x)) - rbf.apply(net, x)) ** 2) < 0.1


def test_an_estimator_or_an_ensemble_is_shown_the_way():
    model, net, data = CascadeRegressor(), mlp.init(KEY, (3, 4, 1)), curve()
    for call in (
        lambda: pruning.weights(mlp.apply, model, data),
        lambda: pruning.weights(model.predict, net, data),
        lambda: pruning.step(mlp.apply, model, data),
        lambda: pruning.units(model, data[0], [2]),
    ):
        with pytest.raises(TypeError, match=r"not a CascadeRegressor\. Pass model\.network_"):
            call()
    with pytest.raises(TypeError, match="members one by one"):
        pruning.units((net, net), data[0], [2])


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


def test_a_cascade_goes_on_from_its_units_and_stops_when_validation_stalls():
    x, y = curve(200)
    first = cascade.fit(KEY, (x, y), units=3)
    later = cascade.fit(KEY, (x, y), units=5, start=first.params)
    np.testing.assert_array_equal(later.params.weights[:12], first.params.weights[:12])
    assert later.units == 5 and later.errors[0] == pytest.approx(first.errors[3], rel=0.02)
    stalled = cascade.fit(KEY, (x, y), valid=(x, -y), patience=2)
    assert (stalled.units, stalled.status) == (2, Status.STALLED)
