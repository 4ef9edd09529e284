"""A perceptron behind layers that share their weights along a curve.

>>> import jax, numpy as np
>>> net = init(jax.random.key(0), (100, 2), filters=(8, 16), sizes=(32, 3))
>>> apply(net, np.ones((5, 100, 2))).shape
(5, 3)
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from jaxnn.core import draws
from jaxnn.core.activations import Activation
from jaxnn.core.arrays import as_array, float_type
from jaxnn.core.compiling import BoundedJit
from jaxnn.core.records import Array, Key, record
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP

_STRIDE, _STRIDES_IN_WINDOW, _POOL = 2, 5, 2


@record
class ConvNet:
    """Each filter is a one-layer perceptron that reads a window of 10 points, at every second one.

    The last filter's outputs are pooled in pairs, and `head` reads them all.
    """

    filters: tuple[MLP, ...]
    head: MLP


def init(
    key: Key,
    shape: tuple[int, int],
    filters: Sequence[int],
    sizes: Sequence[int],
    activation: Activation = "gelu",
) -> ConvNet:
    """A network on curves of `shape` (points, channels). `sizes` are the head's layers."""
    (points, channels), layers = shape, []
    for number, units in enumerate(filters):
        window = _STRIDE * _STRIDES_IN_WINDOW * channels
        layers.append(
            mlp.init(draws.fold(key, number), (window, units), output_activation=activation)
        )
        points, channels = -(-points // _STRIDE), units
    width = channels * (-(-points // _POOL) if layers else points)
    return ConvNet(tuple(layers), mlp.init(draws.fold(key, -1), (width, *sizes), activation))


def _folded(h: Array, size: int, margin: int = 0) -> Array:
    """Each `size` points as one, shaped (rows, groups, size, channels)."""
    h = jnp.pad(h, [(0, 0), (margin * size, margin * size + -h.shape[1] % size), (0, 0)])
    return h.reshape(len(h), -1, size, h.shape[2])


@BoundedJit
def _outputs(net: ConvNet, x: Array, key: Key, dropout: Any) -> Array:
    h = x.reshape(-1, *x.shape[-2:]).astype(float_type(x, net.head.layers[0].bias))
    for layer in net.filters:
        # Windows cut by slicing make plain products, which a CPU trains faster than a convolution.
        steps = _folded(h, _STRIDE, _STRIDES_IN_WINDOW // 2)
        count = steps.shape[1] - _STRIDES_IN_WINDOW + 1
        windows = jnp.concatenate(
            [steps[:, i : i + count] for i in range(_STRIDES_IN_WINDOW)], axis=2
        )
        h = mlp.apply(layer, windows.reshape(len(h), count, -1))
    h = (_folded(h, _POOL).max(axis=2) if net.filters else h).reshape(len(h), -1)
    if dropout is not None:
        h = mlp.drop(h, draws.fold(key, 1), 0, dropout / 2)
    return mlp.apply(net.head, h, key=key, dropout=dropout).reshape(*x.shape[:-2], -1)


def apply(net: ConvNet, x: Any, *, key: Key = None, dropout: Any = None) -> Array:
    """Maps curves `(..., points, channels)` to outputs. The head's inputs get half `dropout`."""
    return _outputs(net, as_array(x), key, dropout)
