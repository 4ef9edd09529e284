"""Encodes each kind of target for training, and turns outputs back into predictions."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from jaxnn.core import losses
from jaxnn.tabular import averaging, cells, scales


def _refuse_gaps(y: Any, is_bad: np.ndarray) -> None:
    if is_bad.any():
        name = f" ({y.name!r})" if getattr(y, "name", None) else ""
        raise ValueError(
            f"The target y{name} has a gap (NaN) or infinity in row {np.argwhere(is_bad)[0, 0]}. "
            "Remove such rows."
        )


def checked(y: Any) -> np.ndarray:
    """The target as an array without gaps. Numbers that were held as objects get their own type."""
    array = np.atleast_1d(cells.as_values(y))
    _refuse_gaps(y, cells.are_gaps(array))
    if array.dtype == object and not any(isinstance(value, str) for value in array.flat):
        array = np.array(array.tolist())
    if array.dtype.kind == "f":
        _refuse_gaps(y, np.isinf(array))
    return array


def as_numbers(y: Any, who: str) -> np.ndarray:
    """A `checked` target in float64."""
    array = checked(y)
    try:
        numbers = array.astype(float)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{who} needs numbers as its target y: {error}. For classes, use a classifier."
        ) from None
    _refuse_gaps(y, ~np.isfinite(numbers))  # the text "nan" has become one
    return numbers


@dataclasses.dataclass(frozen=True)
class Classes:
    """One label for each row."""

    labels: np.ndarray
    loss = staticmethod(losses.cross_entropy)

    @property
    def n_outputs(self) -> int:
        return len(self.labels)

    def encode(self, y: np.ndarray) -> np.ndarray:
        known = np.isin(y, self.labels)
        if not known.all():
            raise ValueError(
                f"y has the labels {np.unique(y[~known])}, "
                f"which are not among the classes {self.labels}."
            )
        return np.searchsorted(self.labels, y.reshape(len(y))).astype(np.int32)

    def average(self, outputs: np.ndarray) -> np.ndarray:
        """The members' mean probabilities."""
        return averaging.mean_class_probabilities(outputs)

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        return self.labels[probabilities.argmax(axis=1)]


@dataclasses.dataclass(frozen=True)
class Labels:
    """Any number of `n_outputs` labels for each row, as zeros and ones."""

    n_outputs: int
    dtype: str
    loss = staticmethod(losses.binary_cross_entropy)

    @property
    def labels(self) -> np.ndarray:
        return np.arange(self.n_outputs)

    def encode(self, y: np.ndarray) -> np.ndarray:
        if y.shape[1:] != (self.n_outputs,) or not np.isin(y, (0, 1)).all():
            raise ValueError(
                f"A multi-label y must have {self.n_outputs} columns of zeros and ones."
            )
        return y.astype(np.float32)

    def average(self, outputs: np.ndarray) -> np.ndarray:
        return averaging.mean_label_probabilities(outputs)

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities > 0.5).astype(self.dtype)


@dataclasses.dataclass(frozen=True)
class Numbers:
    """Networks learn (y - center) / spread. `is_vector` says that y came without a column axis.

    A constant output has a spread of 0, and so is predicted exactly.
    """

    center: np.ndarray
    spread: np.ndarray
    is_vector: bool
    loss = staticmethod(losses.squared_error)

    @property
    def n_outputs(self) -> int:
        return len(self.center)

    def encode(self, y: np.ndarray) -> np.ndarray:
        if y.size != len(y) * self.n_outputs:
            raise ValueError(f"y has shape {y.shape}, but had {self.n_outputs} columns at fit.")
        return (y.reshape(len(y), -1) - self.center) / self.keeping_constants().spread

    def keeping_constants(self) -> "Numbers":
        """For a first batch, in which an output that varies later may be constant."""
        return dataclasses.replace(self, spread=np.where(self.spread > 0, self.spread, 1.0))

    def average(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.mean(axis=0, dtype=float)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        y = outputs * self.spread + self.center
        return y[:, 0] if self.is_vector else y


Target = Classes | Labels | Numbers


def as_table(encoded: np.ndarray, n_outputs: int) -> np.ndarray:
    """Encoded targets with one column for each output: class numbers become one-hot."""
    if encoded.size == len(encoded) * n_outputs:
        return encoded.reshape(len(encoded), n_outputs)
    return (encoded.reshape(-1, 1) == np.arange(n_outputs)).astype(np.float32)


def _required(y: Any, who: str) -> Any:
    if y is None:
        raise ValueError(f"{who} requires y to be passed, but the target y is None.")
    return y


def _as_scikit_learn_reads(y: np.ndarray) -> np.ndarray:
    from sklearn.utils import check_array

    return check_array(y, dtype=None, ensure_2d=False, input_name="y")


def read_labels(y: Any, who: str, several: bool) -> np.ndarray:
    """An estimator's classes as a vector, or if it learns `several`, perhaps a table of labels."""
    from sklearn.utils import column_or_1d
    from sklearn.utils.multiclass import type_of_target

    y = _as_scikit_learn_reads(checked(_required(y, who)))
    if y.dtype.kind in "OU" and (is_printed := np.isin(y, ["nan", "NaN", "NaT", "<NA>"])).any():
        warnings.warn(
            f"The target y has the text {str(y[is_printed][0])!r} in row {is_printed.argmax()}. "
            "It is learnt as a class. If it stands for a gap, remove such rows.",
            stacklevel=2,
        )
    kind = type_of_target(y, "y", raise_unknown=True)
    if kind not in ("binary", "multiclass", *["multilabel-indicator"] * several):
        advice = (
            "sklearn.multioutput.MultiOutputClassifier"
            if kind.startswith("multi")
            else "a regressor"
        )
        raise ValueError(
            f"Unknown label type: y is {kind}, which {who} cannot learn. Use {advice}."
        )
    return y if kind == "multilabel-indicator" else column_or_1d(y, warn=True)


def read_numbers(y: Any, who: str) -> np.ndarray:
    """An estimator's numbers, as a vector or a table."""
    _as_scikit_learn_reads(checked(_required(y, who)))
    return as_numbers(y, who)


def fit_labels(y: np.ndarray, classes: Any = None) -> Classes | Labels:
    return Labels(y.shape[1], y.dtype.name) if y.ndim == 2 else fit_classes(y, classes)


def fit_classes(y: np.ndarray, classes: Any = None) -> Classes:
    labels = np.unique(y if classes is None else classes)
    if len(labels) < 2:
        raise ValueError(
            f"The target y has only one class, {labels.tolist()[0]!r}, "
            "so there is nothing to tell apart."
        )
    return Classes(labels)


def unscaled(y: np.ndarray) -> Numbers:
    """For a network that works in the target's own units."""
    n_outputs = y.size // len(y)
    return Numbers(np.zeros(n_outputs), np.ones(n_outputs), y.ndim == 1)


def fit_numbers(y: np.ndarray, weights: np.ndarray | None = None, robust: bool = False) -> Numbers:
    """By the mean and the deviation; or if `robust`, by the median and the mean distance to it."""
    table = y[:, None] if y.ndim == 1 else y
    center, spread = scales.moments(table, weights)
    if robust:
        center = np.median(table, axis=0).astype(float)
        spread = np.average(np.abs(table - center), axis=0, weights=weights) * (spread > 0)
    return Numbers(center, spread, y.ndim == 1)
