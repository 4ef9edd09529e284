"""Competitive learning: the nearest unit wins, and moves towards the input.

The winner's weights change by rate (x - w), so they rise on active inputs and fall on inactive
ones. A conscience handicaps units that win too often, so that none stays dead (DeSieno, 1988).

>>> key, x = jax.random.key(0), np.array([[0.0], [2.0], [10.0], [12.0]])
>>> layer = fit(key, init(key, x, 2), x)
>>> sorted(round(float(w), 2) for w in layer.prototypes[:, 0])
[1.0, 11.0]
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, blocks, draws
from jaxnn._runtime.arrays import as_array, as_floats, as_jax_floats, namespace, product
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, record
from jaxnn.core import checks, distances, samples

_SEED_ROWS = 2048
_SEED_TRIALS = 6


@record
class Layer:
    """Each unit's weights, and the share of the recent rows that it has won."""

    prototypes: Array
    shares: Array


def seeds(key: Key, x: Array, count: int, weights: Array | None = None) -> Array:
    """`count` rows that are spread over `x`, by greedy k-means++ on a sample of it."""
    xp = namespace(x, weights, draws.words(key))
    room = min(len(x), max(_SEED_ROWS, 8 * count))
    chances = (
        xp.asarray(draws.uniform(key, 0, (count + 1, max(room, _SEED_TRIALS))), x.dtype) / 2 + 0.5
    )
    if weights is not None or room < len(x):
        mass = xp.cumsum(xp.ones(len(x), np.float32) if weights is None else weights).astype(
            x.dtype
        )
        marks = (xp.arange(room, dtype=x.dtype) + chances[-1, :room]) * (mass[-1] / room)
        x = x[xp.minimum(xp.searchsorted(mass, marks), len(x) - 1)]
    x = xp.asarray(x)
    centred = x - x.mean(axis=0, keepdims=True)
    norms = (centred**2).sum(axis=1)

    def choose(gaps: Array, chance: Array) -> tuple[Array, Array]:
        mass = xp.cumsum(gaps)
        trials = xp.minimum(xp.searchsorted(mass, chance * mass[-1]), room - 1)
        table = norms[trials, None] + norms[None] - 2 * product(centred[trials], centred.T)
        after = xp.minimum(gaps[None], xp.maximum(table, 0))
        best = after.sum(axis=1).argmin()
        return after[best], x[trials[best]]

    far = xp.full(room, 1, x.dtype) * (xp.ptp(x, axis=0) ** 2).sum()
    return blocks.scan(choose, far, chances[:-1, :_SEED_TRIALS])[1]


def centers(key: Key, x: Array, count: int, weights: Array | None = None) -> Array:
    """`seeds`, each moved to the middle of the rows nearest to it: quick, rough clusters."""
    points = seeds(key, x, count, weights)
    xp, rows = namespace(points), samples.rows(len(x), 8 * _SEED_ROWS)
    winners = distances.squared(x[rows], points).argmin(axis=1)
    won = (winners[None] == xp.arange(count, dtype=winners.dtype)[:, None]).astype(x.dtype)
    won = won if weights is None else won * weights[None, rows]
    return (product(won, x[rows]) + points) / (won.sum(axis=1, keepdims=True) + 1)


def init(key: Key, x: Any, units: int, weights: Any = None) -> Layer:
    """A layer whose units start on rows of `x` that lie far apart."""
    checks.check_count(units, "units")
    (x,) = as_floats(x)
    prototypes = seeds(key, x, units, None if weights is None else as_array(weights))
    return Layer(prototypes, np.full(units, 1 / units, x.dtype))


@BoundedJit
def _winners(prototypes: Array, x: Array) -> Array:
    return distances.nearest(prototypes, x.reshape(-1, x.shape[-1])).index.reshape(x.shape[:-1])


def apply(layer: Layer, x: Any) -> Array:
    """The number of the winning unit, for inputs `(..., n_inputs)`."""
    return _winners(layer.prototypes, as_array(x))


def pulled(prototypes: Array, winners: Array, x: Array, weights: Array, rate: Any) -> Array:
    """Moves each unit towards the mean of its rows, as far as so many single steps would."""
    counts = jax.ops.segment_sum(weights, winners, len(prototypes))[:, None]
    pulls = jax.ops.segment_sum(weights[:, None] * (x - prototypes[winners]), winners, len(counts))
    return prototypes + pulls * jnp.where(counts > 0, (1 - (1 - rate) ** counts) / counts, 0)


