"""Turns a user's arrays into what a search or an ensemble trains on, and its networks back."""

import dataclasses
from typing import Any

import numpy as np

from jaxnn._runtime import batching
from jaxnn._runtime.arrays import as_array
from jaxnn._runtime.records import Array, PyTree
from jaxnn.core import checks, losses, tasks
from jaxnn.core.losses import Loss
from jaxnn.core.scaling import Scaling
from jaxnn.core.splits import Split
from jaxnn.core.tasks import Kind
from jaxnn.networks.mlp import MLP
from jaxnn.tabular import cells, encoding, examples, recipe, targets
from jaxnn.tabular.examples import Examples
from jaxnn.tabular.recipe import Task
from jaxnn.tabular.scoring import Scorer
from jaxnn.tabular.targets import Classes, Numbers


@dataclasses.dataclass(frozen=True)
class Problem:
    """A table on a unit scale, and what is to be learnt from it.

    Attributes:
        data, valid: `(x, y)` or `(x, y, weights)`; the second may be None.
        sources: for each column of x, a number that it shares with the rest of its one-hot code.
        scorer, valid_scorer: the user's own measure on rows of `data` and of `valid`, if any.
    """

    task: Task
    data: PyTree
    valid: PyTree
    sources: np.ndarray
    scorer: Scorer | None = None
    valid_scorer: Scorer | None = None

    @property
    def judge(self) -> Scorer | None:
        """The scorer of the table that holds the validation rows."""
        return self.valid_scorer or self.scorer

    def describe_scorer(self) -> dict[str, str]:
        """The scorer, if there is one, for a checkpoint's fingerprint."""
        return {"scoring": self.scorer.name} if self.scorer else {}

    def held_out(self, split: Split) -> np.ndarray:
        """Those validation rows that are not training rows too. They are in `valid`, if given."""
        return split.valid if self.valid or split.holds_out else np.zeros(0, np.int32)


@dataclasses.dataclass(frozen=True)
class Units:
    """How a user's arrays were brought to a unit scale."""

    inputs: Scaling
    target: Classes | Numbers

    @property
    def classes(self) -> np.ndarray | None:
        return self.target.labels if isinstance(self.target, Classes) else None

    def restore(self, net: MLP) -> MLP:
        """The network that takes and gives the user's units."""
        if isinstance(self.target, Numbers):
            net = recipe.rescale_outputs(net, self.target.spread, self.target.center)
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


def _read(data: Any, name: str, groups: Any = None) -> Examples:
    """Checks `(x, y)` or `(x, y, sample_weight)`, of which x must be numbers without gaps."""
    losses.Supervised.sample_weights(data)
    x, y, weights = (*data, None)[:3]
    x = cells.as_values(x)
    if x.ndim > 2:
        raise ValueError(f"The inputs in {name} must be a table, but have shape {x.shape}.")
    (x, _), _ = batching.as_data((as_array(x), cells.as_values(y)), name)
    found = examples.of_table(x.reshape(len(x), -1), y, weights, groups, targets.checked)
    checks.check_finite(found.table, f"The input table of {name}")
    return found


def _fit_target(given: Examples, loss: Loss, kind: Kind) -> tuple[Classes | Numbers, Loss]:
    """How to encode the targets, and the loss of those that are encoded."""
    y = given.y
    if kind is Kind.CLASSES and y.size == len(y):
        if y.dtype.kind == "f" and (y != np.round(y)).any():
            raise ValueError(
                "The target has fractions, so it is no set of classes. Use losses.squared_error."
            )
        return targets.fit_classes(y), loss
    checks.check_finite(y, "The target")
    if kind is Kind.LABELS and (y.min() < 0 or y.max() > 1):
        raise ValueError(
            "binary_cross_entropy needs targets from 0 to 1. For classes, use cross_entropy."
        )
    is_own = not tasks.is_known(loss)
    # Targets from -1 to 1 may be meant for logits, and need no scaling anyway.
    if kind is not Kind.NUMBERS or (is_own and np.abs(y).max() <= 1):
        return targets.unscaled(y), loss
    target = targets.fit_numbers(y, given.weights, not is_own and loss is not losses.squared_error)
    if is_own:
        target = target.keeping_constants()
        loss = _InUsersUnits(loss, tuple(target.center), tuple(target.spread))
    return target, loss


def prepare(data: Any, valid: Any, loss: Loss, groups: Any = None) -> tuple[Problem, Units, Any]:
    """Checks and scales `(x, y)` or `(x, y, sample_weight)`, and gives the kept rows' groups."""
    given = _read(data, "data", groups)
    encoder, kind = encoding.fit(given.table, y=given.y), tasks.kind_of(loss, given.y)
    if kind is Kind.NUMBERS and tasks.is_known(loss):
        checks.check_finite(given.y, "The target")
        given = given.without_wild_targets(encoder)
    target, loss = _fit_target(given, loss, kind)
    columns = given.table.shape[1]
    if valid is not None:
        held_out = _read(valid, "valid")
        if held_out.table.shape[1] != columns:
            raise ValueError(
                f"valid has {held_out.table.shape[1]} columns, but data has {columns}."
            )
        valid = held_out.encode(encoder, target)
    task = recipe.task(loss, columns, columns, target.n_outputs, kind)
    problem = Problem(task, given.encode(encoder, target), valid, encoder.sources)
    return problem, Units(encoder.scaling, target), given.groups
