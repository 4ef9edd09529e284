"""Euclidean distances between rows and prototypes, on any device and at any offset.

Norms minus twice a product is the fast way to a distance, and the way to lose all its digits. So
the points are centred first, products run at full precision, and `nearest` falls back on plain
differences wherever rounding could still matter. NumPy arguments are computed in NumPy.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import blocks, kernels
from jaxnn._runtime.arrays import float_type, namespace, product
from jaxnn._runtime.records import Array, record

_FEW_COLUMNS = 3  # differences are as quick as a product
_NEIGHBOUR_NUMBERS = 2**19
_SAFE_ROUNDINGS = 1000  # a distance below so many roundings of its row's norm is in doubt


@record
class Nearest:
    """For each row, the number of its nearest prototype and the squared distance to it."""

    index: Array
    squared: Array


def squared(x: Array, centers: Array, scales: Array | None = None) -> Array:
    """The table of |x - c|^2, shaped (rows, centers), each column times its entry of `scales`.

    >>> squared(np.array([[10000.0, 0.0]]), np.array([[10001.0, 0.0], [10003.0, 4.0]]))
    array([[ 1., 25.]])
    """
    xp = namespace(x, centers, scales)
    origin = centers.mean(axis=0, keepdims=True)
    x, centers = x - origin, centers - origin

    def norms(points: Array) -> Array:
        return (points * points).sum(axis=1, keepdims=True)

    left = xp.concatenate([x, norms(x), xp.ones_like(x[:, :1])], axis=1)
    right = xp.concatenate([-2 * centers, xp.ones_like(centers[:, :1]), norms(centers)], axis=1)
    table = product(left, (right if scales is None else right * scales[:, None]).T)
    return np.maximum(table, 0, out=table) if xp is np else jnp.maximum(table, 0)


def neighbours(points: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """The numbers of each point's `count` nearest `rows`, in no order, on the host.

    >>> np.sort(neighbours(np.array([[4.0]]), np.array([[0.0], [3.0], [9.0], [5.0]]), 2)).tolist()
    [[1, 3]]
    """
    count = min(count, len(rows))

    def look(block: np.ndarray) -> np.ndarray:
        # A view would keep the whole table of each block alive.
        return np.argpartition(squared(block, rows), count - 1, axis=1)[:, :count].copy()

    return blocks.over_rows(look, points, max(_NEIGHBOUR_NUMBERS // len(rows), 1))


def first_smallest(table: Array) -> Array:
    """`argmin` down each column, as two plain minima, which a CPU runs faster."""
    places = jax.lax.broadcasted_iota(np.float32, table.shape, 0)
    candidates = jnp.where(kernels.is_smallest(table), places, len(table) - 1)
    return candidates.min(axis=0).astype(np.int32)


def _known(x: Array) -> Array:
    return jnp.where(jnp.isnan(x), 0, x)


def nearest(
    prototypes: Array,
    x: Array,
    *,
    handicaps: Array | None = None,
    gaps: bool = False,
    rank: int = 1,
) -> Nearest:
    """The nearest prototype to each row, in memory that does not grow with rows times prototypes.

    Args:
        prototypes, x: tables with the same columns.
        handicaps: are added to each prototype's squared distances when they are compared.
        gaps: whether `x` may hold NaN. Those entries are left out of the row's distances.
        rank: if above 1, so many of the nearest are found, along a last axis.

    >>> nearest(np.array([[0.0], [10000.0], [10001.0]]), np.array([[10000.9]])).index.tolist()
    [2]
    """
    dtype = float_type(prototypes, x)
    prototypes, x = jnp.asarray(prototypes, dtype), jnp.asarray(x, dtype)
    origin = prototypes.mean(axis=0, keepdims=True)
    centred = prototypes - origin
    extra = jnp.zeros((len(centred), 1), dtype) if handicaps is None else handicaps[:, None]
    offsets = extra if gaps else extra + (centred * centred).sum(axis=1, keepdims=True)

    def lengths(differences: Array) -> Array:
        return jnp.sum((_known(differences) if gaps else differences) ** 2, axis=-1)

    def by_product(rows: Array) -> Array:
        rows = rows - origin
        if not gaps:
            return offsets - 2 * product(centred, rows.T)
        present = (~jnp.isnan(rows)).astype(dtype)
        return offsets + product(centred**2, present.T) - 2 * product(centred, _known(rows).T)

    def by_differences(rows: Array) -> Array:
        if rows.shape[1] > _FEW_COLUMNS:
            return extra + lengths(prototypes[:, None] - rows[None])
        pairs = zip(prototypes.T, rows.T, strict=True)
        return extra + sum(lengths((p[:, None] - r[None])[..., None]) for p, r in pairs)

    def pick(table: Array, rows: Array) -> Nearest:
        winners = [first_smallest(table)]
        for _ in range(1, rank):
            is_taken = jax.lax.broadcasted_iota(np.int32, table.shape, 0) == winners[-1][None]
            table = jnp.where(is_taken, jnp.inf, table)
            winners.append(first_smallest(table))
        index = jnp.stack(winners, axis=1)
        return Nearest(index, lengths(rows[:, None] - prototypes[index]))

    def search(rows: Array) -> Nearest:
        if rows.shape[1] <= _FEW_COLUMNS:
            return pick(by_differences(rows), rows)

        def redo(_: Any) -> tuple[Any, Nearest]:
            return np.False_, pick(by_differences(rows), rows)

        found = pick(by_product(rows), rows)
        rounding = _SAFE_ROUNDINGS * float(jnp.finfo(dtype).eps) * lengths(rows - origin)
        in_doubt = jnp.any((found.squared > 0) & (found.squared < rounding[:, None]))
        # Under `vmap`, a `cond` would always run both branches.
        return jax.lax.while_loop(lambda carry: carry[0], redo, (in_doubt, found))[1]

    found = blocks.over_rows(search, x, max(blocks.rows_for(len(prototypes)), 512))
    return found if rank > 1 else jax.tree.map(lambda leaf: leaf[:, 0], found)
