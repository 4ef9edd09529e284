"""Conformal prediction intervals, from the misses on rows that a network did not learn from.

A small model says how large a miss to expect at each row. The held-out misses, each over that
size, then say how far an interval must reach (Papadopoulos, Gammerman and Vovk, 2008).
"""

import dataclasses
import math

import numpy as np

from jaxnn._runtime import blocks
from jaxnn.core import checks

MOST_ROWS = 4096
_MOST_INPUTS, _MOST_PREDICTIONS = 64, 16  # on which the size of a miss may depend
_INPUT_KNOTS = (0, 0.1, 0.5, 0.9, 1)
_PREDICTION_KNOTS = (0, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1)
_PREDICTION_EMPHASIS = 3  # noise follows the target's level more often than it follows any input
_RIDGES = (1e9, 1000, 300, 100, 30, 10)
_ROUNDS = 8
_LARGEST_RATIO = 4  # so that one wild miss does not widen its neighbours' intervals
_LEAST_SIZE = 1e-6


@dataclasses.dataclass(frozen=True)
class Ramps:
    """Piecewise-linear features of the predictions and the inputs, level beyond their range."""

    columns: np.ndarray
    starts: np.ndarray
    widths: np.ndarray
    heights: np.ndarray

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return ((table[:, self.columns] - self.starts) / self.widths).clip(0, 1) * self.heights


def _described(x: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return np.hstack([predictions[:, :_MOST_PREDICTIONS], x[:, :_MOST_INPUTS]], dtype=float)


def _fit_ramps(table: np.ndarray, n_predictions: int) -> Ramps:
    parts = []
    for column, values in enumerate(table.T):
        is_input = column >= n_predictions
        knots = np.unique(np.quantile(values, _INPUT_KNOTS if is_input else _PREDICTION_KNOTS))
        heights = np.full(len(knots) - 1, 1 if is_input else _PREDICTION_EMPHASIS)
        parts.append((np.full(len(knots) - 1, column), knots[:-1], np.diff(knots), heights))
    return Ramps(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_log_sizes(features: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """A gamma regression for each column of `sizes`, with the ridge that predicts them best.

    Gives the slopes, the intercepts, and each row's estimate as if it had been left out. Fisher's
    scoring weighs all rows alike in this model, so one decomposition serves every round and ridge.
    """
    means = features.mean(axis=0)
    strengths, axes = np.linalg.eigh((features - means).T @ (features - means))
    rotated = (features - means) @ axes
    fits = []
    for ridge in _RIDGES:
        shrinking = 1 / (strengths + ridge)
        leverages = (rotated**2 @ shrinking + 1 / len(sizes))[:, None]
        estimates = np.log(sizes.mean(axis=0, keepdims=True))
        for _ in range(_ROUNDS):
            working = estimates + np.minimum(sizes * np.exp(-estimates), _LARGEST_RATIO) - 1
            slopes, level = shrinking[:, None] * (rotated.T @ working), working.mean(axis=0)
            estimates = level + rotated @ slopes
        left_out = estimates - (working - estimates) * leverages / (1 - leverages)
        deviance = np.mean(sizes * np.exp(-left_out) + left_out, axis=0)
        fits.append((deviance, axes @ slopes, level - means @ axes @ slopes, left_out))
    deviances, *options = map(np.array, zip(*fits, strict=True))
    return tuple(np.choose(deviances.argmin(axis=0), option) for option in options)


@dataclasses.dataclass(frozen=True)
class Intervals:
    """What `fit` finds. All is in encoded units, with a column for each output.

    Attributes:
        ramps, slopes, intercepts: give the logarithm of the size of the miss to expect.
        misses: the held-out targets less their predictions, over that size, in rising order.
        ranks: the place of each among them, from 1, where a row counts as its weight says.
    """

    ramps: Ramps
    slopes: np.ndarray
    intercepts: np.ndarray
    misses: np.ndarray
    ranks: np.ndarray

    def bounds(self, x: np.ndarray, predictions: np.ndarray, coverage: float) -> np.ndarray:
        """The lower and the upper ends, stacked. A target is as likely to pass either."""
        checks.check_number(coverage, "coverage", positive=True, below=1)
        tail, count = (1 - coverage) / 2, len(self.misses)
        if (needed := math.ceil(round(1 / tail, 6)) - 1) > count:
            raise ValueError(
                f"A coverage of {coverage:g} needs {needed:,} held-out rows, but the intervals "
                f"were calibrated on {count:,}. Ask for less, or fit on more rows."
            )
        wanted = (count + 1) * np.array([tail, 1 - tail])
        pairs = zip(self.ranks.T, self.misses.T, strict=True)
        reach = np.column_stack([np.interp(wanted, ranks, misses) for ranks, misses in pairs])

        def sizes(table: np.ndarray) -> np.ndarray:
            return np.exp(self.ramps(table) @ self.slopes + self.intercepts)

        expected = blocks.over_rows(sizes, _described(x, predictions), MOST_ROWS)
        return predictions + reach[:, None] * expected


def fit(
    predictions: np.ndarray, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
) -> Intervals:
    """Calibrates intervals on rows whose `predictions` come from networks that held them out.

    The size of a miss may depend on the columns of `x`, which can be just the table's first few.

    >>> y = np.random.default_rng(0).normal(size=(2000, 1))
    >>> fit(0 * y, 0 * y, y).bounds(np.zeros((1, 1)), np.zeros((1, 1)), 0.95).ravel().round()
    array([-2.,  2.])
    """
    table, misses = _described(x, predictions), y - predictions
    ramps = _fit_ramps(table, min(y.shape[1], _MOST_PREDICTIONS))
    slopes, intercepts, left_out = _fit_log_sizes(ramps(table), np.abs(misses) + _LEAST_SIZE)
    misses = misses * np.exp(-left_out)
    order = np.argsort(misses, axis=0)
    shares = (np.ones(len(y)) if weights is None else weights / weights.mean())[order]
    ranks = shares.cumsum(axis=0) + (1 - shares) / 2
    misses = np.take_along_axis(misses, order, axis=0)
    return Intervals(ramps, slopes, intercepts, misses.astype(np.float32), ranks.astype(np.float32))
