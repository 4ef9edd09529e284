"""Encodes each kind of target for training, and turns outputs back into predictions."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from jaxnn.core import losses, scaling
from jaxnn.core.arrays import keeping_types
from jaxnn.estimators.cells import GAP, Cells
from jaxnn.tabular import ensembles


def _as_array(y: Any, who: str) -> np.ndarray:
    if y is None:
        raise ValueError(f"{who} requires y to be passed, but the target y is None.")
    array = keeping_types(y, np.asarray(y.toarray() if hasattr(y, "toarray") else y))
    name = "The target y" + (f" ({y.name!r})" if getattr(y, "name", None) else "")
    if array.dtype == object:
        flat = array.ravel()
        suspects = np.flatnonzero([not isinstance(value, str) for value in flat])
        texts, codes = Cells("y", flat[suspects]).texts()
        bad = np.zeros(len(flat), bool)
        bad[suspects] = np.array([text == GAP for text in texts], bool)[codes]
        if not bad.any() and len(suspects) == len(flat):
            array = np.array(array.tolist())  # numbers or booleans, held as objects
    if array.dtype != object:
        bad = ~np.isfinite(array) if array.dtype.kind == "f" else np.zeros(0, bool)
    if bad.any():
        place = np.unravel_index(bad.argmax(), array.shape)
        raise ValueError(f"{name} has a gap (NaN) or infinity in row {place[0]}. Remove such rows.")
    return check_array(array, dtype=None, ensure_2d=False, input_name="y")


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
        return np.searchsorted(self.labels, y).astype(np.int32)

    def average(self, outputs: np.ndarray) -> np.ndarray:
        """The members' mean probabilities."""
        return ensembles.mean_class_probabilities(outputs)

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
        return ensembles.mean_label_probabilities(outputs)

    def decode(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities > 0.5).astype(self.dtype)


@dataclasses.dataclass(frozen=True)
class Numbers:
    """Networks learn (y - center) / spread. `is_vector` says that y came without a column axis."""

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
        return (y.reshape(len(y), -1) - self.center) / self.spread

    def average(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.mean(axis=0, dtype=float)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        y = outputs * self.spread + self.center
        return y[:, 0] if self.is_vector else y


Target = Classes | Labels | Numbers


def as_table(encoded: np.ndarray, target: Target) -> np.ndarray:
    """Encoded targets with one column for each output."""
    if isinstance(target, Classes):
        return (encoded[:, None] == np.arange(target.n_outputs)).astype(np.float32)
    return encoded


def read_labels(y: Any, who: str, several: bool) -> np.ndarray:
    y = _as_array(y, who)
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
    y = _as_array(y, who)
    try:
        return y.astype(float)
    except ValueError as error:
        raise ValueError(
            f"{who} needs numbers as its target y: {error}. For classes, use a classifier."
        ) from None


def fit_labels(y: np.ndarray, classes: Any = None) -> Classes | Labels:
    if y.ndim == 2:
        return Labels(y.shape[1], y.dtype.name)
    labels = np.unique(y if classes is None else classes)
    if len(labels) < 2:
        raise ValueError(
            f"The target y has only one class, {labels.tolist()[0]!r}, "
            "so there is nothing to tell apart."
        )
    return Classes(labels)


def fit_numbers(y: np.ndarray, weights: np.ndarray | None) -> Numbers:
    return Numbers(*scaling.standardize(y[:, None] if y.ndim == 1 else y, weights), y.ndim == 1)
