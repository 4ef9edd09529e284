"""The sums over rows that second-order methods need, for any `apply`, in bounded memory."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching
from jaxnn._runtime.arrays import product
from jaxnn._runtime.records import Array, PyTree
from jaxnn.core import checks

MOST_WEIGHTS = 10_000
_BLOCK_NUMBERS = 2**19
_FEWEST_RESIDUALS = 512

Predict = Callable[[Array, PyTree], Array]  # of the packed weights and of some rows' inputs


def check_weights(count: int) -> None:
    way_out = "Memory grows as their square: use a smaller network, or backpropagation."
    checks.check_size(count, MOST_WEIGHTS, "weights", way_out)


def as_problem(data: PyTree, dtype: Any) -> tuple[PyTree, Array, Array]:
    """`(x, y[, weights])` with the targets as a table, and a weight for each of its entries."""
    x, y, *rest = data
    y = jnp.asarray(y, dtype).reshape(len(y), -1)
    weights = jnp.asarray(rest[0], dtype).reshape(len(y), -1) if rest else jnp.ones((), dtype)
    return x, y, jnp.broadcast_to(weights, y.shape)


def _summed(function: Callable[[PyTree], PyTree], problem: PyTree, numbers_in_row: int) -> PyTree:
    """The sum of `function` over equal blocks of rows. Filler rows have no weight."""
    rows, outputs = problem[1].shape
    most = max(_BLOCK_NUMBERS // numbers_in_row, _FEWEST_RESIDUALS // outputs, 1)
    count = -(-rows // most)
    if count == 1:
        return function(problem)
    size = -(-rows // count)

    def of_block(start: Array) -> PyTree:
        places = start + jnp.arange(size, dtype=np.int32)
        x, y, weights = batching.take(problem, jnp.minimum(places, rows - 1))
        return function((x, y, jnp.where(places[:, None] < rows, weights, 0)))

    def add(number: Array, sums: PyTree) -> PyTree:
        return jax.tree.map(jnp.add, sums, of_block(number * size))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_block, np.int32(0)))
    return jax.lax.fori_loop(np.int32(0), np.int32(count), add, zeros)


def _misses(predict: Predict, weights: Array, x: PyTree, y: Array) -> Array:
    with jax.default_matmul_precision("highest"):  # an accelerator's rounding would stall the fit
        outputs = predict(weights, x)
    if outputs.size != y.size:
        raise ValueError(f"The outputs have shape {outputs.shape}, but the targets {y.shape}.")
    return outputs.reshape(y.shape) - y


def squared_error(predict: Predict, weights: Array, problem: PyTree) -> Array:
    """The weighted sum of the squared residuals e."""

    def of_block(block: PyTree) -> Array:
        return jnp.sum(block[2] * _misses(predict, weights, *block[:2]) ** 2)

    return _summed(of_block, problem, problem[1].shape[1] * 64)


def normal_equations(predict: Predict, weights: Array, problem: PyTree) -> tuple[Array, ...]:
    """J'J, J'e and e'e, where J is the derivative of the residuals by the weights."""
    outputs = problem[1].shape[1]

    def of_rows(weights: Array, x: PyTree, y: Array, shares: Array) -> tuple[Array, Array]:
        residuals = (jnp.sqrt(shares) * _misses(predict, weights, x, y)).ravel()
        return residuals, residuals

    def of_one_row(*row: PyTree) -> tuple[Array, Array]:
        return jax.jacrev(of_rows, has_aux=True)(weights, *jax.tree.map(lambda a: a[None], row))

    def of_block(block: PyTree) -> tuple[Array, ...]:
        if len(weights) <= 4 * outputs:
            slopes, residuals = jax.jacfwd(of_rows, has_aux=True)(weights, *block)
            slopes = slopes.T
        else:
            slopes, residuals = jax.vmap(of_one_row, out_axes=-1)(*block)
            slopes = slopes.swapaxes(0, 1).reshape(len(weights), -1)
        return product(slopes, slopes.T), product(slopes, residuals.ravel()), jnp.sum(residuals**2)

    return _summed(of_block, problem, outputs * len(weights))
