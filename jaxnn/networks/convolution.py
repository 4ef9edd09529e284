"""A perceptron behind layers that share their weights along a curve.

>>> import jax, numpy as np
>>> net = init(jax.random.key(0), (100, 2), filters=(8, 16), sizes=(32, 3))
>>> apply(net, np.ones((5, 100, 2))).shape
(5, 3)
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from jaxnn._runtime import draws
from jaxnn._runtime.arrays import as_array, float_type
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, record
from jaxnn.core import activations
from jaxnn.core.activations import Activation
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP, Layer

_FIRST, _LATER = (2, 5), (4, 3)  # a filter's stride, and the strides in its window


@record
class ConvNet:
    """Filters of ReLU units along the curve, and a `head` that reads all of the last one's outputs.

    The first reads 10 points at every second one, and each later one 12 at every fourth.
    """

    filters: tuple[Layer, ...]
    head: MLP


def init(
    key: Key,
    shape: tuple[int, int],
    filters: Sequence[int],
    sizes: Sequence[int],
    activation: Activation = "gelu",
) -> ConvNet:
    """A network on curves of `shape` (points, channels). `sizes` are the head's layers."""
    (points, channels), layers = shape, list[Layer]()
    for number, units in enumerate(filters):
        stride, span = _LATER if number else _FIRST
        window = (stride * span * channels, units)
        layers += mlp.init(draws.fold(key, number), window, output_activation="relu").layers
        points, channels = -(-points // stride), units
    return ConvNet(
        tuple(layers), mlp.init(draws.fold(key, -1), (points * channels, *sizes), activation)
    )


def _filtered(layer: Layer, h: Array, stride: int, span: int) -> Array:
    """Maps (channels, points, rows) by one product, which a CPU trains far faster than `conv`."""
    margin = span // 2 * stride
    steps = jnp.pad(h, [(0, 0), (margin, margin + -h.shape[1] % stride), (0, 0)])
    steps = steps.reshape(len(h), -1, stride, h.shape[2]).transpose(2, 0, 1, 3)
    count = steps.shape[2] - span + 1
    windows = jnp.concatenate([steps[:, :, i : i + count] for i in range(span)])
    z = layer.weights.astype(h.dtype) @ windows.reshape(layer.weights.shape[1], -1)
    z += layer.bias.astype(h.dtype)[:, None]
    return activations.evaluate(layer.activation, z).reshape(len(z), count, -1)


@BoundedJit
def _outputs(net: ConvNet, x: Array, key: Key, dropout: Any) -> Array:
    h = x.reshape(-1, *x.shape[-2:]).astype(float_type(x, net.head.layers[0].bias))
    h = h.T
    for number, layer in enumerate(net.filters):
        h = _filtered(layer, h, *(_LATER if number else _FIRST))
    h = h.reshape(-1, h.shape[2])
    if dropout is not None:
        h = mlp.drop(h, draws.fold(key, 1), 0, dropout / 2)
    return mlp.apply(net.head, h.T, key=key, dropout=dropout).reshape(*x.shape[:-2], -1)


def apply(net: ConvNet, x: Any, *, key: Key = None, dropout: Any = None) -> Array:
    """Maps curves `(..., points, channels)` to outputs. The head's inputs get half `dropout`."""
    return _outputs(net, as_array(x), key, dropout)
