"""Brings columns in any unit to the range in which networks learn."""

import dataclasses
import functools
from collections.abc import Iterable

import numpy as np

from jaxnn.core.arrays import namespace
from jaxnn.core.records import Array

_SAMPLE_ROWS = 50_000
_LONG_TAIL = 6.0  # in units of the scale


@dataclasses.dataclass(frozen=True)
class Scaling:
    """z = (x - center) * factor for each column; in `tamed` columns, z then becomes 2 asinh(z / 2).

    It is hashable and has no leaves, so a network can carry it untrained and in full precision.
    """

    center: tuple[float, ...]
    factor: tuple[float, ...]
    tamed: tuple[bool, ...]

    @functools.cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.array([self.center]), np.array([self.factor]), np.array([self.tamed])

    def __call__(self, x: Array) -> Array:
        """Scales a table: in float64 if it is NumPy's, so that a large offset costs no digits."""
        xp = namespace(x)
        center, factor, tamed = self._arrays
        if xp is not np:
            center, factor = center.astype(x.dtype), factor.astype(x.dtype)
        z = x - center
        z *= factor
        return xp.where(tamed, 2 * xp.arcsinh(z / 2), z) if any(self.tamed) else z

    def of(self, columns: Iterable[int]) -> "Scaling":
        """The scaling of these columns alone."""
        return _gathered([(self.center[i], self.factor[i], self.tamed[i]) for i in columns])

    def undo(self, z: np.ndarray) -> np.ndarray:
        """The values that scale to `z`, on the host."""
        center, factor, tamed = (array[0] for array in self._arrays)
        z = np.where(tamed, 2 * np.sinh(np.where(tamed, z, 0) / 2), z)
        return center + np.divide(z, factor, out=np.zeros(z.shape), where=factor > 0)


def _fit_column(values: np.ndarray, by_range: bool) -> tuple[float, float, bool]:
    rounding = 8 * np.finfo(np.result_type(values.dtype, np.float32)).eps
    values = values[~np.isnan(values)].astype(np.float64)
    if not len(values):
        return 0.0, 0.0, False
    low, high = values.min(), values.max()
    sample = values[:: len(values) // _SAMPLE_ROWS + 1]
    bottom, lower, center, upper, top = np.quantile(sample, [0.02, 0.25, 0.5, 0.75, 0.98])
    # Where half of the rows share a value, the quartiles say nothing of the rest.
    spreads: tuple[float, ...] = (upper - lower, (top - bottom) / 2, (high - low) / 2)
    if by_range:
        is_usual = np.abs(values - center) <= 2 * (top - bottom)
        has_wild_few = len(values) - is_usual.sum() <= 1 + len(values) // 500
        spreads = (np.ptp(values[is_usual]) if has_wild_few and is_usual.any() else 0, high - low)
    scale = next((spread for spread in spreads if spread > rounding * abs(center)), None)
    if scale is None:
        return float(center), 0.0, False
    is_wild = max(high - center, center - low) > _LONG_TAIL * scale
    return float(center), float(1 / scale), bool(is_wild)


def _gathered(fits: list[tuple[float, float, bool]]) -> Scaling:
    return Scaling(*(tuple(zip(*fits, strict=True)) or ((), (), ())))


def fit(columns: list[np.ndarray]) -> Scaling:
    """Centres each column on its median and divides by its interquartile range, ignoring gaps.

    A column that is constant up to rounding becomes 0. One with wild values is tamed, so that they
    do not drown the other rows; the rest stay linear, so that a trend goes on beyond the data.

    >>> fit([np.array([1.0, 2.0, 3.0, 4.0, 5.0]), np.ones(5)])(np.array([[7.0, 9.0]]))
    array([[2., 0.]])
    """
    return _gathered([_fit_column(column, by_range=False) for column in columns])


def by_range(columns: list[np.ndarray]) -> Scaling:
    """Like `fit`, but each column spans 1, a wild few aside. Distances then weigh columns alike.

    >>> by_range([np.array([10.0, 20.0, 50.0])])(np.array([[10.0], [50.0]])).ravel()
    array([-0.25,  0.75])
    """
    return _gathered([_fit_column(column, by_range=True) for column in columns])


def alike(columns: list[np.ndarray]) -> Scaling:
    """Centres the columns and shrinks all by one factor, so that distances keep their ratios."""

    def sampled(column: np.ndarray) -> np.ndarray:
        sample = column[:: len(column) // 1024 + 1].astype(np.float64)
        return sampled(column[~np.isnan(column)]) if np.isnan(sample).any() else sample

    samples = list(map(sampled, columns))
    spread = np.sqrt(np.mean([sample.var() for sample in samples] or 0))
    return _gathered([(float(s.mean()), float(1 / (spread or 1)), False) for s in samples])


def standardize(
    targets: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of each column; 1 for a deviation of 0."""
    targets = targets.astype(np.float64)
    if not targets.size:
        return targets.sum(axis=0), targets.prod(axis=0)
    center = np.average(targets, axis=0, weights=weights)
    spread = np.sqrt(np.average((targets - center) ** 2, axis=0, weights=weights))
    return center, np.where(spread > 8 * np.finfo(float).eps * np.abs(center), spread, 1.0)
