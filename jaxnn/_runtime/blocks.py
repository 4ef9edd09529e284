"""Applies a function of rows to a table one block at a time."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import forks
from jaxnn._runtime.arrays import pad_rows
from jaxnn._runtime.records import Array, PyTree

_BLOCK_NUMBERS = 2**18  # stays in a core's cache
_FEWEST_ROWS = 128
_FEW_ROWS = 8


def rows_for(numbers_in_row: int) -> int:
    """How many rows make a block, if each needs so many temporary numbers."""
    return max(_BLOCK_NUMBERS // max(numbers_in_row, 1) // 16 * 16, _FEWEST_ROWS)


def _joined(parts: list[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def scan(function: Callable[[PyTree, Array], PyTree], carry: PyTree, rows: Array) -> PyTree:
    """`jax.lax.scan`, as a plain loop that compiles nothing if `rows` is a NumPy array."""
    if not isinstance(rows, np.ndarray):
        return jax.lax.scan(function, carry, rows)
    outputs = []
    for row in rows:
        carry, output = function(carry, row)
        outputs.append(output)
    return carry, np.stack(outputs)


def over_rows(function: Callable[[Array], PyTree], x: Array, size: int) -> PyTree:
    """`function(x)` in bounded memory: a Python loop for NumPy's arrays, and a scan for JAX's."""
    if len(x) <= size:
        return function(x)
    if isinstance(x, np.ndarray):
        return _joined([function(x[start : start + size]) for start in range(0, len(x), size)])

    # The last block overlaps the one before, so that x need not be copied to be padded.
    starts = np.minimum(np.arange(0, len(x), size), len(x) - size).astype(np.int32)
    results = jax.lax.map(lambda i: function(jax.lax.dynamic_slice_in_dim(x, i, size)), starts)
    overlap = -len(x) % size
    return jax.tree.map(
        lambda r: jnp.concatenate([r[:-1].reshape(-1, *r.shape[2:]), r[-1, overlap:]]), results
    )


def at_fixed_sizes(function: Callable[[Array], PyTree], x: np.ndarray, size: int = 512) -> PyTree:
    """`function(x)` as NumPy arrays. It sees only two row counts, so it compiles at most twice.

    Its products are not rounded, as an accelerator's would be, so that a model predicts the same
    on every device.
    """
    forks.check()
    size = min(_FEW_ROWS, size) if len(x) <= 8 * _FEW_ROWS else size
    with jax.default_matmul_precision("highest"):
        parts = [function(pad_rows(x[i : i + size], size)) for i in range(0, len(x), size)]
    return jax.tree.map(lambda leaf: leaf[: len(x)], _joined(parts))
