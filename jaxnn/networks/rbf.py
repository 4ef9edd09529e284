"""Radial-basis networks: a layer of units exp(-|x - c|^2 / width^2), and a way to combine them.

`apply` computes in NumPy when all its arguments are NumPy's, and then keeps float64.

>>> net = RBF(np.array([[0.0], [2.0]]), np.ones(2), np.array([[1.0, 3.0]]), form="normalized")
>>> apply(net, [[1.0], [50.0]]).round(3).tolist()
[[2.0], [3.0]]
"""

import functools
from typing import Any

import chex
import jax
import numpy as np

from jaxnn._runtime import blocks
from jaxnn._runtime.arrays import as_floats, namespace, product
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, record, static
from jaxnn.core import checks, distances

FORMS = ("sum", "normalized", "winner")


@record
class RBF:
    """A radial-basis network.

    Attributes:
        centers: shaped (units, inputs), in the space of the scaled inputs.
        widths: the distance at which each unit's output has fallen to 1/e.
        weights: shaped (outputs, units).
        bias: one for each output, or None.
        scales: multiply the inputs; None for 1.
        form: "sum" adds the weighted outputs of the units; "normalized" divides that by their
            plain sum; "winner" gives the weights of the most active unit.
        slopes: of a linear part that is added, shaped (outputs, inputs); or None.
    """

    centers: Array
    widths: Array
    weights: Array
    bias: Array | None = None
    scales: Array | None = None
    form: str = static(default="sum")
    slopes: Array | None = None


def depths(centers: Array, widths: Array, x: Array) -> Array:
    """|x - c|^2 / width^2, shaped (rows, units): a unit's output is exp(-depth)."""
    return distances.squared(x, centers, widths**-2.0)


def bumps(centers: Array, widths: Array, x: Array) -> Array:
    """The units' outputs, shaped (rows, units)."""
    table = depths(centers, widths, x)
    if isinstance(table, jax.Array):
        return jax.numpy.exp(-table)
    # Stopping short of underflow spares the slow arithmetic of subnormal numbers.
    return np.exp(np.negative(np.minimum(table, 80, out=table), out=table), out=table)


def _combined(net: RBF, x: Array) -> Array:
    xp = namespace(x)
    if net.form == "sum":
        return product(bumps(net.centers, net.widths, x), net.weights.T)
    table = depths(net.centers, net.widths, x)
    if net.form == "winner":
        return net.weights.T[table.argmin(axis=1)]
    shares = xp.exp(xp.maximum(table.min(axis=1, keepdims=True) - table, -80))
    return product(shares, net.weights.T) / shares.sum(axis=1, keepdims=True)


def _outputs(net: RBF, x: Array) -> Array:
    table = x.reshape(-1, x.shape[-1])
    table = table if net.scales is None else table * net.scales[None]
    size = blocks.rows_for(len(net.centers))
    y = blocks.over_rows(functools.partial(_combined, net), table, size)
    y = y if net.slopes is None else y + product(table, net.slopes.T)
    return (y if net.bias is None else y + net.bias[None]).reshape(*x.shape[:-1], -1)


_compiled_outputs = BoundedJit(_outputs)


def apply(net: RBF, x: Any) -> Array:
    """Maps inputs `(..., n_inputs)` to outputs `(..., n_outputs)`."""
    checks.check_choice(net.form, "form", FORMS)
    x, *leaves = as_floats(x, *jax.tree.leaves(net))
    chex.assert_shape(
        x, (..., net.centers.shape[1]), custom_message="The network has other inputs."
    )
    run = _outputs if isinstance(x, np.ndarray) else _compiled_outputs
    return run(jax.tree.unflatten(jax.tree.structure(net), leaves), x)
