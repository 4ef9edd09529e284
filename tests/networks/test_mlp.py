import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import special
from scipy.interpolate import CubicHermiteSpline

from jaxnn import activations, features, mlp
from tests.helpers import KEY, assert_close, curve

BY_HAND = {
    "identity": lambda z: z,
    "step": lambda z: 1.0 * (z >= 0),
    "logistic": special.expit,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, z / 100),
    "elu": lambda z: np.where(z > 0, z, np.expm1(z)),
    "selu": lambda z: 1.050701 * np.where(z > 0, z, 1.673263 * np.expm1(z)),
    "gelu": lambda z: z * special.ndtr(z),
    "silu": lambda z: z * special.expit(z),
    "mish": lambda z: z * np.tanh(np.logaddexp(0, z)),
    "softplus": lambda z: np.logaddexp(0, z),
    "abs": np.abs,
    "gaussian": lambda z: np.exp(-(z**2)),
    "wave": lambda z: CubicHermiteSpline([0, np.pi], [1, -1], [0, 0])(np.arccos(np.cos(z))),
}


@pytest.mark.parametrize("name", activations.NAMES)
def test_forward_pass_matches_numpy(name):
    rng, x = np.random.default_rng(0), curve(6)[0]
    w = [rng.normal(size=(4, 3)), rng.normal(size=(2, 4))]
    b = [rng.normal(size=4), rng.normal(size=2)]
    net = mlp.from_weights(w, b, name)
    net_input = x @ w[0].T + b[0]
    outputs = BY_HAND[name](net_input) @ w[1].T + b[1]
    hidden, _ = mlp.signals(net, x)
    expected = net_input, BY_HAND[name](net_input), outputs
    assert_close(
        (hidden.net_input, hidden.output, mlp.apply(net, x)),
        expected,
        2e-3 if name == "gelu" else 1e-5,
    )


def test_any_leading_axes_and_number_types():
    net, x = mlp.init(KEY, (3, 4, 2)), np.arange(24).reshape(2, 4, 3)
    expected = np.asarray(mlp.apply(net, x.reshape(8, 3).astype("f"))).reshape(2, 4, 2)
    for same in (x, x.tolist(), x.astype(np.uint8), x.astype(np.float16), np.asfortranarray(x)):
        assert mlp.apply(net, same).dtype == np.float32
        assert_close(mlp.apply(net, same), expected, 1e-6)
    assert_close(mlp.apply(net, x[1, 2]), expected[1, 2], 1e-5)


def test_each_layer_has_its_own_activation_and_a_users_sees_units_last():
    net = mlp.init(KEY, (3, 4, 5, 2), ["tanh", jax.nn.softmax], output_activation="logistic")
    first, second, last = mlp.signals(net, curve(7)[0])
    assert_close(first.output, np.tanh(first.net_input), 1e-6)
    assert_close(second.output, special.softmax(np.asarray(second.net_input), axis=1), 1e-6)
    assert_close(last.output, special.expit(last.net_input), 1e-6)


def test_steepness_multiplies_the_net_input_and_has_a_gradient():
    net, x = mlp.init(KEY, (3, 4, 1), "tanh", steepness=True), curve(5)[0]
    steep = mlp.with_layer(net, 0, log_steepness=np.full(4, np.log(3), "f"))
    hidden = mlp.signals(steep, x)[0]
    assert_close(hidden.output, np.tanh(3 * np.asarray(hidden.net_input)), 1e-5)
    assert jax.grad(lambda net: mlp.apply(net, x).sum())(net).layers[0].log_steepness.all()


def test_derivatives_match_finite_differences_in_both_modes(x64):
    net, x = mlp.init(KEY, (9, 5, 4, 2), "tanh", steepness=True), curve(4, dtype=float)[0]
    stage = jax.tree.map(np.float64, features.init(KEY, 3, 2, 3, 0.3))
    net = dataclasses.replace(net, features=stage)
    assert mlp.apply(net, x).dtype == np.float64
    check_grads(jax.jit(mlp.apply), (net, x), order=2, eps=1e-6)


def test_wave_is_nearly_a_cosine():
    t = np.linspace(-3, 3, 1001, dtype="f")
    assert np.abs(np.asarray(features.wave(t)) - np.cos(2 * np.pi * t)).max() < 0.0201


@pytest.mark.parametrize("name", ["tanh", "relu", "selu", "elu", "gelu", "silu", "mish"])
def test_signal_and_gradient_survive_ten_layers(name):
    net = mlp.init(KEY, (128,) * 11, name, output_activation=name)
    x = np.random.default_rng(0).normal(size=(64, 128)).astype("f")
    for layer in mlp.signals(net, x):
        assert 0.2 < np.std(layer.net_input) < 4
        assert name != "tanh" or np.mean(np.abs(layer.output) > 0.99) < 0.02
    slope = jax.grad(lambda x: (mlp.apply(net, x) * jax.lax.stop_gradient(x)).sum())(x)
    assert 0.15 < np.std(slope) < 6


