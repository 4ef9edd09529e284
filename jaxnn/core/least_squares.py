"""Linear least squares with a ridge, for output layers. NumPy arguments are computed in NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxnn._runtime import blocks
from jaxnn._runtime.arrays import namespace, product
from jaxnn._runtime.records import Array, record

_BLOCK_ROWS = 2048
_LEAST_LINE_RIDGE, _SAFE_RIDGE = 1e-7, 1e-6  # shares of the inputs' summed squares


@record
class Moments:
    """All that a linear fit needs to know of its rows: weighted means and centred products."""

    count: Any
    x_mean: Array
    y_mean: Array
    xx: Array
    xy: Array
    yy: Array


def _gram(table: Array) -> Array:
    if isinstance(table, np.ndarray):
        return table.T @ table
    # XLA's fast CPU kernels cannot transpose their left operand, so a copy is quicker.
    columns = jax.lax.optimization_barrier(table.T)
    return product(columns, columns.T)


def moments(
    design: Callable[[Array], Array], x: Array, y: Array, weights: Array | None = None
) -> Moments:
    """The moments of the table `design(x)` and of `y`. On the host, that table is never whole."""
    xp = namespace(x, y, weights)
    weights = xp.ones(len(x), y.dtype) if weights is None else weights.astype(y.dtype)
    size = max(blocks.rows_for(x.shape[1]), _BLOCK_ROWS) if xp is np else len(x)
    total, sums, products, origin = weights.sum(), 0, 0, None
    for start in range(0, len(x), size):
        rows = slice(start, start + size)
        table = xp.concatenate([design(x[rows]), y[rows]], axis=1)
        roots = weights[rows, None] ** 0.5
        origin = table.mean(axis=0, keepdims=True) if origin is None else origin
        table = (table - origin) * roots
        sums, products = sums + product(roots.T, table), products + _gram(table)
    centred, means = products - sums * xp.transpose(sums) / total, (origin + sums / total)[0]
    n = len(means) - y.shape[1]
    return Moments(
        total, means[:n], means[n:], centred[:n, :n], centred[:n, n:], xp.trace(centred[n:, n:])
    )


def _least_ridge(known: Moments) -> Array:
    xp = namespace(known.xx)
    return xp.maximum(xp.trace(known.xx), 1e-20) * float(np.finfo(known.xx.dtype).eps) * 16


def _ridges(known: Moments) -> Array:
    """The ridges to try, in rising order."""
    dtype = known.xx.dtype
    factors = np.geomspace(1, 1 / np.finfo(dtype).eps, 48).astype(dtype)
    return _least_ridge(known) * namespace(known.xx).asarray(factors)


def _spectrum(known: Moments, ridge: Any) -> tuple[Array, Array, Array]:
    """The ridges to try, and along each principal axis x's squares and those of x . y."""
    xp, ridges = namespace(known.xx), _ridges(known)
    strengths, axes = xp.linalg.eigh(known.xx)
    ridges = ridges if ridge is None else xp.maximum(ridges[:1], ridge)
    pulls = (product(axes.T, known.xy) ** 2).sum(axis=1)
    return ridges, xp.maximum(strengths, 0)[None], pulls[None]


def cross_validate(known: Moments, ridge: Any = None) -> tuple[Array, Array]:
    """The best ridge, unless one is given, and the squared error to expect from it on new rows.

    This is generalised cross-validation (Golub, Heath and Wahba, 1979).
    """
    xp, (ridges, strengths, pulls) = namespace(known.xx), _spectrum(known, ridge)
    gains = 1 / (strengths + ridges[:, None])
    explained = ((2 - strengths * gains) * gains * pulls).sum(axis=1)
    # Counting each weight 1.4 times guards against a chance fit (Kim and Gu, 2004).
    spare = 1 - (1 + 1.4 * (strengths * gains).sum(axis=1)) / known.count
    errors = xp.maximum(known.yy - explained, 0) / known.count / xp.maximum(spare, 1e-9) ** 2
    return ridges[xp.argmin(errors)], errors.min()


