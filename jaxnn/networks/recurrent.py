"""Elman's and Jordan's networks: a perceptron that also reads a context, which it writes itself.

Elman's context is the first hidden layer's last output. Jordan's is memory * context + output.
Sequences are `(..., time, inputs)`, so `backprop.fit` on `apply` is backpropagation through time.

>>> import numpy as np
>>> net = init(jax.random.key(0), (1, 8, 2), "elman")
>>> state, first = unroll(net, None, np.ones((5, 1)))
>>> state, later = unroll(net, state, np.ones((3, 1)))
>>> state.shape, later.shape
((8,), (3, 2))
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxnn._runtime.arrays import as_array, float_type, namespace
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, record, static
from jaxnn.core import checks
from jaxnn.core.activations import Activation
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP


@record
class Recurrent:
    """A perceptron over the inputs and the context. Jordan's `memory` is not trained."""

    perceptron: MLP
    memory: Array | None
    kind: str = static()

    @property
    def n_context(self) -> int:
        return self.perceptron.sizes[1 if self.kind == "elman" else -1]


def init(
    key: Key,
    sizes: Sequence[int],
    kind: str = "elman",
    activation: Activation | Sequence[Activation] = "tanh",
    *,
    memory: Any = 0.5,
    **options: Any,
) -> Recurrent:
    """An "elman" or "jordan" network. `sizes` and the other arguments are those of `mlp.init`."""
    checks.check_choice(kind, "kind", ("elman", "jordan"))
    context = sizes[1 if kind == "elman" else -1]
    net = mlp.init(key, (sizes[0] + context, *sizes[1:]), activation, **options)
    kept = namespace(memory).asarray(memory, net.layers[0].bias.dtype)
    return Recurrent(net, None if kind == "elman" else kept, kind)


def _context(net: Recurrent, state: Array | None, x: Array) -> Array:
    dtype = float_type(x, net.perceptron.layers[0].bias)
    return (
        jnp.zeros((*x.shape[:-1], net.n_context), dtype)
        if state is None
        else jnp.asarray(state, dtype)
    )


def step(net: Recurrent, state: Array | None, x: Any) -> tuple[Array, Array]:
    """The next context, and the outputs, for one sample. A `state` of None is at rest."""
    context = _context(net, state, x := as_array(x))
    layers = mlp.signals(
        net.perceptron, jnp.concatenate([x.astype(context.dtype), context], axis=-1)
    )
    y = layers[-1].output
    if net.memory is None:
        return layers[0].output, y
    return jax.lax.stop_gradient(net.memory).astype(y.dtype) * context + y, y


@BoundedJit
def _unroll(net: Recurrent, state: Array | None, x: Array) -> tuple[Array, Array]:
    samples = jnp.moveaxis(x, -2, 0)
    state, y = jax.lax.scan(
        lambda s, one: step(net, s, one), _context(net, state, samples[0]), samples
    )
    return state, jnp.moveaxis(y, 0, -2)


def unroll(net: Recurrent, state: Array | None, x: Any) -> tuple[Array, Array]:
    """`step` along a sequence: the last context, and all the outputs."""
    return _unroll(net, state, as_array(x))


def apply(net: Recurrent, x: Any) -> Array:
    """The outputs along a sequence, from rest."""
    return unroll(net, None, x)[1]
