"""A distance that follows the target, for the methods that answer from the nearest rows.

By plain distance, a column of noise counts as much as the one that matters. A ridge regression
shows which columns and which directions the target depends on (as the gradient weights of Kpotufe
and Boularias, 2012, do). Nearest neighbours, with each row left out, judge whether to stress them.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from jaxnn._runtime import blocks
from jaxnn._runtime.arrays import next_power_of_two
from jaxnn.core import distances, least_squares, samples
from jaxnn.tabular import copies, scales

_JUDGES, _QUICK_ROWS, _REFERENCE_ROWS = 256, 1024, 2048
_FEWEST_ROWS, _MOST_INPUTS, _MOST_DIRECTIONS = 30, 512, 8
_NEIGHBOURS = np.array([1, 2, 3, 5, 8, 12, 20, 32])
# The shares of plain distance, of columns by their effect, and of the linear model's direction.
_BLENDS = ((1, 0, 0), (0.02, 1, 0), (1, 0, 2), (0.02, 1, 2), (0.02, 1, 30))
_CLEAR_GAIN = 0.95
_CLEAN_ERROR, NOISE_GAIN = 0.1, 0.02


@dataclasses.dataclass(frozen=True)
class Metric:
    """Maps x to the coordinates (x * scales, x @ directions), in which distances are plain."""

    scales: np.ndarray
    directions: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([x * self.scales[None], x @ self.directions]).astype(x.dtype)


class Choice(NamedTuple):
    """A metric, or None for plain distance, and over how many neighbours it is best to average."""

    metric: Metric | None
    neighbours: int


def _ridge(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes (inputs, outputs), and how each row's fitted values move once it is left out."""
    spread = x.std(axis=0)
    factors = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    known = least_squares.moments(lambda rows: rows * factors, x, y, weights)
    ridge = least_squares.line_ridge(known)
    centred = x * factors - known.x_mean
    inverse = np.linalg.inv(known.xx + ridge * np.eye(len(factors)))
    slopes = inverse @ known.xy
    leverages = (weights * ((centred @ inverse) * centred).sum(axis=1)).clip(max=0.99)[:, None]
    residuals = y - known.y_mean - centred @ slopes
    return slopes * factors[:, None], -residuals * leverages / (1 - leverages)


