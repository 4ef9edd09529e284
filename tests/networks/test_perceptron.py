import jax
import numpy as np
import pytest

from jaxnn import Status, mlp, perceptron
from tests.helpers import KEY

CORNERS, XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def test_one_step_by_hand():
    net = mlp.from_weights([[[1.0, -1.0]]], [[0.0]], output_activation="step")
    net, wrong = perceptron.step(
        net, (np.array([[1.0, 2.0], [3.0, 0.0]]), np.array([1, 1])), rate=0.5
    )
    assert (net.layers[0].weights.tolist(), net.layers[0].bias.tolist(), wrong) == (
        [[1.5, 0]],
        [0.5],
        0.5,
    )


def test_separable_classes_are_always_learnt():
    x = np.random.default_rng(0).normal(size=(200, 4))
    margin = x @ [1, -2, 0.5, 1] - 0.3
    data = x[abs(margin) > 0.3], margin[abs(margin) > 0.3] > 0

    def fit(key):
        return perceptron.fit(key, mlp.init(key, (4, 1), output_activation="step"), data)

    runs = jax.vmap(fit)(jax.random.split(jax.random.key(0), 8))
    assert runs.status.tolist() == [Status.TARGET_REACHED] * 8
    assert (
        np.asarray(jax.vmap(mlp.apply, (0, None))(runs.params, data[0]))[..., 0] == data[1]
    ).all()


def test_xor_needs_a_hidden_layer_which_stays_as_it_is():
    run = perceptron.fit(KEY, mlp.init(KEY, (2, 1), output_activation="step"), (CORNERS, XOR))
    assert int(run.status) == Status.EPOCH_LIMIT
    assert np.mean(np.ravel(mlp.apply(run.params, CORNERS)) != XOR) == run.history.min() > 0

    net = mlp.from_weights(
        [np.ones((2, 2)), np.zeros((1, 2))], [[-0.5, -1.5], [0]], "step", output_activation="step"
    )
    run = perceptron.fit(KEY, net, (CORNERS, XOR))
    assert mlp.apply(run.params, CORNERS)[:, 0].tolist() == XOR.tolist()
    assert run.params.layers[0].bias.tolist() == [-0.5, -1.5]


def test_other_activations_are_refused():
    with pytest.raises(ValueError, match="needs output_activation='step'"):
        perceptron.fit(KEY, mlp.init(KEY, (2, 1)), (CORNERS, XOR))
