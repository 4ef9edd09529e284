"""Rosenblatt's rule, by which threshold units learn without a gradient.

It trains the last layer of an MLP, whose activation must be "step". Earlier layers stay as they
are, like the association units of the original perceptron.

>>> x, y = jnp.array([[0, 0], [0, 1], [1, 0], [1, 1]]), jnp.array([0, 0, 0, 1])
>>> key = jax.random.key(0)
>>> run = fit(key, mlp.init(key, (2, 1), output_activation="step"), (x, y))
>>> mlp.apply(run.params, x)[:, 0].tolist()
[0.0, 0.0, 0.0, 1.0]
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, draws
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, record
from jaxnn.core.status import Status
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP


@record
class Run:
    """The outcome of `fit`.

    Attributes:
        params: the network with the fewest wrong outputs seen (Gallant's pocket).
        history: the share of wrong outputs after each epoch; NaN after the last.
        status: `TARGET_REACHED` if none is wrong, else `EPOCH_LIMIT`.
    """

    params: MLP
    history: Array
    status: Array


def _misses(net: MLP, batch: PyTree) -> Array:
    x, y = batch
    outputs = mlp.apply(net, x)
    return jnp.asarray(y, outputs.dtype).reshape(outputs.shape) - outputs


def step(net: MLP, batch: PyTree, rate: Any = 1.0) -> tuple[MLP, Array]:
    """Adds rate (target - output) input to the weights, summed over the rows of `(x, y)`.

    Gives the new network and the share of outputs that were wrong.
    """
    last = net.layers[-1]
    if last.activation != "step":
        raise ValueError(
            f"The perceptron rule needs output_activation='step', not {last.activation!r}."
        )
    misses = _misses(net, batch)
    # The rule is the gradient of the net input, weighted by each miss.
    _, pull_back = jax.vjp(lambda net: mlp.signals(net, batch[0])[-1].net_input, net)
    change = pull_back(jnp.asarray(rate, misses.dtype) * misses)[0].layers[-1]
    net = mlp.with_layer(
        net, -1, weights=last.weights + change.weights, bias=last.bias + change.bias
    )
    return net, jnp.abs(misses).mean()


@BoundedJit
def _fit(key: Array, net: MLP, data: PyTree, rows: batching.Rows, rate: Any, history: Array) -> Run:
    def run_epoch(carry: Any) -> Any:
        epoch, net, pocket, fewest, history = carry
        order = draws.fold(key, epoch)
        net = batching.sweep(
            lambda n, b, _: step(n, b, rate)[0], net, data, rows, order, masked=False
        )
        wrong = jnp.abs(_misses(net, data)).mean().astype(history.dtype)
        pocket = jax.tree.map(lambda new, old: jnp.where(wrong < fewest, new, old), net, pocket)
        return epoch + 1, net, pocket, jnp.minimum(wrong, fewest), history.at[epoch].set(wrong)

    start = np.int32(0), net, net, np.float32(np.inf), history
    *_, pocket, fewest, history = jax.lax.while_loop(
        lambda carry: (carry[0] < len(history)) & (carry[3] > 0), run_epoch, start
    )
    return Run(
        pocket,
        history,
        jnp.where(fewest == 0, Status.TARGET_REACHED.value, Status.EPOCH_LIMIT.value),
    )


def fit(key: Key, net: MLP, data: PyTree, *, rate: Any = 1.0, epochs: int = 100) -> Run:
    """Shows the rows of `(x, y)`, with targets 0 or 1, one at a time until all are right."""
    data, count = batching.as_data(data)
    history = np.full(epochs, np.nan, np.float32)
    return _fit(draws.words(key), net, data, batching.first_rows(count, 1), rate, history)
