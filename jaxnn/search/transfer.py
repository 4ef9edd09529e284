"""The transfer set: real and made-up rows, with the teacher's answers as their targets.

A small network learns more from an accurate ensemble than from the labels, since the ensemble
answers at any row and without noise (Bucilua, Caruana and Niculescu-Mizil, 2006).
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxnn._runtime import blocks, draws
from jaxnn._runtime.arrays import next_power_of_two, pad_rows
from jaxnn._runtime.records import Array, Key, record
from jaxnn.core import distances, losses, samples
from jaxnn.core.losses import Loss
from jaxnn.networks.mlp import MLP
from jaxnn.population import committee
from jaxnn.tabular import averaging, copies, scales
from jaxnn.tabular.problems import Problem
from jaxnn.tabular.recipe import Task
from jaxnn.tabular.targets import as_table

BATCH_SIZE = 64
_MOST_ROWS, _FEWEST_ROWS, _MOST_NUMBERS = 2**16, 2**11, 2**24
_HELD_OUT_SHARE = 1 / 8
_REAL_SHARE = 0.25  # at least; more where the table has the rows
_LABEL_SHARE = 0.5  # of a real row's target; the rest is the teacher's answer
_NEIGHBOURS, _REFERENCE_ROWS, _MOST_BASE_ROWS = 5, 2048, 8192
_NOISE = 0.7  # at most, times the difference between a row and its neighbour
_MOST_CANDIDATE_INPUTS = 512
_TAUGHT_ROWS = 4096  # at once, which bounds the memory of the members' outputs


@record
class Batches:
    """Rows in batches of `BATCH_SIZE`, which are on the last axis. `count` batches are filled."""

    x: Array
    targets: Array
    weights: Array
    count: Array

    def at(self, number: Array) -> tuple[Array, Array, Array]:
        """One batch's inputs, targets and weights, with the rows first."""
        return self.x[number].T, self.targets[number].T, self.weights[number].T


