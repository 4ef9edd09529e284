"""The neocognitron: planes of cells that share weights, and so tolerate shifts (Fukushima, 2003).

A contrast layer is followed by stages of S-cells, which detect features, and C-cells, which blur
them and halve the resolution. An S-cell emits max(0, s - theta) / (1 - theta), where s is the
cosine between its patch and what its plane has learnt. The strongest cell of the top layer names
the class. `jaxnn.seeding` trains one. Signals are laid out as (images, height, width, planes).
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import blocks
from jaxnn._runtime.arrays import as_array, float_type, namespace
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, record, static

_CENTRE, _SURROUND = 0.7, 1.6  # the contrast layer's deviations, in pixels
_BLUR, _RING = 1.2, 0.8  # a C-cell's deviation, and what its ring, twice as wide, takes away
_FAINT = 0.05  # of the strongest patch
_TAPER = 0.7
_NARROW_PATCH = 500  # for wider ones, a CPU multiplies copied patches faster than it convolves


@record
class Stage:
    """A layer of S-cells.

    Attributes:
        planes: the sum of the patches that each plane has learnt, (planes, side, side, inputs).
        threshold: theta, from 0 to 1.
    """

    planes: Array
    threshold: Array


@record
class Neocognitron:
    """A trained network.

    Attributes:
        top: like a stage's planes. A plane of zeros is unused.
        labels: the class of each of those.
        retina: the (height, width) to which images are resampled.
    """

    stages: tuple[Stage, ...]
    top: Array
    labels: Array
    n_classes: int = static()
    retina: tuple[int, int] = static()


def _gaussians(size: int, deviation: float, stride: int = 1) -> np.ndarray:
    """The matrix that blurs one axis, keeping the grid of its cells centred."""
    count = -(-size // stride)
    centers = (np.arange(count) - (count - 1) / 2) * stride + (size - 1) / 2
    bells = np.exp(-((centers[:, None] - np.arange(size)) ** 2) / (2 * deviation**2))
    return np.where(bells > 1e-3, bells, 0) / (deviation * (2 * np.pi) ** 0.5)


def _blurred(u: Array, deviation: float, stride: int = 1) -> Array:
    down, across = (_gaussians(size, deviation, stride).astype(u.dtype) for size in u.shape[1:3])
    return namespace(u).einsum("ih,jw,nhwp->nijp", down, across, u, optimize=True)


def contrast(u: Array) -> Array:
    """Two planes, of on-centre and off-centre cells, from the one plane of the retina."""
    xp, difference = namespace(u), _blurred(u, _CENTRE) - _blurred(u, _SURROUND)
    return xp.maximum(xp.concatenate([difference, -difference], axis=-1), 0)


def ink(images: Array) -> Array:
    """Images `(n, height, width)` with their background at 0 and their strongest ink at 1."""
    xp = namespace(images)
    rims = images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]
    low, high = (f(images, axis=(1, 2), keepdims=True) for f in (xp.min, xp.max))
    scaled = (images - low) / xp.where(high > low, high - low, 1)
    rim = xp.concatenate(rims, axis=1).mean(axis=1)[:, None, None]
    return xp.where(rim - low > 0.6 * (high - low), 1 - scaled, scaled)


def on_retina(images: Array, retina: tuple[int, int]) -> Array:
    """The ink as one plane, resampled, with a margin for strokes that touch the border."""
    u = jax.image.resize(ink(images), (len(images), *retina), "linear")
    return jnp.pad(u, [(0, 0), (2, 2), (2, 2)])[..., None]


def window(side: int) -> np.ndarray:
    """The root of c, the fixed weights by which a patch's rim counts less than its middle."""
    offsets = np.linspace(-1, 1, side) ** 2
    weights = _TAPER ** (offsets[:, None] + offsets)
    return np.sqrt(weights / weights.sum()).astype(np.float32)[:, :, None]