def test_initializers_follow_their_formulas():
    def first(initializer):
        return mlp.init(KEY, (100, 300, 1), "relu", initializer=initializer).layers[0]

    assert first("glorot").weights.var() == pytest.approx(2 / 400, rel=0.03)
    assert first("he").weights.var() == pytest.approx(2 / 100, rel=0.03)
    layer, length = first("nguyen_widrow"), 0.7 * 300 ** (1 / 100)
    np.testing.assert_allclose(np.linalg.norm(layer.weights, axis=1), length, rtol=1e-5)
    assert 0.9 * length < np.abs(layer.bias).max() <= length


def test_init_compiles_nothing_and_works_under_vmap(compilations):
    keys = jax.random.split(jax.random.key(0), 2)
    key = keys[1]
    mlp.init(key, (2, 2))
    compilations.clear()
    alone = mlp.init(key, (3, 13, 2))
    assert not compilations
    both = jax.jit(jax.vmap(lambda key: mlp.init(key, (3, 13, 2))))(keys)
    assert_close(jax.tree.map(lambda w: w[1], both), alone, 1e-6)


def test_dropout_drops_its_share_and_keeps_the_mean():
    net = mlp.from_weights([np.ones((50, 1)), np.eye(50)], [np.zeros(50)] * 2)
    outputs = np.asarray(mlp.apply(net, jnp.ones((400, 1)), key=jax.random.key(0), dropout=0.25))
    assert (outputs == 0).mean() == pytest.approx(0.25, abs=0.015)
    assert outputs.max() == pytest.approx(4 / 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mlp.init(KEY, (3, 0, 1)), "positive integers"),
        (lambda: mlp.init(KEY, (3, 2, 1), "rleu"), "Unknown activation 'rleu'"),
        (lambda: mlp.init(KEY, (3, 2, 1), ["relu", "tanh"]), "2 activations for 1 hidden"),
        (lambda: mlp.init(KEY, (3, 1), initializer="zero"), "Unknown initializer"),
        (lambda: mlp.from_weights([np.ones((3, 2))], [np.ones(2)]), r"\(units, inputs\)"),
        (lambda: mlp.apply(mlp.init(KEY, (3, 1)), np.ones((2, 4))), "other inputs"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, AssertionError), match=message):
        call()


SCALING = mlp.Scaling((1.0, -2.0, 0.5), (0.2, 0.3, 1.0), (False, True, False))


def random_member(seed, hidden, output, waves):
    """A network in which no bias is 0, and no steepness or gain is 1."""
    key, rng = np.array([0, seed], np.uint32), np.random.default_rng(seed)
    sizes = (3 + 2 * waves, *hidden, 2)
    net = mlp.init(key, sizes, "tanh", output_activation=output, steepness=seed > 0)
    stage = features.init(key, 3, 2, waves, 0.5) if seed else None
    net = dataclasses.replace(net, features=stage, scaling=SCALING)
    return jax.tree.map(lambda w: w + rng.normal(0, 0.3, w.shape).astype("f"), net)


@pytest.mark.parametrize(("depth", "output"), [(2, "identity"), (1, "logistic"), (0, "identity")])
def test_an_average_keeps_steepness_features_scaling_and_output_activation(depth, output):
    nets = [random_member(i, (2 + i,) * depth, output, waves) for i, waves in enumerate((0, 2, 1))]
    x = 5 * curve(9)[0]
    expected = np.mean([mlp.apply(net, x) for net in nets], axis=0)
    np.testing.assert_allclose(mlp.apply(mlp.average(nets), x), expected, atol=1e-5)


def test_networks_that_cannot_be_joined_are_refused():
    net, mixing = mlp.init(KEY, (3, 4, 2)), mlp.init(KEY, (3, 2), output_activation=jax.nn.softmax)
    for nets, message in [
        ([], "no networks"),
        ([net, mlp.init(KEY, (3, 4, 2), "tanh")], "different activations"),
        ([net, mlp.init(KEY, (3, 4, 4, 2))], "or depths"),
        ([net, mlp.init(KEY, (2, 4, 2))], "numbers of inputs"),
        ([net, mlp.init(KEY, (3, 4, 1))], "numbers of outputs"),
        ([net, dataclasses.replace(net, scaling=SCALING)], "scalings"),
        ([mixing, mixing], "mixes its units"),
    ]:
        with pytest.raises(ValueError, match=message):
            mlp.average(nets)
