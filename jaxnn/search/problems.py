"""Turns a user's arrays into what the default search trains on, and its networks back."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxnn.core import batching, checks, draws, losses, scaling, splits
from jaxnn.core.arrays import as_array, next_power_of_two
from jaxnn.core.losses import Loss
from jaxnn.core.records import Array, Key, PyTree
from jaxnn.core.scaling import Scaling
from jaxnn.core.splits import Split
from jaxnn.networks.mlp import MLP
from jaxnn.search.spaces import Space
from jaxnn.training import recipe
from jaxnn.training.recipe import Task

_CLASSIFICATION = (losses.cross_entropy, losses.brier, losses.error_rate)
_MOST_EPOCH_ROWS, _MOST_EPOCH_NUMBERS = 2**15, 2**20


@dataclasses.dataclass(frozen=True)
class Problem:
    """A table on a unit scale, and what is to be learnt from it.

    Attributes:
        data, valid: `(x, y)` or `(x, y, weights)`; the second may be None.
        sources: for each column of x, a number that it shares with the rest of its one-hot code.
    """

    task: Task
    data: PyTree
    valid: PyTree
    sources: np.ndarray


@dataclasses.dataclass(frozen=True)
class Units:
    """How a user's arrays were brought to a unit scale, and the label of each class."""

    inputs: Scaling
    center: np.ndarray
    spread: np.ndarray
    classes: np.ndarray | None

    def restore(self, net: MLP) -> MLP:
        """The network that takes and gives the user's units."""
        net = recipe.rescale_outputs(net, self.spread, self.center)
        return dataclasses.replace(net, scaling=self.inputs)


@dataclasses.dataclass(frozen=True)
class _InUsersUnits:
    """A user's loss, which sees outputs and targets as if they had never been scaled."""

    loss: Loss
    center: tuple[float, ...]
    spread: tuple[float, ...]

    def __call__(self, outputs: Array, targets: Array) -> Array:
        center, spread = np.array([[self.center], [self.spread]], outputs.dtype)
        return self.loss(outputs * spread + center, targets * spread + center)


def _arrays(data: Any, name: str) -> tuple[np.ndarray, ...]:
    losses.Supervised.sample_weights(data)
    arrays = tuple(np.asarray(as_array(part)) for part in data if part is not None)
    (x, y, *weights), _ = batching.as_data(arrays, name)
    if x.ndim > 2:
        raise ValueError(f"The inputs in {name} must be a table, but have shape {x.shape}.")
    x = x.reshape(len(x), -1)
    if weights:
        checks.check_sample_weights(weights[0], f"The sample weights in {name}")
    checks.check_finite(x, f"The input table of {name}")
    if y.dtype.kind == "f":
        checks.check_finite(y, f"The target of {name}")
    return (x, y, *weights)


def _class_numbers(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if not np.isin(labels, classes).all():
        raise ValueError(f"valid has the labels {np.setdiff1d(labels, classes)}, which data lacks.")
    return np.searchsorted(classes, labels.reshape(len(labels))).astype(np.int32)


def _classes(y: np.ndarray) -> np.ndarray:
    if y.dtype == object and any(label is None or label != label for label in y.flat):
        raise ValueError("The target has a gap. Remove those rows.")
    if y.dtype.kind == "f" and (y != np.round(y)).any():
        raise ValueError(
            "The target has fractions, so it is no set of classes. Use losses.squared_error."
        )
    classes = np.unique(y)
    if len(classes) < 2:
        raise ValueError(
            f"The target has the one class {classes[0]}, so there is nothing to learn."
        )
    return classes


def prepare(data: Any, valid: Any, loss: Loss) -> tuple[Problem, Units]:
    """Checks and scales `(x, y)` or `(x, y, sample_weight)`."""
    x, y, *weights = arrays = _arrays(data, "data")
    inputs = scaling.fit(list(x.T))
    classes = _classes(y) if loss is losses.cross_entropy and y.size == len(y) else None
    center, spread = np.zeros(1), np.ones(1)
    if classes is None:
        checks.check_finite(y, "The target")
    is_own = loss not in (
        *recipe.REGRESSION_LOSSES,
        losses.cross_entropy,
        losses.binary_cross_entropy,
    )
    # Targets from -1 to 1 may be meant for logits, and need no scaling anyway.
    if loss in recipe.REGRESSION_LOSSES or (is_own and np.abs(y).max() > 1):
        center, spread = scaling.standardize(y.reshape(len(y), -1), *weights)
        loss = _InUsersUnits(loss, tuple(center), tuple(spread)) if is_own else loss
    if loss is losses.binary_cross_entropy and (y.min() < 0 or y.max() > 1):
        raise ValueError(
            "binary_cross_entropy needs targets from 0 to 1. For classes, use cross_entropy."
        )

    def encode(x: np.ndarray, y: np.ndarray, *weights: np.ndarray) -> PyTree:
        if x.shape[1] != len(inputs.center):
            raise ValueError(f"valid has {x.shape[1]} columns, but data has {len(inputs.center)}.")
        if classes is not None:
            y = _class_numbers(y, classes)
        else:
            y = ((y.reshape(len(y), -1) - center) / spread).astype(np.float32)
        return (inputs(x).astype(np.float32), y, *(w.astype(np.float32) for w in weights))

    n_outputs = y.size // len(y) if classes is None else len(classes)
    problem = Problem(
        recipe.task(loss, x.shape[1], x.shape[1], n_outputs),
        encode(*arrays),
        None if valid is None else encode(*_arrays(valid, "valid")),
        np.arange(x.shape[1]),
    )
    return problem, Units(inputs, center, spread, classes)


def with_typed_keys(space: Space) -> Space:
    """A user's `init` expects the keys that `jax.random.key` makes."""
    return dataclasses.replace(
        space,
        init=lambda key, candidate: space.init(draws.as_key(key), candidate),
    )


def most_rows(data: PyTree) -> int:
    """The most rows that an epoch, or a validation, takes from `data`: fewer if they are wide."""
    leaves = jax.tree.leaves(data)
    numbers_in_row = max(sum(leaf.size for leaf in leaves) // len(leaves[0]), 1)
    affordable = next_power_of_two(_MOST_EPOCH_NUMBERS // numbers_in_row)
    return int(np.clip(affordable, 1024, _MOST_EPOCH_ROWS))


def thinned(folds: Sequence[Split], most_rows: int) -> list[Split]:
    """The folds with at most `most_rows` validation rows each."""
    return [Split(train, valid[:: math.ceil(len(valid) / most_rows)]) for train, valid in folds]


def hold_out(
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

    def every_row(of: PyTree) -> np.ndarray:
        return np.arange(len(jax.tree.leaves(of)[0]), dtype=np.int32)

    if valid is not None:
        return [Split(every_row(data), every_row(valid))] * count
    if groups is not None and np.shape(groups) != every_row(data).shape:
        raise ValueError(
            f"groups must have one label for each row, but has shape {np.shape(groups)}."
        )
    if not isinstance(objective, losses.Supervised):
        return splits.split(key, data, count, fraction, groups=groups)
    x, y, weights = data[0], data[1], objective.sample_weights(data)
    if rows is not None:  # rows of no weight are in no split
        chosen = np.bincount(rows, minlength=len(every_row(data)))
        weights = chosen if weights is None else chosen * weights
    labels = None
    if isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "iub":
        classes, numbers = np.unique(y, return_inverse=True)
        labels = (
            numbers if objective.loss in _CLASSIFICATION or len(classes) < len(y) / 10 else None
        )
    return splits.split(
        key, x, count, fraction, targets=y, labels=labels, groups=groups, weights=weights
    )
