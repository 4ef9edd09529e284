"""Measures networks against the teacher on made-up rows, and against the validation rows."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import blocks
from jaxnn._runtime.arrays import next_power_of_two, round_up
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, PyTree, record
from jaxnn.core import losses
from jaxnn.networks.mlp import MLP
from jaxnn.population import committee
from jaxnn.search import genomes, transfer
from jaxnn.search.genomes import Canvas
from jaxnn.search.results import Result
from jaxnn.search.transfer import Batches
from jaxnn.tabular import averaging
from jaxnn.tabular.recipe import Task
from jaxnn.tabular.targets import as_table

_MOST_AUC_COLUMNS = 32


@record
class Grades:
    """A network's mean losses.

    Attributes:
        transfer_loss: the Brier score or the squared error against the teacher, on made-up rows.
        transfer_error: the task's error there, with the teacher's answers taken as true.
        valid_loss: the task's smooth score on the validation rows.
        error: the task's error there.
    """

    transfer_loss: Array
    transfer_error: Array
    valid_loss: Array
    error: Array


def exam(held_out: tuple[np.ndarray, np.ndarray], valid: PyTree, task: Task) -> Batches:
    """Made-up and validation rows together, with a column of weights for each kind."""
    (made_up, answers), (x, y, *weighted) = held_out, valid
    weights = np.zeros((len(made_up) + len(x), 2))
    weights[: len(made_up), 0], weights[len(made_up) :, 1] = 1, weighted[0] if weighted else 1
    targets = np.concatenate([answers, as_table(y, task.n_outputs)])
    room = len(made_up) + next_power_of_two(max(len(x), 1024))  # so that folds share a program
    return transfer.in_batches(
        np.concatenate([made_up, x]), targets, weights / weights.sum(axis=0), room
    )


def grade(outputs_of: Callable[[Array], Array], rows: Batches, task: Task) -> Grades:
    """Grades a network, given as a function from the number of a batch of `exam` to its outputs."""
    fidelity = task.score if task.is_classification else losses.squared_error

    def add_batch(number: Array, grades: Grades) -> Grades:
        outputs, (_, targets, weights) = outputs_of(number), rows.at(number)

        def total(loss: losses.Loss, shares: Array) -> Array:
            values = loss(outputs, targets).reshape(len(shares), -1).mean(axis=1)
            return jnp.where(shares > 0, values.astype(np.float32) * shares, 0).sum()

        made_up, valid = weights.T
        error = task.metric or task.score
        more = Grades(
            total(fidelity, made_up),
            total(error, made_up),
            total(task.score, valid),
            total(error, valid),
        )
        return jax.tree.map(jnp.add, grades, more)

    return jax.lax.fori_loop(np.int32(0), rows.count, add_batch, Grades(*np.zeros(4, np.float32)))


@BoundedJit
def _grade_outputs(outputs: Array, rows: Batches, *, task: Task) -> Grades:
    return grade(lambda number: outputs[number], rows, task)


def _rows_first(batched: np.ndarray) -> np.ndarray:
    return batched.swapaxes(1, 2).reshape(-1, batched.shape[1])


def grade_dense(nets: Sequence[MLP], rows: Batches, task: Task) -> list[Grades]:
    """Grades networks that are not genomes."""
    every = outputs(nets, _rows_first(rows.x))
    batched = every.reshape(len(nets), len(rows.x), -1, task.n_outputs)
    return [jax.device_get(_grade_outputs(one, rows, task=task)) for one in batched]


def _canvas_for(nets: Sequence[MLP]) -> Canvas:
    """A canvas that holds them all, so roomy that other searches' networks have the same."""
    hidden = [width for net in nets for width in net.sizes[1:-1]]
    depth = max(2, *(len(net.layers) - 1 for net in nets))
    used = {f for net in nets for layer in net.layers[:-1] for f in layer.unit_activations}
    n_inputs, n_outputs = nets[0].sizes[0], nets[0].sizes[-1]
    return Canvas(
        n_inputs,
        min(n_inputs, 128),
        (round_up(max(hidden, default=1), 64),) * depth,
        n_outputs,
        tuple(sorted(used | set(genomes.ACTIVATIONS), key=str)),
    )


def outputs(nets: Sequence[MLP], x: np.ndarray) -> np.ndarray:
    """Every network's outputs, shaped (networks, rows, outputs). Evolved ones share a program."""
    every = np.empty((len(nets), len(x), nets[0].sizes[-1]), np.float32)
    is_dense = np.array([net.is_dense for net in nets])
    if is_dense.any():
        every[is_dense] = committee.gather([net for net in nets if net.is_dense]).outputs(x)
    if not is_dense.all():
        canvas = _canvas_for([net for net in nets if not net.is_dense])
        for number in np.flatnonzero(~is_dense).tolist():
            genome = jax.device_put(genomes.encode(nets[number], canvas))
            every[number] = blocks.at_fixed_sizes(functools.partial(genomes.apply, genome), x)
    return every


def auc(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float | None:
    """The mean over columns of the area under the ROC curve; None if no column has both kinds.

    `targets` are from 0 to 1, so that a probability counts as a part of a positive row. Of over 32
    columns, 32 are measured.

    >>> auc(np.array([[0.1], [0.4], [0.35], [0.8]]), np.array([[0], [0], [1], [1]]), np.ones(4))
    0.75
    """
    areas = []
    for column in range(0, scores.shape[1], -(-scores.shape[1] // _MOST_AUC_COLUMNS)):
        ranks = np.unique(scores[:, column], return_inverse=True)[1]
        positives = np.bincount(ranks, weights * targets[:, column])
        negatives = np.bincount(ranks, weights * (1 - targets[:, column]))
        if pairs := positives.sum() * negatives.sum():
            areas.append(positives @ (negatives.cumsum() - negatives / 2) / pairs)
    return float(np.mean(areas)) if areas else None


def with_auc(found: Result, rows: PyTree, task: Task, field: str = "auc") -> Result:
    """The result with the AUC on `(x, y[, weights])` in this field of the front's trials."""
    (x, y, *weighted), numbers, trials = rows, found.front_numbers, list(found.trials)
    targets, weights = as_table(y, task.n_outputs), weighted[0] if weighted else np.ones(len(y))
    every = outputs([trials[number].network for number in numbers], x)
    for number, logits in zip(numbers, every, strict=True):
        area: Any = auc(averaging.average(logits[None], task), targets, weights)
        trials[number] = dataclasses.replace(trials[number], **{field: area})
    return dataclasses.replace(found, trials=tuple(trials))