def _effects(x: np.ndarray, y: np.ndarray, weights: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """For each input, the mean squared slope of its column in a sum of parabolas."""
    centred = x - x.mean(axis=0)
    is_graded = scales.are_graded(x)
    slopes, _ = _ridge(np.hstack([x, centred[:, is_graded] ** 2]), y, weights)
    squares, variances = (slopes**2).sum(axis=1), x.var(axis=0)
    effects = squares[: len(sources)]
    effects[is_graded] += 4 * squares[len(sources) :] * variances[is_graded]
    totals = np.bincount(sources, variances)
    return (np.bincount(sources, effects * variances) / np.where(totals > 0, totals, 1))[sources]


def _nearest(table: np.ndarray, count: int) -> np.ndarray:
    """For each row of a float32 table of distances, the columns of its `count` least, in order."""
    # Positive floats sort as their bits do. With the column's number in the last bits, a plain
    # partition does the work of `argpartition` in a third of the time.
    mask = next_power_of_two(table.shape[1]) - 1
    keys = table.view(np.int32) & ~mask
    keys |= np.arange(table.shape[1], dtype=np.int32)
    keys.partition(count - 1, axis=1)
    return np.sort(keys[:, :count], axis=1) & mask


def _means(table: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean target of each row's nearest, for each of `_NEIGHBOURS`: (rows, counts, outputs)."""
    counts = np.minimum(_NEIGHBOURS, table.shape[1] // 3)
    nearest = _nearest(table, counts[-1])
    shares = weights[nearest][:, None] * (np.arange(counts[-1]) < counts[:, None])
    return (shares / shares.sum(axis=2, keepdims=True)) @ y[nearest]


def _shuffled_sample(count: int, most: int) -> np.ndarray:
    """Shuffled, so that the order of the rows does not settle ties between neighbours."""
    return np.random.default_rng(0).permutation(samples.rows(count, most))


def _among_others(judges: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The squared distances from `judges`, which stand for the first of `rows`, to the others."""
    table = distances.squared(judges.astype(np.float32), rows.astype(np.float32))
    np.fill_diagonal(table, 1e30)
    return table


def choose(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None, sources: np.ndarray) -> Choice:
    """The metric under which neighbours foretell the target best; plain unless it clearly gains.

    Args:
        x: encoded rows.
        y: a table of targets on one scale, or of one-hot classes.
        weights: of the rows.
        sources: for each input, a number that it shares with the rest of its one-hot code.
    """
    merged = copies.merged(x, y, weights)
    rows = _shuffled_sample(len(merged[0]), _REFERENCE_ROWS)
    x, y, weights = (part[rows].astype(float) for part in merged)
    variances = x.var(axis=0)
    if len(x) < _FEWEST_ROWS or not variances.any():
        return Choice(None, 1)

    def errors(table: np.ndarray) -> np.ndarray:
        squares = ((_means(table, y, weights) - y[:_JUDGES, None]) ** 2).sum(axis=2)
        return np.average(squares, axis=0, weights=weights[:_JUDGES])

    plain = _among_others(x[:_JUDGES], x)
    if x.shape[1] > _MOST_INPUTS:
        return Choice(None, int(_NEIGHBOURS[errors(plain).argmin()]))

    # Each part is scaled to spread the rows as far as plain distance does.
    effects = _effects(x, y, weights, sources)
    effects *= variances.sum() / (effects @ variances or 1)
    slopes, shifts = _ridge(x, y, weights)
    axes = np.linalg.svd((x - x.mean(axis=0))[:_JUDGES] @ slopes, full_matrices=False)[2]
    axes = axes[:_MOST_DIRECTIONS].T
    axes *= (variances.sum() / ((x @ slopes @ axes).var(axis=0).sum() or 1)) ** 0.5
    scaled, projected = x * effects**0.5, x @ (slopes @ axes)
    by_effect = _among_others(scaled[:_JUDGES], scaled)
    by_direction = _among_others((projected + shifts @ axes)[:_JUDGES], projected)

    parts, blends = np.stack([plain, by_effect, by_direction]), np.array(_BLENDS, np.float32)
    found = np.array([errors(np.tensordot(blend, parts, 1)) for blend in blends])
    found[1:] /= _CLEAR_GAIN
    best, neighbours = np.unravel_index(found.argmin(), found.shape)
    a, b, c = np.array(_BLENDS[best]) / sum(_BLENDS[best])
    directions = c**0.5 * slopes @ axes if c else np.zeros((len(slopes), 0))
    metric = Metric((a + b * effects) ** 0.5, directions) if best else None
    return Choice(metric, int(_NEIGHBOURS[neighbours]))


def may_be_mixed(x: np.ndarray, labels: np.ndarray) -> bool:
    """A quick look, which spares a large table of clean classes the cost of `outvoted`."""
    if len(x) <= _QUICK_ROWS:
        return len(x) >= _FEWEST_ROWS
    rows = _shuffled_sample(len(x), _REFERENCE_ROWS)
    x, labels = x[rows], labels[rows]
    rows = np.sort(copies.first_rows(copies.observations(x, labels)))
    nearest = rows[_among_others(x[rows[:_JUDGES]], x[rows]).argmin(axis=1)]
    return (
        len(rows) < _QUICK_ROWS or np.mean(labels[nearest] != labels[rows[:_JUDGES]]) > _CLEAN_ERROR
    )


def outvoted(
    x: np.ndarray, labels: np.ndarray, neighbours: int, least_gain: float = NOISE_GAIN
) -> np.ndarray:
    """Which rows lie among another class, as in Wilson's editing (1972).

    None do, unless the nearest neighbour often errs, and a vote of so many errs `least_gain` less.
    Each class keeps a row.
    """
    numbers = copies.observations(x, labels)
    voters = np.sort(copies.first_rows(numbers))
    voters = voters[_shuffled_sample(len(voters), _REFERENCE_ROWS)]
    count, n_classes = min(max(neighbours, 3), len(voters) - 1), labels.max() + 1
    x = x.astype(np.float32, copy=False)
    reference = x[voters]

    def votes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        table = distances.squared(x[rows], reference)
        table[numbers[rows, None] == numbers[voters]] = np.inf
        voted, tally = labels[voters[_nearest(table, count)]], np.zeros((len(rows), n_classes))
        # Nearer rows count a trifle more, which settles ties.
        np.add.at(tally, (np.arange(len(rows))[:, None], voted), 1 - np.arange(count) / count**3)
        own = tally[np.arange(len(rows)), labels[rows]]
        return own - tally.max(axis=1), voted[:, 0] != labels[rows]

    size = blocks.rows_for(len(voters))
    leads, nearest_errs = blocks.over_rows(votes, samples.rows(len(x), _QUICK_ROWS), size)
    if nearest_errs.mean() <= max(np.mean(leads < 0) + least_gain, _CLEAN_ERROR / 2):
        return np.zeros(len(x), bool)
    if len(leads) < len(x):
        leads, _ = blocks.over_rows(votes, np.arange(len(x)), size)
    noise = leads < 0
    for label in np.setdiff1d(labels, labels[~noise]):
        noise[np.where(labels == label, leads, -np.inf).argmax()] = False
    return noise
