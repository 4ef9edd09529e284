"""A user's rows with their targets, weights and groups: checked, chosen and encoded together."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxnn.core import checks
from jaxnn.tabular import cells, holdout, outliers
from jaxnn.tabular.encoding import TableEncoder
from jaxnn.tabular.targets import Target

Data = tuple[np.ndarray, ...]  # encoded (x, y) or (x, y, weights)


@dataclasses.dataclass(frozen=True)
class Examples:
    """The rows that are to be learnt from.

    Attributes:
        table: a frame or a matrix.
        y, weights, groups: one for each row, or None.
        rows: the number of each row in the table that the user gave.
    """

    table: Any
    y: Any
    weights: np.ndarray | None
    groups: np.ndarray | None
    rows: np.ndarray

    def take(self, rows: np.ndarray) -> "Examples":
        rest = (self.y, self.weights, self.groups, self.rows)
        taken: Any = (None if part is None else part[rows] for part in rest)
        return Examples(cells.take_rows(self.table, rows), *taken)

    @property
    def relative_weights(self) -> np.ndarray | None:
        """The weights with a mean of 1; None if all rows count alike."""
        if self.weights is None or self.weights.min() == self.weights.max():
            return None
        return self.weights / self.weights.mean()

    def encode(
        self, encoder: TableEncoder, target: Target, width: int | None = None, learns: bool = False
    ) -> Data:
        """The arrays to train on. The last two arguments are those of `encoder.transform`."""
        rest = [part for part in (target.encode(self.y), self.relative_weights) if part is not None]
        rest = [part.astype(encoder.dtype) if part.dtype.kind == "f" else part for part in rest]
        return (encoder.transform(self.table, width, learns), *rest)

    def weighted_by_class(self, class_weight: Any) -> "Examples":
        """With weights from a dict of labels, or "balanced" so that classes weigh alike in sum."""
        from sklearn.utils.class_weight import compute_sample_weight

        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        if isinstance(class_weight, dict) and self.y.ndim == 1:
            factors = np.array([class_weight.get(label, 1) for label in self.y.tolist()], float)
        elif isinstance(class_weight, str) and class_weight == "balanced":
            factors = np.ones(len(self.y))
            for labels in self.y.reshape(len(self.y), -1).T:
                numbers = np.unique(labels, return_inverse=True)[1]
                totals = np.bincount(numbers, weights)
                factors *= (totals.mean() / totals)[numbers]
        else:
            factors = compute_sample_weight(class_weight, self.y)
        checks.check_sample_weights(weights * factors, "class_weight")
        return dataclasses.replace(self, weights=weights * factors)

    def without_wild_targets(self, encoder: TableEncoder) -> "Examples":
        """Leaves out the rows of `outliers.wild_targets`, with a warning that names them."""
        wild = outliers.wild_targets(self.y, lambda: encoder.transform(self.table))
        if not len(wild):
            return self
        warnings.warn(
            f"The target y is wild in {len(wild)} of {len(self.y):,} rows, such as "
            f"{self.y[wild[0]]} in row {self.rows[wild[0]]}: far beyond all others, with no input "
            "to explain it. Those rows are left out. Correct them, or if they are true, learn a "
            "transform of the target, such as its logarithm.",
            stacklevel=2,
        )
        return self.take(np.delete(np.arange(len(self.y)), wild))


def _read_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = cells.as_values(sample_weight).astype(float)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have shape {(rows,)}, but has {weights.shape}.")
    checks.check_sample_weights(weights, "sample_weight")
    return weights


def _hiding_rows(values: Any, is_hidden: np.ndarray) -> Any:
    """`values` with a row that counts in place of each that does not, so that none moves."""
    array = cells.as_values(values)
    if array.shape[:1] != is_hidden.shape:
        return values
    is_unfit = is_hidden | cells.are_gaps(array).reshape(len(array), -1).any(axis=1)
    return array[np.where(is_hidden, is_unfit.argmin(), np.arange(len(array)))]


def of_table(
    table: Any,
    y: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    read_target: Callable[[Any], np.ndarray] | None = None,
) -> Examples:
    """Checks the arguments of a `fit`. Rows of weight 0 are left out, whatever they hold.

    Args:
        table: a frame or a matrix.
        y, sample_weight, groups: one for each row, or None.
        read_target: checks `y` and gives it as an array. Without it, `y` is ignored.
    """
    rows = np.arange(len(table))
    weights = None if sample_weight is None else _read_weights(sample_weight, len(rows))
    drops_rows = weights is not None and not weights.all()
    if weights is not None and drops_rows:
        y = _hiding_rows(y, weights == 0)
        groups = _hiding_rows(groups, weights == 0)
    y = None if read_target is None else read_target(y)
    if y is not None and len(y) != len(rows):
        raise ValueError(
            f"X has {len(rows)} rows but y has {len(y)}: inconsistent numbers of samples."
        )
    groups = None if groups is None else holdout.group_numbers(groups, len(rows))
    examples = Examples(table, y, weights, groups, rows)
    return (
        examples.take(np.flatnonzero(weights)) if weights is not None and drops_rows else examples
    )
