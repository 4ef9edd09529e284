"""Finds the value in the data that makes an objective fail, so that the rate is not blamed.

An objective may have a use for NaN or for a label of -1, so a suspect is named only after the
objective has been seen to fail on it. Traced arrays have no values, and pass.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, draws
from jaxnn._runtime.records import Array, PyTree, is_array, is_traced
from jaxnn.core import checks
from jaxnn.core.losses import Objective, Supervised, loss_and_aux
from jaxnn.training.whole import OnOneRow


def is_finite(tree: PyTree) -> bool:
    """False only if an array is known to hold NaN or an infinity."""
    return is_traced(tree) or all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(tree))


def _finite_rows(leaf: np.ndarray) -> np.ndarray:
    return np.isfinite(leaf).reshape(len(leaf), -1).all(axis=1)


def _compiled(function: Callable[..., PyTree], *example: PyTree) -> Callable[..., PyTree] | None:
    """A program that gives values even inside `jit`; None if `function` reads a traced array."""
    if is_traced(jax.make_jaxpr(function)(*example).consts):
        return None
    return jax.jit(function).lower(*example).compile()


@dataclasses.dataclass(frozen=True, eq=False)
class _Trial:
    """Tries an objective on some rows of a table of NumPy arrays."""

    objective: Any
    state: Any
    data: PyTree
    name: str
    batch_size: int

    def batch(self, rows: np.ndarray) -> PyTree:
        """The rows, repeated up to the size for which the objective may have been written."""
        return jax.tree.map(lambda leaf: leaf[np.resize(rows, self.batch_size)], self.data)

    def params(self, weights: PyTree) -> PyTree:
        return self.state.layout.unpack(weights, self.state.frozen)

    def loss(self, weights: PyTree, batch: PyTree) -> Array:
        key = draws.as_key(draws.from_seed(0))
        return loss_and_aux(self.objective(self.params(weights), batch, key))[0]

    def outputs(self, batch: PyTree) -> PyTree:
        key = draws.as_key(draws.from_seed(0))
        return self.objective.outputs(self.params(self.state.weights), batch[0], key)


def _check_values(trial: _Trial, trained: bool) -> None:
    leaves = jax.tree.leaves_with_path(trial.data)
    suspects = [(path, leaf) for path, leaf in leaves if not is_finite(leaf)]
    if not suspects:
        return
    weights = trial.state.weights
    if is_traced(weights):
        weights = jax.tree.map(lambda w: np.full(w.shape, 0.5, w.dtype), weights)
    loss = jax.value_and_grad(trial.loss) if trained else trial.loss
    evaluate = _compiled(loss, weights, trial.batch(np.array([0])))

    def fails(rows: np.ndarray) -> bool:
        return evaluate is not None and not is_finite(evaluate(weights, trial.batch(rows)))

    finite = np.flatnonzero(np.all([_finite_rows(leaf) for _, leaf in suspects], axis=0))
    if len(finite) and fails(finite):
        return
    for path, leaf in suspects:
        # Among finite rows, lest a mean over the known values be 0 / 0.
        if fails(np.append(_finite_rows(leaf).argmin(), finite)):
            leaf = np.atleast_1d(leaf[0]) if isinstance(trial.objective, OnOneRow) else leaf
            checks.check_finite(leaf, trial.name + jax.tree_util.keystr(path))


def _is_undefined(objective: Supervised, outputs: jax.ShapeDtypeStruct, labels: Array) -> Array:
    """For each row, whether the loss is NaN on its labels, though not on labels of 0."""
    even = jnp.full(outputs.shape, 0.5, outputs.dtype)
    found = objective.row_losses(objective.loss, even, labels)
    with_zeros = objective.row_losses(objective.loss, even, jnp.zeros_like(labels))
    return jnp.isnan(found) & jnp.isfinite(with_zeros)


def _check_labels(trial: _Trial, rows: np.ndarray, failed: bool) -> None:
    table = trial.data[1][rows].reshape(len(rows), -1).astype(float)
    fractions = table % 1
    if fractions.any() and not failed:
        return  # most likely numbers to predict, and not worth a compilation while all is well
    batch = trial.batch(rows)
    outputs = jax.eval_shape(lambda: trial.outputs(batch))
    if not hasattr(outputs, "shape"):
        return
    highest = outputs.shape[-1] - 1 if outputs.size > batch[1].size else 1
    if not failed and 0 <= table.min() <= table.max() <= highest:
        return
    is_undefined = _compiled(functools.partial(_is_undefined, trial.objective, outputs), batch[1])
    for place in (table.argmax(), table.argmin(), fractions.argmax()):
        label, row = table.flat[place], rows[place // table.shape[1]]
        if is_undefined and np.asarray(is_undefined(np.full_like(batch[1], label))).any():
            raise ValueError(
                f"{trial.name}[1] holds the label {label:g} at row {row}, for which the loss is "
                "not defined. Number the classes 0, 1, ... and give the network an output for "
                f"each (it has {outputs.shape[-1]}); yes-or-no labels are 0 or 1."
            )


def check_data(
    objective: Objective,
    state: Any,
    data: PyTree,
    name: str,
    batch_size: int | None,
    *,
    rows: np.ndarray | None = None,
    trained: bool = True,
    failed: bool = True,
) -> None:
    """Raises a `ValueError` that names a value or a label in `data` that `objective` fails on.

    Args:
        state: a trainer's, from before the failure.
        data: any pytree. One that is not a table of rows passes.
        batch_size: how many rows the objective is given; None for all.
        rows: the numbers of the rows whose labels are in use; by default all.
        trained: whether the gradient on these rows matters too.
        failed: whether training is known to have failed, which under `jit` it is not.
    """
    if is_traced(data):
        return
    try:
        data, count = batching.as_data(data)
        data = jax.tree.map(np.asarray, data)
    except (TypeError, ValueError):
        return
    if isinstance(objective, Supervised) and objective.dropout is not None:
        objective = dataclasses.replace(objective, dropout=0.0)  # it may be traced
    trial = _Trial(objective, state, data, name, min(batch_size or count, count))
    _check_values(trial, trained)
    if not isinstance(objective, Supervised):
        return
    weights, rows = objective.sample_weights(data), np.arange(count) if rows is None else rows
    if weights is not None and not weights.any():
        checks.check_sample_weights(weights, f"The sample weights in {name}")
    if weights is not None and not failed:
        rows = rows[weights[rows] != 0]  # their labels may be placeholders
    if is_array(data[1]) and is_finite(data[1]):
        _check_labels(trial, rows, failed)
