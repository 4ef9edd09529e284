"""Fuzzy ART and ARTMAP: categories that form in one showing, and are never forgotten.

With complement coding a category is a box, and |I ^ w| is d less the summed sides of the box
stretched to hold the input. Categories are tried by falling |I ^ w| / (choice + |w|), and the first
with |I ^ w| / d >= vigilance learns. If its label is wrong, the vigilance rises just above its
match and the search goes on (Carpenter et al., 1991 and 1992). Each input should span about 1.

>>> x, y = np.array([[0.0], [0.1], [0.9], [0.05]]), np.array([0, 0, 0, 1])
>>> net, winners = fit(init(1), x, y)
>>> winners.tolist(), classify(net, [[0.05], [0.1]]).tolist()
([0, 0, 1, 2], [1, 0])
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import blocks
from jaxnn._runtime.arrays import as_array, next_power_of_two, pad_rows
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, is_traced, record
from jaxnn.core import checks, distances

MOST_CATEGORIES = 2**15
_FIRST_ROOM = 256
_UNROLLED_INPUTS = 32  # written out, their sum is one kernel that needs no memory


@record
class Categories:
    """Room for some categories, of which the first `count` are in use.

    Attributes:
        low, high: the corners of their boxes, shaped (room, inputs). The weights are (low, 1 -
            high).
        choice: a small number, by which the smaller of two boxes that hold an input wins.
    """

    low: Array
    high: Array
    labels: Array
    count: Array
    choice: Array


def init(
    n_inputs: int, room: int = _FIRST_ROOM, *, choice: float = 1e-3, dtype: Any = np.float32
) -> Categories:
    """A network with no category yet."""
    corners = np.zeros((room, n_inputs), dtype)
    return Categories(
        corners, corners, np.zeros(room, np.int32), np.int32(0), np.asarray(choice, dtype)
    )


def with_room(net: Categories, room: int) -> Categories:
    """The same categories, in NumPy arrays of this length."""
    low, high, labels = (
        pad_rows(np.asarray(a)[:room], room) for a in (net.low, net.high, net.labels)
    )
    return Categories(low, high, labels, np.int32(net.count), np.asarray(net.choice))


def _overlaps(low: Array, high: Array, x: Array) -> Array:
    """|I ^ w|, with the inputs on the first axis."""
    if len(x) > _UNROLLED_INPUTS:
        return len(x) - (jnp.maximum(high, x) - jnp.minimum(low, x)).sum(axis=0)
    return len(x) - sum(
        jnp.maximum(high[i], x[i]) - jnp.minimum(low[i], x[i]) for i in range(len(x))
    )


def _divisors(net: Categories) -> Array:
    return net.choice + net.low.shape[1] - (net.high - net.low).sum(axis=1)


@BoundedJit
def _winners(net: Categories, x: Array) -> Array:
    is_used = jnp.arange(len(net.low), dtype=np.int32)[:, None] < net.count
    divisors = _divisors(net)[:, None]

    def of_block(rows: Array) -> Array:
        overlaps = _overlaps(net.low.T[:, :, None], net.high.T[:, :, None], rows.T[:, None])
        return distances.first_smallest(jnp.where(is_used, -overlaps / divisors, jnp.inf))

    table = x.reshape(-1, x.shape[-1]).astype(net.low.dtype)
    return blocks.over_rows(of_block, table, 128).reshape(x.shape[:-1])


def apply(net: Categories, x: Any) -> Array:
    """The number of the category that chooses each input `(..., n_inputs)` most strongly."""
    return _winners(net, as_array(x))


def classify(net: Categories, x: Any) -> Array:
    """That category's label."""
    return jnp.asarray(net.labels)[apply(net, x)]


@BoundedJit
def _learn(
    net: Categories, x: Array, y: Array, winners: Array, first: Array, vigilance: Any, rate: Any
) -> Any:
    """Shows the rows from `first` on, until they end or one finds no room."""
    room, x = len(net.low), x.astype(net.low.dtype)
    numbers, least = jnp.arange(room, dtype=np.int32), jnp.asarray(vigilance * x.shape[1], x.dtype)

    def show(carry: Any) -> Any:
        row, low, high, divisors, labels, count, winners, _ = carry
        overlaps = _overlaps(low, high, x[row][:, None])
        reluctance = jnp.where(
            (numbers < count) & (overlaps >= least), -overlaps / divisors, jnp.inf
        )

        def track_match(search: Any) -> Any:
            left = jnp.where(overlaps > overlaps[search[0]], reluctance, jnp.inf)
            return distances.first_smallest(left), left.min() < jnp.inf

        best, is_found = jax.lax.while_loop(
            lambda search: search[1] & (labels[search[0]] != y[row]),
            track_match,
            (distances.first_smallest(reluctance), reluctance.min() < jnp.inf),
        )
        best = jnp.where(is_found, best, count)
        box = jnp.stack([low[:, best], high[:, best]])
        stretched = jnp.stack([jnp.minimum(box[0], x[row]), jnp.maximum(box[1], x[row])])
        box = jnp.where(is_found, rate * stretched + (1 - rate) * box, x[row][None])
        divisor = net.choice + x.shape[1] - (box[1] - box[0]).sum()
        fits = best < room
        return (
            row + fits.astype(np.int32),
            low.at[:, best].set(box[0], mode="drop"),
            high.at[:, best].set(box[1], mode="drop"),
            divisors.at[best].set(divisor, mode="drop"),
            labels.at[best].set(y[row], mode="drop"),
            jnp.where(fits, jnp.maximum(count, best + 1), count),
            winners.at[row].set(jnp.where(fits, best, -1)),
            fits,
        )

    start = first, net.low.T, net.high.T, _divisors(net), net.labels, net.count, winners, np.True_
    row, low, high, _, labels, count, winners, _ = jax.lax.while_loop(
        lambda carry: (carry[0] < len(x)) & carry[-1], show, start
    )
    return (
        dataclasses.replace(net, low=low.T, high=high.T, labels=labels, count=count),
        winners,
        row,
    )


def fit(
    net: Categories, x: Any, y: Any = None, *, vigilance: Any = 0.75, rate: Any = 1.0
) -> tuple[Categories, Array]:
    """Shows each row once, in order, and gives the category that learnt each.

    Room is added as needed. Under `jit` or `vmap` it cannot be: learning then stops at the first
    row that finds none, and the categories of the rest are -1.

    Args:
        y: class numbers, for ARTMAP; None for clustering.
        vigilance: from 0 to 1. A box's sides sum to at most inputs * (1 - vigilance).
        rate: how far a box stretches towards an input; 1 is fast learning.
    """
    x = as_array(x)
    y = np.zeros(len(x), np.int32) if y is None else as_array(y).astype(np.int32)
    winners, row = np.full(len(x), -1, np.int32), np.int32(0)
    while True:
        net, winners, row = _learn(net, x, y, winners, row, vigilance, rate)
        if is_traced(row) or int(row) == len(x):
            return net, winners
        checks.check_size(len(net.low) + 1, MOST_CATEGORIES, "categories", "Lower the vigilance.")
        net = with_room(net, max(next_power_of_two(len(net.low) + 1), _FIRST_ROOM))