def maximise_evidence(known: Moments, ridge: Any = None) -> tuple[Array, Array]:
    """Like `cross_validate`, by minus twice the log marginal likelihood (MacKay, 1992).

    It does not fall for huge weights that cancel on the rows and swing between them.
    """
    xp, (ridges, strengths, pulls) = namespace(known.xx), _spectrum(known, ridge)
    left = known.yy - (pulls / (strengths + ridges[:, None])).sum(axis=1)
    rounding = 16 * float(np.finfo(left.dtype).eps) * known.yy + 1e-30
    costs = (known.count - 1) * xp.log(xp.maximum(left, rounding))
    costs += xp.log1p(strengths / ridges[:, None]).sum(axis=1)
    return ridges[xp.argmin(costs)], costs.min()


def _leave_one_out_errors(
    known: Moments, ridges: Array, table: Array, y: Array, weights: Array
) -> Array:
    """For each ridge, the summed squared error of these rows, each left out in turn (PRESS)."""
    xp = namespace(known.xx)
    strengths, axes = xp.linalg.eigh(known.xx)
    gains = 1 / (xp.maximum(strengths, 0)[:, None] + ridges[None])
    rotated = product(table - known.x_mean[None], axes)
    leverages = weights[:, None] * (1 / known.count + product(rotated**2, gains))
    pulls, centred = product(axes.T, known.xy), y - known.y_mean[None]
    squares = sum(
        (column[:, None] - product(rotated, gains * pull[:, None])) ** 2
        for column, pull in zip(centred.T, pulls.T, strict=True)
    )
    return (weights[:, None] * squares / xp.maximum(1 - leverages, 1e-12) ** 2).sum(axis=0)


def steadied(
    known: Moments,
    ridge: Any,
    design: Callable[[Array], Array],
    data: Sequence[Array],
    tolerance: float = 1.0,
) -> Array:
    """`ridge`, raised until the fit also holds where rows are sparse.

    On clean data, the judges above pick a tiny ridge, since they take every row to be as well
    supported as the average one. Large weights then cancel on the rows, and not on a new one.

    Args:
        known: the moments of `design(x)` and y.
        ridge: the least that is considered.
        design, data: as given to `moments`; `(x, y, weights)` may be a sample of those rows.
        tolerance: how many times the least leave-one-out error is accepted.
    """
    xp, (x, y, weights) = namespace(known.xx), data
    is_safe = ridge > _SAFE_RIDGE * xp.trace(known.xx)
    if xp is np and is_safe:
        return ridge
    ridges = xp.maximum(_ridges(known), ridge)
    errors = _leave_one_out_errors(known, ridges, design(x), y, weights)
    return xp.where(is_safe, ridge, ridges[xp.argmax(errors <= tolerance * errors.min())])


def solve(known: Moments, ridge: Any = None) -> tuple[Array, Array]:
    """The weights (outputs, inputs) and biases that minimise |w x + b - y|^2 + ridge |w|^2.

    A `ridge` of None is chosen by `cross_validate`.

    >>> x = np.array([[0.0], [1.0], [2.0]])
    >>> [round(part.item(), 6) for part in solve(moments(lambda x: x, x, 2 * x + 1), 0.0)]
    [2.0, 1.0]
    """
    xp = namespace(known.xx)
    ridge = cross_validate(known)[0] if ridge is None else xp.maximum(_least_ridge(known), ridge)
    shifted = known.xx + ridge * xp.eye(len(known.xx), dtype=known.xx.dtype)
    if xp is np:
        weights: Array = np.linalg.solve(shifted, known.xy).T
    else:
        weights = jax.scipy.linalg.solve(shifted, known.xy, assume_a="pos").T
    return weights, known.y_mean - product(weights, known.x_mean)


def line_ridge(known: Moments) -> Array:
    """The ridge for a linear model of a table's own columns.

    Without its floor, columns that depend on each other would get huge slopes from their rounding.
    """
    xp = namespace(known.xx)
    return xp.maximum(cross_validate(known)[0], _LEAST_LINE_RIDGE * xp.trace(known.xx))


def slopes(x: Array, y: Array, weights: Array | None = None) -> Array:
    """Those of the linear model under `line_ridge`, shaped (outputs, inputs)."""
    known = moments(lambda rows: rows, x, y, weights)
    return solve(known, line_ridge(known))[0]
