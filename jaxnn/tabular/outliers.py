"""Tells slips and codes such as -9999 from true extremes, in targets and in cells."""

import functools
import re
from collections.abc import Callable

import numpy as np

from jaxnn.core import samples
from jaxnn.tabular import copies, scales

_MOST_SHARE = 0.01
_TAIL = 20  # values, which show how heavy the tail is
_LEAST_RATIO = 3.0
_LEAST_SURPRISE = 7.0  # in mean steps of the tail: a true power law has one such in 400 tables
_CODE_RATIO, _MOST_CODED_SHARE = 30.0, 0.3  # for one value that stands for a gap
_NINES = re.compile(r"-?9{3,}(\.9+|\.0)")
_CHANCE = 1e-3
_FENCE = 5  # times the usual range, beyond each of its ends
_RARE_TARGET, _MOST_SLIPS = 0.05, 0.02  # shares of the rows
_NO_BOUND = 1e300


def _beyond_the_tail(values: np.ndarray) -> np.ndarray:
    """The few rows whose values lie further from the median than the others' tail would reach."""
    distances = np.abs(values - np.median(values))
    most = 1 + int(_MOST_SHARE * len(values))
    distinct, counts = (
        part[::-1] for part in np.unique(distances[distances > 0], return_counts=True)
    )
    logs, rows_beyond = np.log(distinct), np.cumsum(counts)[:-1]
    steps = -np.diff(logs)
    are_few = (rows_beyond <= most) & (_TAIL * rows_beyond <= 2 * counts.sum())
    is_code = (steps > np.log(_CODE_RATIO)) & (rows_beyond < _MOST_CODED_SHARE * len(values))
    are_few[:1] |= is_code[:1]
    for last in np.flatnonzero(are_few & (steps > np.log(_LEAST_RATIO)))[::-1]:
        tail = logs[last + 1 :][: 1 + min(_TAIL, len(logs) // 2)]
        # Hill's estimator: the mean step from the greatest value of such a tail to the next.
        usual_step = np.mean(tail[:-1] - tail[-1]) if len(tail) > 1 else 1
        if steps[last] > _LEAST_SURPRISE * usual_step:
            return np.flatnonzero(distances >= distinct[last])
    return np.zeros(0, int)


def _are_nines(values: np.ndarray) -> bool:
    """Whether all are codes such as -9999, which nothing else can make true."""
    return all(_NINES.fullmatch(f"{value:.1f}") for value in np.unique(values)[:3].tolist())


def _are_explained(x: np.ndarray, rows: np.ndarray) -> bool:
    """Whether some input sets these rows apart, as a rare flag or a huge size does."""
    own, others = x[rows], x[samples.take(np.delete(np.arange(len(x)), rows), 50_000)]
    low, high = others.min(axis=0), others.max(axis=0)
    margin = (high - low) / 4
    is_apart = ((own < low - margin) | (own > high + margin)).all(axis=0)
    if (is_apart & ((margin > 0) | (len(rows) > 1))).any():  # a flag of one row proves nothing
        return True
    own = x[rows[copies.first_rows(copies.observations(x)[rows])]]  # copies are no coincidence
    shares = ((own.min(axis=0) <= others) & (others <= own.max(axis=0))).mean(axis=0)
    return bool(x.shape[1] * len(own) * (shares.min() + 1 / len(x)) ** (len(own) - 1) < _CHANCE)


def wild_targets(y: np.ndarray, inputs: Callable[[], np.ndarray]) -> np.ndarray:
    """The rows whose targets are slips or codes: rare, beyond any tail, and without a cause.

    Args:
        y: one or several numbers for each row.
        inputs: gives the encoded table. It is called only if some target is in doubt.
    """
    inputs, wild = functools.cache(inputs), []
    for values in y.reshape(len(y), -1).T:
        rows = _beyond_the_tail(values)
        if len(rows) and (_are_nines(values[rows]) or not _are_explained(inputs(), rows)):
            wild.append(rows)
    return np.unique(np.concatenate([np.zeros(0, int), *wild]))


def _are_rare(y: np.ndarray, rows: np.ndarray) -> bool:
    """Whether most of these rows have a rare class, or a number from either end of its range."""
    for values in y.reshape(len(y), -1).T:
        _, numbers, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) > copies.FEW_LEVELS:
            counts = 2 * np.minimum(np.cumsum(counts), np.cumsum(counts[::-1])[::-1])
        if np.mean(counts[numbers[rows]] < _RARE_TARGET * len(y)) > 0.5:
            return True
    return False


def _are_slips(values: np.ndarray, rows: np.ndarray, y: np.ndarray | None) -> bool:
    """Whether these far cells are few, and their targets ordinary. One value may recur freely."""
    if y is None:
        return len(rows) <= _MOST_SLIPS * len(values)
    return len(np.unique(values[rows])) <= 1 + _MOST_SLIPS * len(values) and not _are_rare(y, rows)


def may_be_wild(columns: list[np.ndarray], ranges: np.ndarray) -> np.ndarray:
    """A quick look: which columns have `ranges` so wide that `fences` is worth a call."""
    sample = np.sort([samples.take(values, 256) for values in columns], axis=1)  # gaps come last
    filled, each = np.count_nonzero(~np.isnan(sample), axis=1), np.arange(len(columns))
    widths = sample[each, filled * 9 // 10].astype(float) - sample[each, filled // 10]
    return (widths > 0) & (ranges > _FENCE * widths)


def fences(values: np.ndarray, y: np.ndarray | None) -> tuple[float, float] | None:
    """The bounds beyond which a column's cells are slips or codes; None if it has no such cell.

    Far cells are true ones if they are many and varied, or if their rows have rare targets too.
    A bound lies halfway to the nearest wild cell, so that it cuts off no trend.
    """
    least, greatest = scales.usual_range(samples.take(values[~np.isnan(values)], 50_000))
    reach = _FENCE * (greatest - least)
    below, above = values < least - reach, values > greatest + reach
    rows = np.flatnonzero(below | above)
    if not reach or not len(rows):
        return None
    if not _are_nines(values[rows]) and not _are_slips(values, rows, y):
        return None
    low = (least + float(values[below].max())) / 2 if below.any() else -_NO_BOUND
    high = (greatest + float(values[above].min())) / 2 if above.any() else _NO_BOUND
    return low, high