def in_batches(x: np.ndarray, targets: np.ndarray, weights: np.ndarray, room: int) -> Batches:
    """Three tables as batches, padded with rows of no weight to `room` rows."""

    def batched(table: np.ndarray) -> np.ndarray:
        padded = pad_rows(table.astype(np.float32, copy=False), room)
        return np.ascontiguousarray(padded.reshape(-1, BATCH_SIZE, table.shape[1]).swapaxes(1, 2))

    count = np.int32(-(-len(x) // BATCH_SIZE))
    return Batches(batched(x), batched(targets), batched(weights), count)


@dataclasses.dataclass(frozen=True)
class Teacher:
    """An ensemble of dense networks, and the task that it was trained for."""

    members: Sequence[MLP]
    task: Task

    def answers(self, x: np.ndarray) -> np.ndarray:
        """Its probabilities, or else its outputs."""
        gathered = committee.gather(self.members)

        def answer(rows: np.ndarray) -> np.ndarray:
            return averaging.average(gathered.outputs(rows), self.task).astype(np.float32)

        return blocks.over_rows(answer, x, _TAUGHT_ROWS)

    def relevance(self, x: np.ndarray) -> np.ndarray:
        """For each column of `x`, the variance that it gives the members' first layers."""
        total, direct = np.zeros((2, x.shape[1]))
        for net in self.members:
            squares = np.square(net.layers[0].weights).sum(axis=0)
            total += squares[: len(total)] * x.var(axis=0)
            if net.features is not None:
                waves = squares[len(total) :].reshape(net.features.waves, -1).sum(axis=0)
                total[: len(waves)] += waves * x[:, : len(waves)].var(axis=0).clip(max=0.5)
                if (trend := net.features.slopes) is not None:
                    direct[: len(waves)] = (trend**2).sum(axis=0) * x[:, : len(waves)].var(axis=0)
        # What the trend carries, the layers had no need to learn.
        total = np.maximum(total, total.max() * np.sqrt(direct / (direct.max() or 1)))
        total[np.argsort(-total, kind="stable")[_MOST_CANDIDATE_INPUTS:]] = 0
        return np.square(total / (total.max() or 1)).astype(np.float32)


def imitation_loss(task: Task) -> Loss:
    """The loss between a network's outputs and the teacher's answers."""
    if task.has_classes:
        return losses.cross_entropy
    return losses.binary_cross_entropy if task.is_classification else losses.squared_error


def _draw(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """So many row numbers, each as often as its weight says, up to rounding; in random order."""
    order = rng.permutation(len(weights))
    ends = np.cumsum(weights[order], dtype=float)
    places = np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)
    return rng.permutation(order[places])


def made_up_rows(
    rng: np.random.Generator, x: np.ndarray, count: int, sources: np.ndarray
) -> np.ndarray:
    """Rows like those of `x`: each takes every column from a row or from one of its neighbours.

    Columns with the same number in `sources`, such as those of a one-hot code, stay together. One
    that takes more than two values also gets noise.
    """
    reference = samples.take(x, _REFERENCE_ROWS)
    reference = reference[copies.first_rows(copies.distinct_rows(reference))]
    neighbours = distances.neighbours(x, reference, _NEIGHBOURS + 1)  # one may be the row itself
    rows = np.resize(np.arange(len(x)), count)
    own, other = x[rows], reference[neighbours[rows, rng.integers(neighbours.shape[1], size=count)]]
    is_own = rng.integers(2, size=(count, sources.max() + 1), dtype=bool).take(sources, axis=1)
    made = np.where(is_own, own, other)
    is_graded = scales.are_graded(x)
    noise = rng.random(made.shape, np.float32) - np.float32(0.5)
    return made + noise * (own - other) * (np.float32(2 * _NOISE) * is_graded)


@dataclasses.dataclass(frozen=True)
class TransferSet:
    """What evolution knows of the table.

    Attributes:
        train: the rows that networks learn from.
        held_out: other made-up rows and the teacher's answers, on which networks are selected.
        relevance: of each column.
    """

    train: Batches
    held_out: tuple[np.ndarray, np.ndarray]
    relevance: np.ndarray


def _row_counts(task: Task) -> tuple[int, int]:
    """How many rows to learn from, and to hold out: fewer if they are wide."""
    affordable = next_power_of_two(_MOST_NUMBERS // (task.n_inputs + task.n_outputs))
    count = int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS))
    return count, int(count * _HELD_OUT_SHARE)


def blank(task: Task) -> TransferSet:
    """A transfer set of zeros, for which programs can compile before there is a teacher."""
    count, n_held = _row_counts(task)
    x, targets, ones = (
        np.zeros((n_held, n), np.float32) for n in (task.n_inputs, task.n_outputs, 1)
    )
    return TransferSet(in_batches(x, targets, ones, count), (x, targets), x[0])


def make(key: Key, teacher: Teacher, problem: Problem, rows: np.ndarray) -> TransferSet:
    """The transfer set from these `rows` of the problem's data, drawn by their weights."""
    rng, task, (x, y, *weighted) = draws.generator(key), problem.task, problem.data
    weights = weighted[0][rows] if weighted else np.ones(len(rows))
    count, n_held = _row_counts(task)
    n_real = int(np.clip(len(rows), _REAL_SHARE * count, count))

    real = rows[_draw(rng, weights, n_real)]
    base = x[rows[_draw(rng, weights, min(count, _MOST_BASE_ROWS))]]
    made_up = made_up_rows(rng, base, count - n_real + n_held, problem.sources)
    inputs = np.concatenate([x[real], made_up])
    targets = teacher.answers(inputs)
    # The teacher estimates the labels' mean under these losses alone.
    if task.is_classification or task.loss is losses.squared_error:
        targets[:n_real] += _LABEL_SHARE * (as_table(y[real], task.n_outputs) - targets[:n_real])

    order, ones = rng.permutation(count), np.ones((count, 1))
    train = in_batches(inputs[order], targets[order], ones, count)
    return TransferSet(train, (inputs[count:], targets[count:]), teacher.relevance(base))
