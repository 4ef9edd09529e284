"""Fukushima's rules for the neocognitron: layer by layer, by seed cells, and with no gradient.

The first stage is taught straight edges. Later ones organise themselves: the strongest cell of a
neighbourhood reinforces its plane, and where all are silent a plane is added. The top layer is
taught likewise, adding a plane wherever the winner's label is wrong. Planes grow, so `fit` runs on
the host.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import blocks, draws
from jaxnn._runtime.arrays import pad_rows, round_up
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree
from jaxnn.core import checks, samples
from jaxnn.networks import neocognitron
from jaxnn.networks.neocognitron import Neocognitron, Stage

THRESHOLDS, MARGIN, EPOCHS = ((0.77, 0.55),), 0.3, 2
MOST_PLANES, MOST_TOP_PLANES = 256, 16_384
_EDGES, _EDGE_SIDE, _SIDE, _TOP_SIDE = 16, 5, 3, 6
_EDGE_THRESHOLD = 0.5
_INK_RADIUS = 7.0  # in pixels of the retina, which suits the sides above
_SELF_ORGANISING_IMAGES = 500
_BATCH = 128


def retina_for(images: np.ndarray) -> tuple[int, int]:
    """The size at which the typical pattern spans about 20 pixels."""
    ink = neocognitron.ink(samples.take(images, 256).astype(np.float32)) ** 2 + 1e-12
    variance = 0
    for profile in (ink.sum(axis=2), ink.sum(axis=1)):
        shares, places = profile / profile.sum(axis=1, keepdims=True), np.arange(profile.shape[1])
        variance += shares @ places**2 - (shares @ places) ** 2
    zoom = _INK_RADIUS / max(np.median(variance) ** 0.5, 1)
    height, width = (4 * round(np.clip(side * zoom, 16, 64) / 4) for side in images.shape[1:])
    return height, width


def edge_stage() -> Stage:
    """Planes that have each been shown one straight edge."""
    angles, reach = np.arange(_EDGES) * 2 * np.pi / _EDGES, 10
    down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    edges = np.cos(angles)[:, None, None] * across + np.sin(angles)[:, None, None] * down
    middle = slice(reach - _EDGE_SIDE // 2, reach + _EDGE_SIDE // 2 + 1)
    planes = neocognitron.contrast(np.clip(edges + 0.5, 0, 1)[..., None])[:, middle, middle]
    return Stage(planes.astype(np.float32), np.float32(_EDGE_THRESHOLD))


def _around(sheet: np.ndarray) -> np.ndarray:
    """The largest value in each position's competition area."""
    return neocognitron.patches(sheet[None, :, :, None], 3, 1)[0].max(axis=-1)


