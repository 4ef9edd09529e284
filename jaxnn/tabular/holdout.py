"""Holds rows out for validation without leaking copies or losing rare classes."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import Key, PyTree
from jaxnn.core import losses, samples
from jaxnn.core.splits import Split
from jaxnn.tabular import cells, copies

_FEWEST_DISTINCT_ROWS = 24  # with fewer, every row is needed, as XOR's four are
_RARE_CLASS = 2


def group_numbers(groups: Any, rows: int) -> np.ndarray:
    """A number for each row's label in `groups`, which are checked."""
    labels = cells.as_values(groups)
    if labels.shape != (rows,):
        raise ValueError(f"groups must have one label for each row, but has shape {labels.shape}.")
    if (gaps := cells.are_gaps(labels)).any():
        raise ValueError(f"groups has a gap in row {gaps.argmax()}. Give each row a group.")
    if labels.dtype == object:
        return cells.Cells("groups", labels).texts()[1]
    return np.unique(labels, return_inverse=True)[1]


def _deal(key: Key, units: np.ndarray, labels: np.ndarray, parts: int) -> np.ndarray:
    """Deals whole units out to the parts, class by class, and gives each row's part."""
    first_rows = copies.first_rows(units)
    order = draws.generator(key).permutation(np.argsort(first_rows))
    order = order[np.argsort(labels[first_rows][order], kind="stable")]
    dealt = np.empty(len(order), np.int32)
    dealt[order] = np.arange(len(order)) % min(parts, len(order))
    return dealt[units]


def split(
    key: Key,
    inputs: PyTree,
    count: int,
    fraction: float,
    *,
    targets: PyTree = None,
    labels: np.ndarray | None = None,
    groups: Any = None,
    weights: np.ndarray | None = None,
) -> list[Split]:
    """Makes `count` splits that each hold out about `fraction` of the rows, different ones in turn.

    The rows of a group stay together, and without `groups` so do copies of a row. Class numbers in
    `labels` are spread evenly; a class too rare to share stays in training. Rows of no weight are
    left out. Where nothing can be spared, the training rows are the validation rows.
    """
    rows = _every_row(inputs)
    if groups is None:
        units = copies.observations(inputs, targets)
    else:
        units = group_numbers(groups, len(rows))
    rows = rows if weights is None else rows[weights != 0]
    units = np.unique(units[rows], return_inverse=True)[1]
    labels = np.zeros(len(rows), int) if labels is None else labels[rows]
    enough = units.max() + 1 >= (_FEWEST_DISTINCT_ROWS if groups is None else 2)
    if not enough or not fraction:
        return [Split(rows, rows)] * count

    # A large fraction is several parts out of twenty.
    parts, share = (
        (round(1 / fraction), 1) if fraction <= 0.25 else (20, min(round(20 * fraction), 19))
    )
    part = _deal(key, units, labels, parts)
    parts = part.max() + 1
    sizes, made = np.bincount(labels), []
    for number in range(min(count, parts)):
        held = (part - number * share) % parts < min(share, parts - 1)
        needed = (sizes <= _RARE_CLASS) | (np.bincount(labels[~held], minlength=len(sizes)) == 0)
        held &= ~np.isin(units, units[needed[labels]])
        made.append(Split(rows[~held], rows[held]) if held.any() else Split(rows, rows))
    return [made[number % len(made)] for number in range(count)]


def _every_row(data: PyTree) -> np.ndarray:
    return np.arange(len(jax.tree.leaves(data)[0]), dtype=np.int32)


def _strata(y: PyTree) -> np.ndarray | None:
    """Class numbers, if `y` is whole numbers that mostly occur several times."""
    if not (isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "iub"):
        return None
    values, numbers = np.unique(y, return_inverse=True)
    are_class_numbers = values[0] == 0 and values[-1] == len(values) - 1
    return numbers if len(values) < len(y) / (2 if are_class_numbers else 10) else None


def split_data(
    key: Key,
    objective: Any,
    data: PyTree,
    valid: PyTree,
    groups: Any,
    count: int,
    fraction: float,
    rows: np.ndarray | None = None,
) -> list[Split]:
    """`count` splits of `data` or of some of its `rows`; or all of it against all of `valid`."""
    if valid is not None:
        return [Split(_every_row(data), _every_row(valid))] * count
    if not isinstance(objective, losses.Supervised):
        return split(key, data, count, fraction, groups=groups)
    x, y, weights = data[0], data[1], objective.sample_weights(data)
    if rows is not None:  # rows of no weight are in no split
        chosen = np.bincount(rows, minlength=len(_every_row(data)))
        weights = chosen if weights is None else chosen * weights
    return split(
        key, x, count, fraction, targets=y, labels=_strata(y), groups=groups, weights=weights
    )


def thinned(folds: Sequence[Split], most_rows: int) -> list[Split]:
    """The folds with at most `most_rows` validation rows each."""
    return [Split(train, samples.take(valid, most_rows)) for train, valid in folds]
