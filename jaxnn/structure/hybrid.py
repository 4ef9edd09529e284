"""Radial-basis networks trained without a gradient.

`fit` places the centres by competitive learning and solves for the output weights. `one_pass` makes
every row a centre, as Specht's PNN and GRNN do. NumPy data is solved on the host, in its own type.
Rows with equal inputs count as one when a width or a ridge is chosen, unless the data is traced.

>>> import jax
>>> x = np.linspace(0, 6, 200)[:, None]
>>> net = fit(jax.random.key(0), (x, np.sin(x)), units=12)
>>> bool(abs(rbf.apply(net, x) - np.sin(x)).max() < 0.01)
True
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnn._runtime import blocks
from jaxnn._runtime.arrays import as_floats, as_tables, namespace, product
from jaxnn._runtime.records import Array, Key, PyTree, is_traced
from jaxnn.core import distances, least_squares, samples
from jaxnn.networks import competitive, rbf
from jaxnn.networks.rbf import RBF
from jaxnn.tabular import copies

_WIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)  # times the distance at which the centres' nearest tenth lie
_LINEAR_GAIN = 0.7  # an input's deviation as the ridge sees it, beside a unit's output of up to 1
_JUDGED_ROWS = 4096
_LEFT_OUT_TOLERANCE = 3.0  # that error rests on a few rows, so only a clear gain overrules a judge
_LEFT_OUT_ROWS, _NEIGHBOURS = 1024, 256
_ROUGH_WIDTHS = np.geomspace(0.007, 1.1, 8)  # times the distance to those neighbours
_FINE_WIDTHS = np.geomspace(0.7, 1 / 0.7, 5)
_BLOCK_NUMBERS = 2**18


def _merged(data: list[Array]) -> list[Array]:
    if is_traced(data):
        return data
    return list(map(namespace(*data).asarray, copies.merged(*map(np.asarray, data))))


def _design(centers: Array, width: Array, gain: Any) -> Callable[[Array], Array]:
    """Gives the units' outputs, and unless `gain` is None the inputs times that too."""
    xp = namespace(centers)
    widths = xp.ones_like(centers[:, 0]) * width

    def design(x: Array) -> Array:
        outputs = rbf.bumps(centers, widths, x)
        return outputs if gain is None else xp.concatenate([outputs, gain * x], axis=1)

    return design


def fit_outputs(
    centers: Any,
    data: PyTree,
    *,
    width: Any = None,
    ridge: Any = None,
    linear: bool = False,
    judge: Callable[..., Any] = least_squares.maximise_evidence,
) -> RBF:
    """The network on these centres that fits the data by least squares.

    Args:
        centers: shaped (units, inputs).
        data: `(x, y)` or `(x, y, weights)`.
        width: of every unit; None for the one that `judge` prefers.
        ridge: on the output weights; None likewise, or a larger one where that fit would swing.
        linear: whether the inputs also lead straight to the outputs. A trend then goes on beyond
            the centres, and the units need not swing to make it.
        judge: `least_squares.maximise_evidence`; or `least_squares.cross_validate`, which is better
            for one-hot classes, whose residuals are far from normal.

    Returns:
        An `rbf.RBF` of the form "sum".

    >>> x = np.arange(9.0)[:, None]
    >>> rbf.apply(fit_outputs(x[::4], (x, 2 * x), linear=True), [[20.0]]).round().tolist()
    [[40.0]]
    """
    centers, *data = as_floats(centers, *as_tables(data))
    data = _merged(data) if ridge is None or width is None else data
    if linear:  # the line comes first, or the units would take a share of its slope
        line = least_squares.slopes(*data)
        data[1] = data[1] - product(data[0], line.T)
    xp, sample = namespace(centers), [samples.take(part, _JUDGED_ROWS) for part in data]
    variance = xp.var(sample[0], axis=0).mean()
    gain = _LINEAR_GAIN / xp.where(variance > 0, variance, 1) ** 0.5 if linear else None
    if width is None:
        reach = xp.quantile(distances.squared(samples.take(sample[0], 256), centers), 0.1)
        reach = xp.maximum(reach, 1e-3 * variance * centers.shape[1]) ** 0.5
        widths = xp.asarray(_WIDTHS, centers.dtype) * xp.where(reach > 0, reach, 1)
        designs = (_design(centers, each, gain) for each in widths)
        costs = [judge(least_squares.moments(design, *sample), ridge)[1] for design in designs]
        width = widths[xp.argmin(xp.stack(costs))]
    design, units = _design(centers, width, gain), len(centers)
    known = least_squares.moments(design, *data)
    if ridge is None:
        ridge = least_squares.steadied(known, judge(known)[0], design, sample, _LEFT_OUT_TOLERANCE)
    weights, bias = least_squares.solve(known, ridge)
    slopes = None if gain is None else line + gain * weights[:, units:]
    return RBF(
        centers, xp.ones_like(centers[:, 0]) * width, weights[:, :units], bias, slopes=slopes
    )