def self_organise(u: np.ndarray, side: int, threshold: float) -> np.ndarray:
    """The planes that grow on the signals `u` of some images, under this learning threshold."""
    root = np.repeat(neocognitron.window(side).ravel(), u.shape[-1])
    planes = np.zeros((0, len(root)), np.float32)
    for image in u:
        patches = neocognitron.patches(image[None], side, side // 2)[0] * root
        v = np.linalg.norm(patches, axis=-1)
        is_lit = v > 0.5 * v.max()
        directions = patches * (is_lit / np.maximum(v, 1e-30))[..., None]
        s = directions @ (planes / np.linalg.norm(planes, axis=1, keepdims=True)).T
        strongest = s.max(axis=-1, initial=0)
        if len(planes):
            seeds = (strongest > threshold) & (strongest == _around(strongest))
            np.add.at(planes, s[seeds].argmax(axis=-1), patches[seeds])
        while (
            len(planes) < MOST_PLANES
            and (silent := is_lit & (_around(strongest) <= threshold)).any()
        ):
            place = np.unravel_index(np.where(silent, v, 0).argmax(), v.shape)
            planes = np.vstack([planes, patches[place]])
            strongest = np.maximum(strongest, directions @ directions[place])
    if not len(planes):
        raise ValueError("The images are blank: each has the same value everywhere.")
    return (planes / root).reshape(len(planes), side, side, -1)


@BoundedJit
def teach(
    top: Array, labels: Array, count: Array, u: Array, y: Array, margin: Any
) -> tuple[Array, Array, Array]:
    """Shows a batch to the top layer, whose first `count` planes are in use. A label of -1 skips.

    A winner with the right label learns its patch. Other classes' cells get a head start of
    `margin`, so that a narrow win adds a plane too (margined winner-take-all, Fukushima, 2016).
    """
    side, images = top.shape[1], jnp.arange(len(u))
    edge = neocognitron.top_margin(u, side)
    s, v = neocognitron.similarity(top, u, edge)
    s, is_own = s.reshape(len(u), -1, len(top)), labels[None] == y[:, None]
    strongest = s.max(axis=1)
    own, rival = jnp.where(is_own, strongest, 0), jnp.where(is_own, 0, strongest).max(axis=1)
    winner = own.argmax(axis=1).astype(np.int32)
    is_right = (1 - own.max(axis=1)) < (1 - rival) * (1 - margin)
    is_new = ~is_right & (y >= 0)
    place = jnp.where(
        is_right, s[images, :, winner].argmax(axis=1), v.reshape(len(u), -1).argmax(axis=1)
    )
    u = jnp.pad(u, [(0, 0), (edge, edge), (edge, edge), (0, 0)])
    cut = jax.vmap(lambda one, i, j: jax.lax.dynamic_slice(one, (i, j, 0 * i), top.shape[1:]))
    fresh = count + jnp.cumsum(is_new, dtype=np.int32) - 1
    plane = jnp.where(y < 0, len(top), jnp.where(is_new, fresh, winner))
    top = top.at[plane].add(cut(u, *jnp.divmod(place, s.shape[1] // v.shape[1])), mode="drop")
    return top, labels.at[plane].set(y, mode="drop"), jnp.minimum(fresh[-1] + 1, len(top))


def teach_top(
    key: Key, u: np.ndarray, y: np.ndarray, side: int, margin: float = MARGIN, epochs: int = EPOCHS
) -> tuple[np.ndarray, np.ndarray]:
    """The top planes and their labels, after `epochs` showings or once no plane is added."""
    top, labels = np.zeros((0, side, side, u.shape[-1]), np.float32), np.zeros(0, np.int32)
    count, rng = np.int32(0), draws.generator(key)
    for _ in range(epochs):
        before, order = int(count), rng.permutation(len(y))
        # The first batches are short, or each of their images would get a plane.
        ends = np.r_[8, 16, 32, 64, _BATCH : len(y) : _BATCH]
        for rows in filter(len, np.split(order, ends)):
            if len(top) < min(int(count) + _BATCH, MOST_TOP_PLANES):
                room = min(max(256, round_up(5 * len(top) // 4, 256)), MOST_TOP_PLANES)
                top, labels = (pad_rows(np.asarray(part), room) for part in (top, labels))
            batch = pad_rows(u[rows].astype(np.float32), _BATCH), pad_rows(y[rows] + 1, _BATCH) - 1
            top, labels, count = teach(top, labels, count, *batch, margin)
        if count == before:
            break
    return np.asarray(top)[:count], np.asarray(labels)[:count]


@BoundedJit
def _features(stages: tuple[Stage, ...], images: Array, *, retina: tuple[int, int]) -> Array:
    return neocognitron.respond(stages, images, retina=retina)[-1].astype(np.float16)


def fit(
    key: Key,
    data: PyTree,
    *,
    thresholds: Sequence[tuple[float, float]] = THRESHOLDS,
    margin: float = MARGIN,
    epochs: int = EPOCHS,
) -> Neocognitron:
    """Trains a network on `(images, labels)`, shaped (n, height, width) and numbered from 0.

    Args:
        thresholds: for each self-organising stage, theta in learning and in recognition. The
            higher the first, the more planes grow.
        margin: as in `teach`. The higher it is, the more top planes grow.
        epochs: the most showings of the images to the top layer.
    """
    (images, y), _ = checks.host_data(tuple(data), "data")
    retina = retina_for(images)
    stages: tuple[Stage, ...] = (edge_stage(),)

    def features(images: np.ndarray) -> np.ndarray:
        return blocks.at_fixed_sizes(
            functools.partial(_features, stages, retina=retina), images, 64
        )

    shown = images[draws.generator(key).permutation(len(images))[:_SELF_ORGANISING_IMAGES]]
    for learning, recognition in thresholds:
        planes = self_organise(features(shown).astype(np.float32), _SIDE, learning)
        stages = (*stages, Stage(planes, np.float32(recognition)))
    u = features(images)
    top = teach_top(
        draws.fold(key, 1), u, y.astype(np.int32), min(_TOP_SIDE, *u.shape[1:3]), margin, epochs
    )
    return Neocognitron(stages, *top, int(y.max()) + 1, retina)
