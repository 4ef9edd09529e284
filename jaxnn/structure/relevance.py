"""How much a feature tells about the class: similarity within classes times difference between.

These are the criteria of Ignatyev's school. Each lies between 0 and 1. They run on the host.
"""

import numpy as np

_MOST_CUTS = 256
_SWEEPS = 4


def _counts(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The rows of each class (first axis) that have each code. A negative code is a gap."""
    shape = labels.max() + 1, max(codes.max() + 1, 1)
    cells = (labels * shape[1] + codes)[codes >= 0]
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(float)


def _ratio(part: np.ndarray, whole: float) -> np.ndarray:
    return part / whole if whole else 0 * part


def nominal_weight(codes: np.ndarray, labels: np.ndarray) -> float:
    """The weight of a nominal feature. Codes and labels count from 0, and a gap is negative.

    The difference is the share of pairs from different classes that differ in the feature. The
    similarity counts the pairs within a class that agree, against the most that could.

    >>> nominal_weight(np.array([0, 0, 1, 1]), np.array([0, 0, 1, 1]))
    1.0
    """
    counts = _counts(codes, labels)
    sizes, others = counts.sum(axis=1), counts.sum(axis=0) - counts
    difference = 1 - _ratio((counts * others).sum(), (sizes * (sizes.sum() - sizes)).sum())
    values = (counts > 0).sum(axis=1) if counts.any(axis=0).sum() > 2 else 1
    most = ((sizes - values + 1) * (sizes - values)).sum()
    return float(difference * _ratio((counts * (counts - 1)).sum(), most))


def nominal_scores(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How strongly each value speaks for each class, shaped (values, classes).

    It is the weight, times the value's share in the class less its share in the other classes.
    """
    counts = _counts(codes, labels)
    others = counts.sum(axis=0) - counts
    inside, outside = (c / np.maximum(c.sum(axis=1, keepdims=True), 1) for c in (counts, others))
    return nominal_weight(codes, labels) * (inside - outside).T


def interval_weight(values: np.ndarray, labels: np.ndarray) -> float:
    """The weight of a quantitative feature, cut into as many intervals as there are classes.

    It is 1 exactly when the intervals separate the classes, and does not depend on the unit. Two
    classes get the best cut. More get cuts that are each the best beside the others.

    >>> round(9 * interval_weight(np.array([1, 2, 4, 3, 5, 6]), np.array([0, 0, 0, 1, 1, 1])), 6)
    4.0
    """
    counts = _counts(np.unique(values, return_inverse=True)[1], labels)
    below = np.vstack([np.zeros(len(counts)), counts.T.cumsum(axis=0)])
    sizes = below[-1]
    if len(sizes) > 2 and len(below) > _MOST_CUTS:
        by_class = np.searchsorted(below.sum(axis=1), np.cumsum(sizes[_by_position(counts)]))
        below = below[np.union1d(np.linspace(0, len(below) - 1, _MOST_CUTS).astype(int), by_class)]

    def pairs(inside: np.ndarray) -> np.ndarray:
        """An interval's pairs within a class, and its pairs with other classes' rows outside."""
        outside = sizes - inside
        strangers = outside.sum(axis=-1, keepdims=True) - outside
        return np.stack(
            [(inside * (inside - 1)).sum(axis=-1), (inside * strangers).sum(axis=-1)], -1
        )

    ends = np.cumsum(sizes[_by_position(counts)])
    cuts = np.r_[0, np.searchsorted(below.sum(axis=1), ends)]
    total = pairs(np.diff(below[cuts], axis=0)).sum(axis=0)
    for moved in [*range(1, len(cuts) - 1)] * _SWEEPS:
        low, high = cuts[moved - 1], cuts[moved + 1]
        choices = below[low : high + 1]
        both = pairs(choices - below[low]) + pairs(below[high] - choices)
        totals = total - both[cuts[moved] - low] + both
        best = totals.prod(axis=1).argmax()
        cuts[moved], total = low + best, totals[best]
    most = (sizes * (sizes - 1)).sum() * (sizes * (sizes.sum() - sizes)).sum()
    return float(_ratio(total.prod(), most))


def _by_position(counts: np.ndarray) -> np.ndarray:
    """The classes in the order of their mean rank."""
    return np.argsort(counts @ np.arange(counts.shape[1]) / np.maximum(counts.sum(axis=1), 1))


def codes(one_hot: np.ndarray) -> np.ndarray:
    """The place of the 1 in each row, or -1 where there is none."""
    return np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), -1)
