"""Learning vector quantisation: each class has a few prototypes, and the nearest one decides.

`step` and `fit` are Kohonen's LVQ1. `glvq` is the objective of Sato and Yamada's generalised LVQ,
for `backprop.fit`.

>>> key, x, y = jax.random.key(0), np.array([[0.0], [1.0], [4.0], [5.0]]), np.array([0, 0, 1, 1])
>>> net = fit(key, init(key, (x, y), per_class=1), (x, y))
>>> classify(net, [[2.0], [3.0]]).tolist()
[0, 1]
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, draws
from jaxnn._runtime.arrays import as_array, as_floats, as_jax_floats, namespace
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, is_traced, record
from jaxnn.core import checks, distances, losses
from jaxnn.networks import competitive

_STEEPNESS = 8.0


@record
class Codebook:
    """The prototypes, shaped (classes, per class, inputs)."""

    prototypes: Array

    @property
    def flat(self) -> Array:
        return self.prototypes.reshape(-1, self.prototypes.shape[-1])


def init(key: Key, data: PyTree, per_class: int, n_classes: int | None = None) -> Codebook:
    """Prototypes at the centres of rough clusters within each class 0, 1, ... of `(x, y)`."""
    (x,), y = as_floats(data[0]), as_array(data[1])
    if not is_traced(y):
        checks.check_class_numbers(np.asarray(y))
        checks.check_class_numbers(np.asarray(y), n_classes or int(y.max()) + 1)
    xp, books = namespace(x, y, draws.words(key)), []
    for label in range(n_classes or int(y.max()) + 1):
        own, shares = (x[y == label], None) if xp is np else (x, (y == label).astype(x.dtype))
        books.append(competitive.centers(draws.fold(key, label), own, per_class, shares))
    return Codebook(xp.stack(books))


def apply(net: Codebook, x: Any) -> Array:
    """Minus the squared distance to each class's nearest prototype, shaped `(..., classes)`."""
    x, flat = as_floats(x, net.flat)
    table = distances.squared(flat, x.reshape(-1, x.shape[-1]))
    return -table.reshape(*net.prototypes.shape[:2], -1).min(axis=1).T.reshape(*x.shape[:-1], -1)


@BoundedJit
def _classify(net: Codebook, x: Array) -> Array:
    winners = distances.nearest(net.flat, x.reshape(-1, x.shape[-1])).index
    return winners.reshape(x.shape[:-1]) // net.prototypes.shape[1]


def classify(net: Codebook, x: Any) -> Array:
    """The class of the nearest prototype, exactly and in bounded memory."""
    return _classify(net, as_array(x))


def relative_distance(scores: Array, labels: Array) -> Array:
    """logistic(8 (d+ - d-) / (d+ + d-)), of the right and the nearest wrong class."""
    scores = jnp.asarray(scores).T
    is_right = (
        jax.lax.broadcasted_iota(np.int32, scores.shape, 0) == jnp.asarray(labels, np.int32)[None]
    )
    right = -jnp.where(is_right, scores, 0).sum(axis=0)
    wrong = -jnp.where(is_right, -jnp.inf, scores).max(axis=0)
    return jax.nn.sigmoid(_STEEPNESS * (right - wrong) / (right + wrong + 1e-12))


glvq = losses.supervised(apply, relative_distance)


def step(net: Codebook, batch: PyTree, rate: Any = 0.05) -> tuple[Codebook, Array]:
    """Moves each row's winner by rate (x - w) if its class is right, and away if it is wrong.

    Gives the new prototypes, and the share of the rows of `(x, y[, weights])` that were wrong.
    """
    x, flat = as_jax_floats(batch[0], net.flat)
    winners = distances.nearest(flat, x).index
    is_right = winners // net.prototypes.shape[1] == jnp.asarray(batch[1], np.int32)
    pulls = jnp.where(is_right, rate, -rate).astype(x.dtype)
    pulls *= jnp.asarray(batch[2], x.dtype) if len(batch) > 2 else 1
    moved = flat.at[winners].add(pulls[:, None] * (x - flat[winners]))
    return Codebook(moved.reshape(net.prototypes.shape)), 1 - is_right.astype(x.dtype).mean()


@BoundedJit
def _fit(
    key: Array, net: Codebook, data: PyTree, rows: batching.Rows, rate: Any, epochs: Array
) -> Codebook:
    def run_epoch(epoch: Array, net: Codebook) -> Codebook:
        now = rate * (1 - epoch.astype(net.flat.dtype) / epochs.astype(net.flat.dtype))
        order = draws.fold(key, epoch)
        return batching.sweep(
            lambda n, b, _: step(n, b, now)[0], net, data, rows, order, masked=False
        )

    return jax.lax.fori_loop(np.int32(0), epochs, run_epoch, net)


def fit(
    key: Key,
    net: Codebook,
    data: PyTree,
    *,
    rate: Any = 0.03,
    epochs: Any = 20,
    batch_size: int = 1,
) -> Codebook:
    """LVQ1, with a rate that falls evenly to 0."""
    data, count = batching.as_data(tuple(data))
    net = Codebook(as_floats(net.prototypes, data[0])[0])
    epochs = namespace(epochs).asarray(epochs, np.int32)
    return _fit(draws.words(key), net, data, batching.first_rows(count, batch_size), rate, epochs)
