"""Counter-propagation: a competitive layer, and for each unit an output that is taught.

The winner's output moves by rate (y - u), Grossberg's rule, and so tends to the mean target of the
rows that it wins (Hecht-Nielsen, 1987).

>>> import jax, numpy as np
>>> key, x, y = jax.random.key(0), np.array([[0.0], [1.0], [8.0], [9.0]]), np.array([1, 3, 5, 9])
>>> apply(fit(key, init(key, (x, y), 2), (x, y)), [[-5.0], [7.0]]).tolist()
[[2.0], [7.0]]
"""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxnn._runtime.arrays import as_floats, as_jax_floats, as_tables, namespace, pad_rows
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, record
from jaxnn.core import distances
from jaxnn.networks import competitive


@record
class Network:
    """The competitive layer, and the outputs of each of its units, shaped (units, outputs)."""

    layer: competitive.Layer
    outputs: Array


def init(key: Key, data: PyTree, units: int) -> Network:
    """Units that start on rows of `(x, y[, weights])`, and all answer with the mean target."""
    x, y, weights = as_tables(data)
    mean = (y * weights[:, None]).sum(axis=0, keepdims=True) / weights.sum()
    return Network(competitive.init(key, x, units, weights), namespace(mean).repeat(mean, units, 0))


@BoundedJit
def _outputs(net: Network, x: Array) -> Array:
    return net.outputs[competitive.apply(net.layer, x)]


def apply(net: Network, x: Any) -> Array:
    """The winner's outputs, for inputs `(..., n_inputs)`."""
    return _outputs(net, as_floats(x)[0])


def step(
    net: Network, batch: PyTree, *, rate: Any = 0.1, output_rate: Any = 0.1
) -> tuple[Network, Array]:
    """Trains both layers on some rows, and gives their mean squared distance to their winners."""
    x, y, weights = as_tables(batch, as_jax_floats)
    winners = competitive.apply(net.layer, x)
    layer, distortion = competitive.step(net.layer, x, weights=weights, rate=rate)
    outputs = competitive.pulled(
        jnp.asarray(net.outputs, y.dtype), winners, y, weights, output_rate
    )
    return Network(layer, outputs), distortion


@BoundedJit
def _taught(net: Network, data: PyTree) -> Network:
    x, y, weights = data
    layer = competitive.Layer(net.layer.prototypes[:, : x.shape[1]], net.layer.shares)
    winners, outputs = competitive.apply(layer, x), net.outputs.astype(y.dtype)
    return Network(layer, competitive.pulled(outputs, winners, y, weights, 1.0))


def fit(key: Key, net: Network, data: PyTree, *, joint: Any = 0.0, **settings: Any) -> Network:
    """Runs `competitive.fit` with these settings, then sets each output to where it would tend.

    With `joint` above 0, units compete on the inputs and on so many times the targets, as in the
    full form of the network. Their cells then follow the target better.
    """
    x, y, weights = data = as_tables(data)
    xp = namespace(x, y, joint, net.outputs, net.layer.prototypes)
    both, prototypes = (
        xp.hstack([a, joint * b]) for a, b in ((x, y), (net.layer.prototypes, net.outputs))
    )
    layer = competitive.fit(
        key, competitive.Layer(prototypes, net.layer.shares), both, weights=weights, **settings
    )
    return _taught(Network(layer, net.outputs), data)


def with_every_class(net: Network, data: PyTree) -> Network:
    """Adds a unit for each class that no unit answers with, and teaches all anew, on the host.

    Args:
        net: a trained network.
        data: `(x, y[, weights])` with one-hot classes as `y`.

    Returns:
        The network, with each new unit on the row that is nearest to the middle of its class.
    """
    x, y, _ = data = as_tables(data)
    missing = np.setdiff1d(np.flatnonzero(y.any(axis=0)), np.asarray(net.outputs).argmax(axis=1))
    if not len(missing):
        return net
    members = (x[y[:, label] > 0] for label in missing)
    added = [rows[((rows - rows.mean(axis=0)) ** 2).sum(axis=1).argmin()] for rows in members]
    prototypes = np.vstack([net.layer.prototypes, *added])
    layer = competitive.Layer(prototypes, pad_rows(np.asarray(net.layer.shares), len(prototypes)))
    outputs = np.vstack([net.outputs, missing[:, None] == np.arange(y.shape[1])])
    return _taught(Network(layer, outputs), data)


def with_borrowed_rows(net: Network, data: PyTree, count: int) -> Network:
    """Steadies the units that win fewer than `count` rows, on the host.

    Args:
        net: a trained network.
        data: `(x, y[, weights])`, with weights whose mean is 1.
        count: how many rows each output should rest on.

    Returns:
        The network in which the mean target of a unit's `count` nearest rows makes up for the
        rows that it lacks.
    """
    (x, y, weights), prototypes = as_tables(data), np.asarray(net.layer.prototypes)
    wins = np.bincount(np.asarray(competitive.apply(net.layer, x)), weights, len(prototypes))
    lacking = np.maximum(1 - wins / count, 0)[:, None]
    nearest = distances.neighbours(prototypes, x, count)
    shares = weights[nearest] / weights[nearest].sum(axis=1, keepdims=True)
    borrowed = (shares[:, :, None] * y[nearest]).sum(axis=1)
    outputs = (1 - lacking) * np.asarray(net.outputs) + lacking * borrowed
    return Network(net.layer, outputs.astype(net.outputs.dtype))
