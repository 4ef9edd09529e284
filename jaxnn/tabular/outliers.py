"""Keeps a few wild targets, or wild cells, from deciding a least-squares fit."""

from collections.abc import Callable

import numpy as np

from jaxnn.core import samples
from jaxnn.tabular import copies

_MOST_SHARE = 0.01
_TAIL = 20  # values, which show how heavy the tail is
_LEAST_RATIO = 3.0
_LEAST_SURPRISE = 7.0  # in mean steps of the tail: a true power law has one such in 400 tables
_CHANCE = 1e-3


def _beyond_the_tail(values: np.ndarray) -> np.ndarray:
    """The few rows whose values lie further from the median than the others' tail would reach."""
    distances = np.abs(values - np.median(values))
    most = 1 + int(_MOST_SHARE * len(values))
    order = np.argsort(-distances)[: np.count_nonzero(distances)]
    logs = np.log(distances[order])
    steps = -np.diff(logs[: most + 1])
    for count in 1 + np.flatnonzero(steps > np.log(_LEAST_RATIO))[::-1]:
        tail = logs[count : count + 1 + min(_TAIL, len(logs) // 3)]
        # Hill's estimator: the mean step from the greatest value of such a tail to the next.
        if len(tail) > 4 and steps[count - 1] > _LEAST_SURPRISE * np.mean(tail[:-1] - tail[-1]):
            return order[:count]
    return np.zeros(0, int)


def _are_explained(x: np.ndarray, rows: np.ndarray) -> bool:
    """Whether some input sets these rows apart, as a rare flag or a huge size does."""
    own, others = x[rows], x[samples.take(np.delete(np.arange(len(x)), rows), 50_000)]
    low, high = others.min(axis=0), others.max(axis=0)
    margin = (high - low) / 4
    if ((own < low - margin) | (own > high + margin)).all(axis=0).any():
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
    in_doubt = [rows for values in y.reshape(len(y), -1).T if len(rows := _beyond_the_tail(values))]
    if not in_doubt:
        return np.zeros(0, int)
    x = inputs()
    wild = [rows for rows in in_doubt if not _are_explained(x, rows)]
    return np.unique(np.concatenate([np.zeros(0, int), *wild]))
