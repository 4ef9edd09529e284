"""Kohonen's self-organising map: a winner and its neighbours on a sheet move towards the input.

Neighbours share in a row by h = exp(-distance on the sheet^2 / (2 radius^2)). Online, a unit moves
by rate h (x - w); in a batch, it becomes the h-weighted mean of the rows. NaN in a row is a gap,
which is noticed in arrays but must be announced with `gaps=True` for traced ones.

>>> key, x = jax.random.key(0), np.random.default_rng(0).uniform(size=(500, 2))
>>> net = fit(key, init(key, x, (6, 8), topology="hexagonal"), x)
>>> bool(quantization_error(net, x) < 0.08 and topographic_error(net, x) < 0.1)
True
"""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, draws
from jaxnn._runtime.arrays import as_array, as_floats, float_type, namespace, product
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, is_traced, record, static
from jaxnn.core import checks, distances, samples
from jaxnn.networks.lattice import Lattice

_SAMPLED_ROWS = 8192
_BLOCK_ROWS = 1024
_ORDERING_STEPS = 32
_ROWS_FOR_A_UNIT = 2


@record
class Map:
    """The units' weights, shaped (rows, columns, inputs), and the sheet that they lie on."""

    prototypes: Array
    lattice: Lattice = static()

    @property
    def flat(self) -> Array:
        """The weights, shaped (units, inputs)."""
        return self.prototypes.reshape(-1, self.prototypes.shape[-1])


def _with_flat(net: Map, flat: Array) -> Map:
    return dataclasses.replace(net, prototypes=flat.reshape(net.prototypes.shape))


def _principal_axes(key: Key, x: Array) -> Array:
    """The first two, each times its deviation, of centred rows; by subspace iteration."""
    xp, count = namespace(x), min(x.shape[1], 16)
    basis = xp.asarray(draws.uniform(key, 0, (x.shape[1], count)), x.dtype)
    for _ in range(1 if count == x.shape[1] else 6):
        basis = xp.linalg.qr(product(x.T, product(x, basis)))[0]
    variances, turn = xp.linalg.eigh(product(product(x, basis).T, product(x, basis)) / len(x))
    axes = (product(basis, turn) * xp.maximum(variances, 0)[None] ** 0.5).T[::-1]
    return xp.concatenate([axes, 0 * axes])[:2]


def init(
    key: Key,
    x: Any,
    shape: tuple[int, int],
    *,
    topology: str = "rectangular",
    toroidal: bool = False,
    start: str = "pca",
    weights: Any = None,
) -> Map:
    """A map of `shape` (rows, columns), "rectangular" or "hexagonal".

    With `start="pca"` it spans one deviation each way along the first two principal axes of `x`,
    the first along its longer side. With "random" its units are rows of `x`.
    """
    checks.check_choice(start, "start", ("pca", "random"))
    lattice, (x,) = Lattice(*shape, topology, toroidal), as_floats(x)
    xp, rows = namespace(x, weights, draws.words(key)), samples.rows(len(x), _SAMPLED_ROWS)
    x = xp.asarray(x[rows])
    shares = xp.ones(len(x), x.dtype) if weights is None else xp.asarray(weights, x.dtype)[rows]
    shares, is_gap = shares[:, None] + 1e-30, xp.isnan(x)
    mean = xp.where(is_gap, 0, x * shares).sum(axis=0) / (
        xp.where(is_gap, 0, shares).sum(axis=0) + 1e-37
    )
    x = xp.where(is_gap, 0, x - mean[None])
    if start == "random":
        chances = xp.asarray(draws.uniform(key, 0, (1, math.prod(shape)))[0], x.dtype) / 2 + 0.5
        offsets = x[
            xp.minimum(xp.searchsorted(shares.cumsum(), chances * shares.sum()), len(x) - 1)
        ]
    else:
        places = lattice.positions - lattice.positions.mean(axis=0)
        reach = np.abs(places).max(axis=0)
        places = (places / np.maximum(reach, 0.5))[:, np.argsort(-reach, kind="stable")]
        axes = _principal_axes(key, x * (shares / shares.mean()) ** 0.5)
        offsets = product(places.astype(x.dtype), axes)
    return Map((mean[None] + offsets).reshape(*shape, -1), lattice)


def _has_gaps(x: Array, gaps: bool | None) -> bool:
    return not is_traced(x) and bool(np.isnan(np.asarray(x).min())) if gaps is None else gaps


