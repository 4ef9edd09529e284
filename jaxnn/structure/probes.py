"""Points between the rows, with the values that a sound fit may take there.

A few Gaussians can meet every row and still swing widely between them. A regularised network with
many centres does not, so it serves as a reference: a fit is held near it at the probes.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxnn.core import distances, least_squares, samples
from jaxnn.networks import rbf
from jaxnn.structure import hybrid
from jaxnn.tabular import scales, targets

_MOST_CENTERS, _MOST_ROWS, _PROBES = 256, 4096, 2048
_NEIGHBOURS, _FILLED_COLUMNS = 8, 3
_SECOND_WIDTH = 0.7


class Reference:
    """A regularised fit to `y`. `noise` is the deviation of each output about it."""

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        judge: Callable[..., Any] = least_squares.maximise_evidence,
    ) -> None:
        self._fit = functools.partial(hybrid.fit_outputs, linear=True, judge=judge)
        self._target = targets.fit_numbers(y)
        self._data = x, self._target.encode(y)
        self._net = self._fit(samples.take(np.unique(x, axis=0), _MOST_CENTERS), self._data)
        self.residuals = y - self(x)
        self.noise = np.sqrt(np.mean(self.residuals**2, axis=0))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._target.decode(rbf.apply(self._net, x))

    def doubt(self, x: np.ndarray) -> np.ndarray:
        """How far a fit with narrower units differs at these points."""
        width = _SECOND_WIDTH * self._net.widths[0]
        second = self._fit(self._net.centers, self._data, width=width)
        return np.abs(rbf.apply(second, x) - rbf.apply(self._net, x)) * self._target.spread


class Probes(NamedTuple):
    """Points, the reference's values there, and how far from those a fit may be."""

    x: np.ndarray
    y: np.ndarray
    bounds: np.ndarray

    def misses(self, net: rbf.RBF) -> np.ndarray:
        """The miss at each probe, as a multiple of its bound."""
        return np.abs(rbf.apply(net, self.x) - self.y).max(axis=1) / self.bounds


def _points(rng: np.random.Generator, x: np.ndarray, fills_box: bool) -> np.ndarray:
    """Each column from a row, moved towards one of its neighbours or away from it."""
    rows = x[rng.integers(len(x), size=_PROBES)]
    neighbours = distances.neighbours(rows, x, _NEIGHBOURS)
    others = x[neighbours[np.arange(_PROBES), rng.integers(neighbours.shape[1], size=_PROBES)]]
    low, high = x.min(axis=0), x.max(axis=0)
    is_graded = scales.are_graded(x)
    steps = rng.uniform(-1.5, 1, rows.shape) * (others - rows)
    points = np.clip(rows + steps, low, high)
    if fills_box and is_graded.sum() <= _FILLED_COLUMNS:  # its corners swing the most
        points[::2] = low + (high - low) * rng.beta(0.5, 0.5, points[::2].shape)
    return np.where(is_graded, points, others)


def make(rng: np.random.Generator, x: np.ndarray, y: np.ndarray, epsilon: float) -> Probes:
    """Probes at which a fit may miss a reference by twice `epsilon`, and by what is in doubt."""
    x, y = samples.take(x, _MOST_ROWS), samples.take(y, _MOST_ROWS)
    reference = Reference(x, y)
    # Of a clean function with rows to spare, cross-validation finds a reference to trust further.
    is_trusted = len(x) > 1.25 * _MOST_CENTERS and bool(
        (reference.noise < y.std(axis=0) / 100).all()
    )
    if is_trusted:
        reference = Reference(x, y, least_squares.cross_validate)
    points = _points(rng, x, fills_box=is_trusted)
    nearby = np.abs(reference.residuals)[distances.neighbours(points, x, 1)[:, 0]]
    slack = 3 * reference.noise + nearby + reference.doubt(points) / (4 if is_trusted else 1)
    return Probes(points, reference(points), 2 * epsilon + slack.max(axis=1))
