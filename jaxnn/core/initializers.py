"""Initial weights that neither saturate a layer nor let its signal fade.

An initialiser turns `noise`, uniform on (-1, 1) and shaped (units, fan-in + 1), into the layer's
weights and biases.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.arrays import float_type, namespace
from jaxnn._runtime.records import Array, Key
from jaxnn.core import activations
from jaxnn.core.activations import Activation

Initializer = Callable[[Array, Activation], tuple[Array, Array]]


def _with_variance(noise: Array, variance: float) -> tuple[Array, Array]:
    return noise[:, 1:] * math.sqrt(3 * variance), noise[:, 0] * 0


def _slope_correction(activation: Activation) -> float:
    # The logistic function is four times as flat as tanh at zero.
    return 4.0 if activation == "logistic" else 1.0


def glorot(noise: Array, activation: Activation) -> tuple[Array, Array]:
    """Variance 2 / (fan-in + fan-out), for odd or sigmoid units (Glorot and Bengio, 2010)."""
    fans = sum(noise.shape) - 1
    return _with_variance(noise, 2 * _slope_correction(activation) ** 2 / fans)


def he(noise: Array, activation: Activation) -> tuple[Array, Array]:
    """Variance 2 / fan-in for ReLU (He et al., 2015); its smooth relatives adjust the 2."""
    return _with_variance(noise, (activations.gain(activation) or 2.0) / (noise.shape[1] - 1))


def nguyen_widrow(noise: Array, activation: Activation) -> tuple[Array, Array]:
    """Spreads the steep parts of h tanh units over n inputs in [-1, 1] (Nguyen and Widrow, 1990).

    Each unit gets a random direction of length 0.7 h^(1/n) and a bias within that length. A linear
    layer has no steep part, and follows `glorot`.
    """
    if activation == "identity":
        return glorot(noise, activation)
    directions = noise[:, 1:]
    units, fan_in = directions.shape
    # logistic(2 z) is tanh(z), shifted and scaled.
    length = 0.7 * units ** (1 / fan_in) * (2 if activation == "logistic" else 1)
    norms = (directions**2).sum(axis=1, keepdims=True) ** 0.5
    return length * directions / norms, length * noise[:, 0]


def auto(noise: Array, activation: Activation) -> tuple[Array, Array]:
    """`he` for rectifiers and `glorot` for the rest."""
    return (he if activations.gain(activation) else glorot)(noise, activation)


_TABLE = {f.__name__: f for f in (auto, glorot, he, nguyen_widrow)}


def get(initializer: str | Initializer) -> Initializer:
    """The function that `initializer` names or is."""
    if callable(initializer):
        return initializer
    if initializer not in _TABLE:
        raise ValueError(
            f"Unknown initializer {initializer!r}: pass a function or one of {tuple(_TABLE)}."
        )
    return _TABLE[initializer]


@functools.lru_cache(maxsize=32)
def _takes_a_shape(initializer: Callable[..., Any]) -> bool:
    """Whether it is `(key, shape, dtype) -> array`, as JAX's and Flax's are."""
    return list(inspect.signature(initializer).parameters)[1:2] == ["shape"]


def draw(
    initializer: Callable[..., Any],
    key: Key,
    layer: int,
    shape: tuple[int, int],
    activation: Activation,
    dtype: Any,
) -> tuple[Array, Array]:
    """One layer's weights and biases.

    Args:
        initializer: one of this module's, or one of `jax.nn.initializers`.
        key, layer: the network's key, and the layer's number.
        shape: (units, inputs).
        activation, dtype: of the layer.

    Returns:
        Weights of that shape, and a bias for each unit.

    >>> import jax
    >>> draw(jax.nn.initializers.ones, jax.random.key(0), 0, (1, 2), "relu", "float32")[0].tolist()
    [[1.0, 1.0]]
    """
    (units, fan_in), xp = shape, namespace(draws.words(key))
    if _takes_a_shape(initializer):
        weights = initializer(draws.as_key(draws.fold(key, layer)), (fan_in, units), dtype)
        return xp.asarray(weights).T, xp.zeros(units, dtype)
    noise = draws.uniform(key, layer, (units, fan_in + 1))
    weights, bias = initializer(noise.astype(float_type(np.zeros(0, dtype))), activation)
    return weights.astype(dtype), bias.astype(dtype)