@BoundedJit
def _nearest(net: Map, x: Array, *, gaps: bool, rank: int) -> distances.Nearest:
    found = distances.nearest(net.flat, x.reshape(-1, x.shape[-1]), gaps=gaps, rank=rank)
    return jax.tree.map(lambda leaf: leaf.reshape(x.shape[:-1] + leaf.shape[1:]), found)


def nearest(net: Map, x: Any, *, gaps: bool | None = None, rank: int = 1) -> distances.Nearest:
    """`distances.nearest` among the units, which are numbered row by row."""
    return _nearest(net, x := as_array(x), gaps=_has_gaps(x, gaps), rank=rank)


def apply(net: Map, x: Any, *, gaps: bool | None = None) -> Array:
    """The number of the winning unit, for inputs `(..., n_inputs)`."""
    return nearest(net, x, gaps=gaps).index


def quantization_error(net: Map, x: Any, *, gaps: bool | None = None) -> Array:
    """The mean distance from a row to its winner."""
    return jnp.sqrt(nearest(net, x, gaps=gaps).squared).mean()


def topographic_error(net: Map, x: Any, *, gaps: bool | None = None) -> Array:
    """The share of rows whose two nearest units do not touch on the sheet."""
    pairs = nearest(net, x, gaps=gaps, rank=2).index
    return 1 - net.lattice.touch(pairs[..., 0], pairs[..., 1]).astype(np.float32).mean()


def u_matrix(net: Map) -> np.ndarray:
    """Each unit's mean distance to its neighbours' weights, shaped (rows, columns), on the host."""
    (own, other), flat = net.lattice.neighbors, np.asarray(net.flat, float)
    totals = np.bincount(own, np.linalg.norm(flat[own] - flat[other], axis=1), len(flat))
    counts = np.maximum(np.bincount(own, minlength=len(flat)), 1)
    return (totals / counts).reshape(net.prototypes.shape[:2])


def _tallied(
    tallies: Array, flat: Array, x: Array, weights: Array, gaps: bool
) -> tuple[Array, Array]:
    """Adds the rows and their weights to their winners' tallies, and gives the winners too."""
    offsets, shares = x - flat.mean(axis=0, keepdims=True), weights[:, None]
    if gaps:
        offsets, shares = jnp.where(jnp.isnan(x), 0, offsets), jnp.where(jnp.isnan(x), 0, shares)
    winners = distances.nearest(flat, x, gaps=gaps).index
    return tallies.at[winners].add(jnp.concatenate([offsets * shares, shares], axis=1)), winners


def _no_tallies(flat: Array, gaps: bool) -> Array:
    return jnp.zeros((len(flat), flat.shape[1] + (flat.shape[1] if gaps else 1)), flat.dtype)


def _means(net: Map, tallies: Array, radius: Array) -> Map:
    sums, counts = jnp.split(net.lattice.smooth(tallies, radius), [net.flat.shape[1]], axis=1)
    means = net.flat.mean(axis=0, keepdims=True) + sums / counts
    return _with_flat(net, jnp.where(counts > 1e-9 * counts.max(), means, net.flat))


def _online(net: Map, x: Array, weights: Array, radius: Array, rate: Array) -> tuple[Map, Array]:
    units = jnp.arange(len(net.flat), dtype=np.int32)

    def show(columns: Array, shown: PyTree) -> tuple[Array, Array]:
        row, weight, radius, rate = shown
        pulls = jnp.where(jnp.isnan(row)[:, None], 0, row[:, None] - columns)
        winner = distances.first_smallest((pulls**2).sum(axis=0))
        apart = net.lattice.squared_distances(units, winner[None]).astype(row.dtype)
        share = jnp.minimum(weight * rate * jnp.exp(-jnp.minimum(apart / (2 * radius**2), 30)), 1)
        return columns + share[None] * pulls, winner

    shown = x, *(jnp.broadcast_to(each, len(x)) for each in (weights, radius, rate))
    columns, winners = jax.lax.scan(show, net.flat.T, shown)
    return _with_flat(net, columns.T), winners


def _alike(net: Map, x: Any, weights: Any, *numbers: Any) -> tuple[Any, ...]:
    x = as_array(x)
    dtype, weights = float_type(x, net.prototypes), np.ones(len(x)) if weights is None else weights
    cast = (namespace(a).asarray(a, dtype) for a in (net.prototypes, x, weights, *numbers))
    return dataclasses.replace(net, prototypes=next(cast)), *cast


