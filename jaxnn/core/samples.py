"""Samples of rows that no order of the rows can bias, for work that need not see them all."""

import numpy as np

from jaxnn._runtime.records import Array


def rows(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` row numbers, rising: one at random from each of so many stretches.

    A fixed stride would see only one of two sensors that were logged in turn. The draw depends on
    the two counts alone, so it is a constant under `jit`.

    >>> (rows(100, 4) // 25).tolist(), rows(3, 4).tolist()
    ([0, 1, 2, 3], [0, 1, 2])
    """
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(count).integers(edges[:-1], edges[1:])


def take(table: Array, most: int) -> Array:
    """Those rows of `table`. Tables of one length give the same rows."""
    return table if len(table) <= most else table[rows(len(table), most)]