def patches(u: Array, side: int, margin: int) -> Array:
    """Each position's inputs, shaped (images, height, width, side * side * planes)."""
    xp = namespace(u)
    u = xp.pad(u, [(0, 0), (margin, margin), (margin, margin), (0, 0)])
    height, width = u.shape[1] - side + 1, u.shape[2] - side + 1
    if height * width < side * side:  # whichever takes fewer slices
        cuts = [u[:, i : i + side, j : j + side] for i in range(height) for j in range(width)]
        return xp.stack(cuts, axis=1).reshape(len(u), height, width, -1)
    shifts = [u[:, i : i + height, j : j + width] for i in range(side) for j in range(side)]
    return xp.concatenate(shifts, axis=-1)


def similarity(planes: Array, u: Array, margin: int) -> tuple[Array, Array]:
    """The cosine s of each plane at each position, and the inhibitory cell's v, a patch's norm."""
    side, planes = planes.shape[1], planes.astype(u.dtype)
    c = window(side).astype(u.dtype)[None] ** 2
    flat, spread = planes.reshape(len(planes), -1), np.repeat(c.ravel(), u.shape[-1])

    def correlate(signal: Array, kernels: Array) -> Array:
        layout, margins = ("NHWC", "OHWI", "NHWC"), [(margin, margin)] * 2
        return jax.lax.conv_general_dilated(
            signal, kernels, (1, 1), margins, dimension_numbers=layout
        )

    v = jnp.sqrt(jnp.maximum(correlate((u**2).sum(axis=-1, keepdims=True), c), 1e-30))
    if flat.shape[1] > _NARROW_PATCH:
        sums = (patches(u, side, margin) * spread[None, None, None]) @ flat.T
    else:
        sums = correlate(u, planes * c)
    norms = jnp.sqrt((flat**2 * spread[None]).sum(axis=1) + 1e-30)
    return sums / norms[None, None, None] / v, v


def s_cells(stage: Stage, u: Array) -> Array:
    """The S-layer's output. A cosine ignores amplitude, so faint patches are held back."""
    s, v = similarity(stage.planes, u, stage.planes.shape[1] // 2)
    threshold = jnp.asarray(stage.threshold, u.dtype)
    strength = v / (v + _FAINT * v.max(axis=(1, 2), keepdims=True))
    return jnp.maximum(s - threshold, 0) / (1 - threshold) * strength


def c_cells(u: Array) -> Array:
    """The C-layer's output: a blur inside a weak inhibitory ring, which saturates."""
    blurred = jnp.maximum(_blurred(u, _BLUR, 2) - _RING * _blurred(u, 2 * _BLUR, 2), 0)
    return blurred / (1 + blurred)


def respond(stages: tuple[Stage, ...], images: Array, *, retina: tuple[int, int]) -> list[Array]:
    """`signals`, for stages that have no top layer yet."""
    found = [contrast(on_retina(jnp.asarray(images, float_type(images, stages[0].planes)), retina))]
    for stage in stages:
        found.append(s_cells(stage, found[-1]))
        found.append(c_cells(found[-1]))
    return found


_respond = BoundedJit(respond)


def signals(net: Neocognitron, images: Any) -> list[Array]:
    """The responses of the contrast layer, then of each stage's S-layer and C-layer."""
    return _respond(net.stages, as_array(images), retina=net.retina)


def top_margin(u: Array, side: int) -> int:
    """Padding that gives the top layer at least three positions each way."""
    return max(-(-(side + 2 - min(u.shape[1:3])) // 2), 0)


def class_scores(top: Array, labels: Array, n_classes: int, u: Array) -> Array:
    """The cosine of each class's strongest top cell, at any position."""
    strongest = similarity(top, u, top_margin(u, top.shape[1]))[0].max(axis=(1, 2))
    return jnp.maximum(jax.ops.segment_max(strongest.T, labels, n_classes).T, 0)


@BoundedJit
def _scores(net: Neocognitron, images: Array) -> Array:
    def of_block(block: Array) -> Array:
        u = respond(net.stages, block, retina=net.retina)[-1]
        return class_scores(net.top, net.labels, net.n_classes, u)

    return blocks.over_rows(of_block, images, 128)


def apply(net: Neocognitron, images: Any) -> Array:
    """A score from 0 to 1 for each class, for images `(n, height, width)`."""
    chex.assert_rank(images := as_array(images), 3, custom_message="Expected (n, height, width).")
    return _scores(net, images)
