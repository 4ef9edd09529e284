"""Radial-basis networks trained without a gradient.

`fit` places the centres by competitive learning and solves for the output weights. `one_pass` makes
every row a centre, as Specht's PNN and GRNN do. NumPy data is solved on the host, in its own type.

>>> import jax
>>> x = np.linspace(0, 6, 200)[:, None]
>>> net = fit(jax.random.key(0), (x, np.sin(x)), units=12)
>>> bool(abs(rbf.apply(net, x) - np.sin(x)).max() < 0.01)
True
"""

import functools
from typing import Any

import numpy as np

from jaxnn.core import blocks, distances, least_squares
from jaxnn.core.arrays import as_floats, as_tables, namespace, product
from jaxnn.core.records import Array, Key, PyTree
from jaxnn.networks import competitive, rbf
from jaxnn.networks.rbf import RBF

_WIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)  # times the distance at which the centres' nearest tenth lie
_JUDGED_ROWS = 4096
_LEFT_OUT_ROWS, _NEIGHBOURS = 1024, 256


def _moments(centers: Array, width: Array, data: list[Array]) -> least_squares.Moments:
    widths = namespace(centers).ones_like(centers[:, 0]) * width
    return least_squares.moments(functools.partial(rbf.bumps, centers, widths), *data)


def fit_outputs(centers: Any, data: PyTree, *, width: Any = None, ridge: Any = None) -> RBF:
    """The network on these centres that fits `(x, y)` or `(x, y, weights)` by least squares.

    A `width` or `ridge` of None is chosen by generalised cross-validation.
    """
    centers, *data = as_floats(centers, *as_tables(data))
    if width is None:
        xp, sample = namespace(centers), [part[:: len(part) // _JUDGED_ROWS + 1] for part in data]
        reach = xp.quantile(
            distances.squared(sample[0][:: len(sample[0]) // 256 + 1], centers), 0.1
        )
        reach = xp.maximum(reach, 1e-3 * xp.var(data[0], axis=0).sum()) ** 0.5
        widths = xp.asarray(_WIDTHS, centers.dtype) * xp.where(reach > 0, reach, 1)
        errors = [
            least_squares.cross_validate(_moments(centers, each, sample), ridge)[1]
            for each in widths
        ]
        width = widths[xp.argmin(xp.stack(errors))]
    widths = namespace(centers).ones_like(centers[:, 0]) * width
    return RBF(centers, widths, *least_squares.solve(_moments(centers, width, data), ridge))


def fit(key: Key, data: PyTree, *, units: int, width: Any = None, ridge: Any = None) -> RBF:
    """Places `units` centres on the inputs of `data`, then does as `fit_outputs`."""
    x, _, weights = data = as_tables(data)
    layer = competitive.init(key, x, units, weights)
    centers = competitive.fit(key, layer, x, weights=weights, steps=20)
    return fit_outputs(namespace(x).asarray(centers.prototypes), data, width=width, ridge=ridge)


def _leave_one_out_width(x: Array, y: Array) -> Array:
    xp, rows = namespace(x), np.arange(len(x))[:: len(x) // _LEFT_OUT_ROWS + 1]
    count = min(len(x) - 1, _NEIGHBOURS)
    if not count:
        return xp.ones((), x.dtype)

    def neighbours(own: Array) -> tuple[Array, Array]:
        table = xp.where(
            own[:, None] == np.arange(len(x))[None], np.inf, distances.squared(x[own], x)
        )
        nearest = xp.argpartition(table, count - 1, axis=1)[:, :count]
        return xp.take_along_axis(table, nearest, axis=1), nearest

    table, nearest = blocks.over_rows(neighbours, xp.asarray(rows), blocks.rows_for(len(x)))
    reach = xp.mean(table) ** 0.5
    widths = xp.where(reach > 0, reach, 1) * xp.asarray(np.geomspace(0.005, 1.5, 32), x.dtype)
    beyond, targets = table - table.min(axis=1, keepdims=True), y[nearest]

    def error(_: None, width: Array) -> tuple[None, Array]:
        shares = xp.exp(-xp.minimum(beyond / width**2, 80))[:, None]
        guesses = product(shares / shares.sum(axis=2, keepdims=True), targets)[:, 0]
        return None, ((guesses - y[rows]) ** 2).sum()

    return widths[xp.argmin(blocks.scan(error, None, widths)[1])]


def one_pass(data: PyTree, *, width: Any = None) -> RBF:
    """The kernel-weighted mean of the targets in `(x, y)`: a GRNN, or a PNN for one-hot targets.

    A `width` of None is the one with the least squared leave-one-out error, on up to 1,024 rows.

    >>> rbf.apply(one_pass(([0.0, 2.0], [1.0, 3.0]), width=1.0), [[1.0]]).round(6).tolist()
    [[2.0]]
    """
    x, y, _ = as_tables(data)
    width = _leave_one_out_width(x, y) if width is None else width
    return RBF(x, namespace(x).ones_like(x[:, 0]) * width, y.T, form="normalized")