def step(
    layer: Layer, x: Any, *, weights: Any = None, rate: Any = 0.1, conscience: Any = 0.0
) -> tuple[Layer, Array]:
    """Shows some rows, and gives the new layer and their mean squared distance to their winners.

    A unit that has won the share p of the rows, of K units, has conscience (1 - (K p)^-2) / 2 added
    to its squared distances. So `conscience` is in the units of those.
    """
    prototypes, x, shares = as_jax_floats(layer.prototypes, x, layer.shares)
    weights = jnp.ones(len(x), x.dtype) if weights is None else jnp.asarray(weights, x.dtype)
    units, total = len(shares), jnp.maximum(weights.sum(), 1e-30)
    handicaps = conscience * (1 - (units * jnp.maximum(shares, 1e-9)) ** -2) / 2
    found = distances.nearest(prototypes, x, handicaps=handicaps)
    won = jax.ops.segment_sum(weights, found.index, units) / total
    shares += jnp.minimum(total / units / 50, 0.3) * (won - shares)
    moved = pulled(prototypes, found.index, x, weights, rate)
    return Layer(moved, shares), jnp.sum(weights * found.squared) / total


@BoundedJit
def _fit(key: Array, layer: Layer, data: PyTree, settings: PyTree, *, batch_size: int) -> Layer:
    (x, weights), (steps, rate, conscience) = data, settings
    last_rate = jnp.minimum(2 * len(layer.shares) / weights.sum(), rate)

    def advance(number: Array, carry: tuple[Layer, Array]) -> tuple[Layer, Array]:
        rows, shares = x, weights
        if batch_size < len(x):
            rows, shares = batching.sample(draws.fold(key, number), data, batch_size)
        done = number.astype(x.dtype) / steps.astype(x.dtype)
        now = rate * (last_rate / rate) ** jnp.maximum(2 * done - 1, 0)
        strength = conscience * carry[1] * jnp.maximum(1 - done / 0.4, 0)
        return step(carry[0], rows, weights=shares, rate=now, conscience=strength)

    return jax.lax.fori_loop(np.int32(0), steps, advance, (layer, jnp.zeros((), x.dtype)))[0]


def fit(
    key: Key,
    layer: Layer,
    x: Any,
    *,
    weights: Any = None,
    steps: Any = 60,
    batch_size: int | None = None,
    rate: Any = 0.5,
    conscience: Any = 0.3,
) -> Layer:
    """Trains on random batches. The conscience fades first, then the rate, so that units settle.

    Args:
        weights: how many times each row counts.
        batch_size: rows for each step; by default all, up to 4,096 or 32 for each unit.
        rate: how far one row moves its winner, at first.
        conscience: its strength at first, relative to the mean squared distance to the winner.
    """
    x, *leaves = as_floats(x, layer.prototypes, layer.shares)
    weights = np.ones(len(x), x.dtype) if weights is None else as_array(weights).astype(x.dtype)
    size = batch_size or max(4096, 32 * len(layer.shares))
    settings = namespace(steps).asarray(steps, np.int32), rate, conscience
    return _fit(draws.words(key), Layer(*leaves), (x, weights), settings, batch_size=size)


def maxnet(scores: Any, inhibition: Any = None, most_steps: int = 10_000) -> Array:
    """The competition as a network: y <- max(0, y - inhibition * the others' sum), to one survivor.

    `inhibition` must be below 1 / (units - 1), and is 1 / units by default. Units that tie for the
    lead all survive.

    >>> (maxnet(jnp.array([0.2, 0.8, 0.7])) > 0).tolist()
    [False, True, False]
    """
    y = jnp.maximum(as_jax_floats(scores)[0], 0)
    strength = 1 / y.shape[-1] if inhibition is None else inhibition

    def contested(y: Array) -> Array:
        return jnp.any((y > 0) & (y < y.max(axis=-1, keepdims=True)), axis=-1, keepdims=True)

    def inhibit(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        y, count = carry
        others = y.sum(axis=-1, keepdims=True) - y
        return jnp.where(contested(y), jnp.maximum(y - strength * others, 0), y), count + 1

    return jax.lax.while_loop(
        lambda carry: contested(carry[0]).any() & (carry[1] < most_steps), inhibit, (y, 0)
    )[0]
