"""Sequential deletion for normalised units: each row's answer is a blend of the etalons near it.

Such an answer never leaves the range of the nearby targets, so it cannot swing between the rows.
"""

from collections.abc import Callable

import numpy as np

from jaxnn._runtime import blocks
from jaxnn.networks import rbf

_SHARPNESSES = (4.0, 16.0, 64.0)  # a unit has fallen to exp(-sharpness) at its nearest enemy
_FELT_SHARE, _MOST_SHARE = 1e-13, 0.99

# Whether these answers are near enough to the targets of these rows.
Meets = Callable[[np.ndarray, np.ndarray], bool]


def _blends(
    x: np.ndarray, centers: np.ndarray, widths: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's answer, and the logarithm of its units' summed outputs."""

    def blend(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        depths = rbf.depths(centers, widths, rows)
        least = depths.min(axis=1, keepdims=True)
        outputs = np.exp(np.maximum(least - depths, -80))
        totals = outputs.sum(axis=1, keepdims=True)
        return outputs @ y / totals, (np.log(totals) - least)[:, 0]

    return blocks.over_rows(blend, x, blocks.rows_for(len(centers)))


def _delete(x: np.ndarray, y: np.ndarray, widths: np.ndarray, meets: Meets) -> np.ndarray | None:
    alive = np.ones(len(x), bool)
    answers, log_totals = _blends(x, x, widths, y)
    if not meets(np.arange(len(x)), answers):
        return None
    exact_log_totals = log_totals.copy()
    for candidate in np.argsort(widths, kind="stable")[:-1]:
        logs = -((x - x[candidate]) ** 2).sum(axis=1) / widths[candidate] ** 2 - log_totals
        rows = np.flatnonzero(logs > np.log(_FELT_SHARE))
        shares = np.minimum(np.exp(logs[rows]), 1 - 1e-9)
        after = answers[rows] + (answers[rows] - y[candidate]) * (shares / (1 - shares))[:, None]
        totals = log_totals[rows] + np.log1p(-shares)
        # Where most of a sum has been taken off, its digits are gone, so it is summed anew.
        is_worn = totals < exact_log_totals[rows] + np.log1p(-_MOST_SHARE)
        alive[candidate] = False
        if is_worn.any():
            after[is_worn], totals[is_worn] = _blends(
                x[rows[is_worn]], x[alive], widths[alive], y[alive]
            )
        if meets(rows, after):
            answers[rows], log_totals[rows] = after, totals
            exact_log_totals[rows[is_worn]] = totals[is_worn]
        else:
            alive[candidate] = True
    return np.flatnonzero(alive)


def fit(
    x: np.ndarray, y: np.ndarray, radii: np.ndarray, meets: Meets
) -> tuple[rbf.RBF, np.ndarray] | None:
    """The softest network that `meets` every row, and its rows; None if all are too soft."""
    for sharpness in _SHARPNESSES:
        widths = radii / sharpness**0.5
        if (kept := _delete(x, y, widths, meets)) is not None:
            return rbf.RBF(x[kept], widths[kept], y[kept].T, form="normalized"), kept
    return None
