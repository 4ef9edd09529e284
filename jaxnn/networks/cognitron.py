"""The cognitron: sheets of cells that grow selective without a teacher (Fukushima, 1975).

A cell sums a 5 x 5 area of the sheet below into an excitation e = a . u, while an inhibitory cell
gives h = b mean(u), and it emits max(0, (1 + e) / (1 + h) - 1). All weights start at 0 and only
grow. No weights are shared, so a shifted pattern is a new one.

>>> bar = np.zeros((1, 12, 12)); bar[0, 6, 2:10] = 1
>>> net = fit(init((12, 12), depth=2), bar, epochs=10)
>>> bool(apply(net, bar).max() > 10 * apply(net, bar.swapaxes(1, 2)).max())
True
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime.arrays import as_array, namespace
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, record, static
from jaxnn.core import checks

_CONNECTED, _LATERAL = 5, 7  # the sides of a cell's areas
_VICINITY = np.add.outer(*[abs(np.arange(-2, 3))] * 2).ravel() <= 2  # its rivals, in a diamond
_SILENT = 1e-5  # below this, rounding would pick the winners


@record
class Sheet:
    """The weights a, shaped (height, width, 25), and b, shaped (height, width)."""

    excitatory: Array
    inhibitory: Array


@record
class Cognitron:
    """Sheets of one size, and whether the cells of a sheet inhibit each other."""

    sheets: tuple[Sheet, ...]
    lateral: bool = static(default=True)


def init(
    shape: tuple[int, int], depth: int = 3, *, lateral: bool = True, dtype: Any = np.float32
) -> Cognitron:
    """`depth` sheets of zero weights, above an input of this (height, width)."""
    checks.check_count(depth, "depth")
    sheet = Sheet(np.zeros((*shape, _CONNECTED**2), dtype), np.zeros(shape, dtype))
    return Cognitron((sheet,) * depth, lateral)


def _areas(u: Array, side: int) -> Array:
    """The values around each cell of one sheet, along a last axis; 0 beyond the border."""
    rows, columns = (np.arange(size)[:, None] + np.arange(side) for size in u.shape)
    around = namespace(u).pad(u, side // 2)[rows[:, None, :, None], columns[None, :, None, :]]
    return around.reshape(*u.shape, -1)


def _shared_out(u: Array, side: int) -> Array:
    """The same values, each times an equal share among the cells that exist."""
    return _areas(u, side) / _areas(np.ones(u.shape, u.dtype), side).sum(axis=-1, keepdims=True)


def _ratio(excitation: Array, inhibition: Array) -> Array:
    output = (excitation - inhibition) / (1 + inhibition)
    return jnp.where(output > _SILENT, output, 0)


def _respond(sheet: Sheet, u: Array, lateral: bool) -> Array:
    excitation = (sheet.excitatory * _areas(u, _CONNECTED)).sum(axis=-1)
    output = _ratio(excitation, sheet.inhibitory * _shared_out(u, _CONNECTED).sum(axis=-1))
    return _ratio(output, _shared_out(output, _LATERAL).sum(axis=-1)) if lateral else output


def _signals(net: Cognitron, pattern: Array) -> list[Array]:
    found = [jnp.asarray(pattern, net.sheets[0].inhibitory.dtype)]
    for sheet in net.sheets:
        found.append(_respond(sheet, found[-1], net.lateral))
    return found


@BoundedJit
def _all_signals(net: Cognitron, patterns: Array) -> list[Array]:
    found = jax.vmap(functools.partial(_signals, net))(patterns.reshape(-1, *patterns.shape[-2:]))
    return [u.reshape(patterns.shape) for u in found[1:]]


def signals(net: Cognitron, patterns: Any) -> list[Array]:
    """Each sheet's output, for patterns `(..., height, width)` with no negative value."""
    return _all_signals(net, as_array(patterns))


def apply(net: Cognitron, patterns: Any) -> Array:
    """The last sheet's output."""
    return signals(net, patterns)[-1]


def step(
    net: Cognitron, pattern: Any, *, rate: Any = 16.0, idle_rate: Any = 2.0
) -> tuple[Cognitron, Array]:
    """Shows one pattern. Only the most active cell of a vicinity learns, or all if none is active.

    A winner's a grows by rate c u, and its b by rate (c . u^2) / (2 c . u), where c is an equal
    share. An idle cell's a and b grow by idle_rate c u and idle_rate c . u, which cancel.
    Gives the new network, and the last sheet's output before it learnt.
    """
    found, sheets = _signals(net, as_array(pattern)), []
    for sheet, u, output in zip(net.sheets, found, found[1:], strict=False):
        strongest = _areas(output, 5)[..., _VICINITY].max(axis=-1)
        shares = _shared_out(u, _CONNECTED)
        mean, square = shares.sum(axis=-1), (shares * _areas(u, _CONNECTED)).sum(axis=-1)
        winning = jnp.where((output > 0) & (output >= strongest * (1 - _SILENT)), rate, 0).astype(
            u.dtype
        )
        idling = jnp.where(strongest == 0, idle_rate, 0).astype(u.dtype)
        inhibitory = winning * square / jnp.maximum(2 * mean, 1e-30) + idling * mean
        excitatory = (winning + idling)[..., None] * shares
        sheets.append(Sheet(sheet.excitatory + excitatory, sheet.inhibitory + inhibitory))
    return Cognitron(tuple(sheets), net.lateral), found[-1]


@BoundedJit
def _fit(net: Cognitron, patterns: Array, epochs: Any, rates: dict[str, Any]) -> Cognitron:
    def show(number: Array, net: Cognitron) -> Cognitron:
        return step(net, patterns[number % len(patterns)], **rates)[0]

    return jax.lax.fori_loop(0, epochs * len(patterns), show, net)


def fit(net: Cognitron, patterns: Any, *, epochs: Any = 20, **rates: Any) -> Cognitron:
    """Shows the patterns `(n, height, width)` in rotation, with the rates that `step` takes."""
    return _fit(net, as_array(patterns), epochs, rates)