def step(
    net: Map,
    x: Any,
    radius: Any,
    *,
    rate: Any = None,
    weights: Any = None,
    gaps: bool | None = None,
) -> tuple[Map, Array]:
    """One batch update from the rows of `x`; or with a `rate`, an online one from each.

    Gives the new map, and the unit that won each row.
    """
    gaps = _has_gaps(x, gaps)
    net, x, weights, radius = jax.tree.map(jnp.asarray, _alike(net, x, weights, radius))
    if rate is not None:
        return _online(net, x, weights, radius, jnp.asarray(rate, x.dtype))
    tallies, winners = _tallied(_no_tallies(net.flat, gaps), net.flat, x, weights, gaps)
    return _means(net, tallies, radius), winners


@BoundedJit
def _fit_batches(
    key: Array, net: Map, x: Array, weights: Array, radii: Array, epochs: Array, *, gaps: bool
) -> Map:
    count, size = len(x), min(len(x), _BLOCK_ROWS)
    # A stride near the golden section visits every row once, and spreads any start of that evenly.
    stride = next(s for s in range(round(0.618 * count), 2 * count + 1) if math.gcd(s, count) == 1)
    pattern, leap = (np.arange(size) * stride % count).astype(np.int32), size * stride % count
    sampled = min(count, -(-_ROWS_FOR_A_UNIT * len(net.flat) // size) * size + size)

    def advance(number: Array, net: Map) -> Map:
        def tally(carry: PyTree) -> PyTree:
            seen, first, tallies = carry
            rows, shares = batching.take(
                (x, weights), jax.lax.rem(first + pattern, np.int32(count))
            )
            shares = jnp.where(seen + jnp.arange(size, dtype=np.int32) < count, shares, 0)
            first = jax.lax.rem(first + leap, np.int32(count))
            return seen + size, first, _tallied(tallies, net.flat, rows, shares, gaps)[0]

        wanted = jnp.where(number < _ORDERING_STEPS, sampled, count)
        first = (draws.fold(key, number)[0] % np.uint32(count)).astype(np.int32)
        start = np.int32(0), first, _no_tallies(net.flat, gaps)
        tallies = jax.lax.while_loop(lambda carry: carry[0] < wanted, tally, start)[2]
        done = jnp.minimum(
            number.astype(x.dtype) / (_ORDERING_STEPS + epochs.astype(x.dtype) / 2), 1
        )
        return _means(net, tallies, radii[0] * (radii[1] / radii[0]) ** done)

    return jax.lax.fori_loop(np.int32(0), _ORDERING_STEPS + epochs, advance, net)


@BoundedJit
def _fit_online(
    key: Array, net: Map, x: Array, weights: Array, radii: Array, epochs: Array, rate: Array
) -> Map:
    def run_epoch(epoch: Array, net: Map) -> Map:
        rows, shares = batching.take(
            (x, weights), batching.shuffled(draws.fold(key, epoch), len(x), len(x))
        )
        done = (epoch.astype(x.dtype) + jnp.linspace(0, 1, len(x), dtype=x.dtype)) / epochs.astype(
            x.dtype
        )
        radius = radii[0] * (radii[1] / radii[0]) ** jnp.minimum(done / 0.8, 1)
        return _online(net, rows, shares, radius, rate * (1.02 - done) / 1.02)[0]

    return jax.lax.fori_loop(np.int32(0), epochs, run_epoch, net)


def fit(
    key: Key,
    net: Map,
    x: Any,
    *,
    epochs: Any = 4,
    radius: Any = None,
    final_radius: Any = 1.0,
    rate: Any = None,
    weights: Any = None,
    gaps: bool | None = None,
) -> Map:
    """Trains while the radius shrinks.

    Args:
        epochs: passes through all rows. In batch training, 32 steps on samples order the map first.
        radius: at the start; by default a sixth of the longer side.
        final_radius: smaller fits the rows more closely, and larger keeps the map smoother.
        rate: None for batch training, or the first rate of online training, such as 0.5.
        weights: how many times each row counts.
    """
    xp, longer = namespace(radius, final_radius), max(net.prototypes.shape[:2])
    radius = xp.maximum(longer / 6, final_radius) if radius is None else radius
    net, x, weights, radii = _alike(net, x, weights, xp.stack([radius, final_radius]))
    arguments = (
        draws.words(key),
        net,
        x,
        weights,
        radii,
        namespace(epochs).asarray(epochs, np.int32),
    )
    if rate is None:
        return _fit_batches(*arguments, gaps=_has_gaps(x, gaps))
    return _fit_online(*arguments, namespace(rate).asarray(rate, x.dtype))