def fit(key: Key, data: PyTree, *, units: int, **settings: Any) -> RBF:
    """Places `units` centres on the inputs of `data`, then calls `fit_outputs` with `settings`."""
    x, _, weights = data = as_tables(data)
    layer = competitive.init(key, x, units, weights)
    centers = competitive.fit(key, layer, x, weights=weights, steps=20)
    return fit_outputs(namespace(x).asarray(centers.prototypes), data, **settings)


def _leave_one_out_width(x: Array, y: Array, weights: Array) -> Array:
    xp, rows = namespace(x), samples.rows(len(x), _LEFT_OUT_ROWS)
    count = min(len(x) - 1, _NEIGHBOURS)
    if not count:
        return xp.ones((), x.dtype)

    def neighbours(own: Array) -> tuple[Array, Array]:
        table = xp.where(
            own[:, None] == np.arange(len(x))[None], np.inf, distances.squared(x[own], x)
        )
        nearest = xp.argpartition(table, count - 1, axis=1)[:, :count].copy()
        return xp.take_along_axis(table, nearest, axis=1), nearest

    table, nearest = blocks.over_rows(neighbours, xp.asarray(rows), blocks.rows_for(len(x)))
    reach = xp.mean(table) ** 0.5
    beyond = (table - table.min(axis=1, keepdims=True)).astype(np.float32)

    def best_of(widths: Array) -> Array:
        precisions = (widths**-2.0).astype(np.float32)[None, :, None]

        def errors(block: Array) -> Array:
            shares = xp.exp(-xp.minimum(beyond[block][:, None] * precisions, 80)).astype(x.dtype)
            shares *= weights[nearest[block]][:, None]
            guesses = product(shares, y[nearest[block]]) / shares.sum(axis=2, keepdims=True)
            own = xp.asarray(rows)[block]
            return weights[own, None] * ((guesses - y[own, None]) ** 2).sum(axis=2)

        size = max(_BLOCK_NUMBERS // (count * (len(widths) + y.shape[1])), 1)
        return widths[blocks.over_rows(errors, xp.arange(len(rows)), size).sum(axis=0).argmin()]

    rough = best_of(xp.where(reach > 0, reach, 1) * xp.asarray(_ROUGH_WIDTHS, x.dtype))
    return best_of(rough * xp.asarray(_FINE_WIDTHS, x.dtype))


def one_pass(data: PyTree, *, width: Any = None) -> RBF:
    """The kernel-weighted mean of the targets in `(x, y)`: a GRNN, or a PNN for one-hot targets.

    A `width` of None is the one with the least squared leave-one-out error, on up to 1,024 rows.

    >>> rbf.apply(one_pass(([0.0, 2.0], [1.0, 3.0]), width=1.0), [[1.0]]).round(6).tolist()
    [[2.0]]
    """
    x, y, _ = data = as_tables(data[:2])
    width = _leave_one_out_width(*_merged(data)) if width is None else width
    return RBF(x, namespace(x).ones_like(x[:, 0]) * width, y.T, form="normalized")
