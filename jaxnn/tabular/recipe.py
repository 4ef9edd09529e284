"""The way of starting and training a perceptron that makes it accurate on tables.

It follows RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024), at a smaller size: learnt input
features, a rate for each layer that falls with its fan-in, four cycles of the rate, and dropout and
decay that fade out. Inputs and regression targets are expected on a unit scale.
"""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from jaxnn import population
from jaxnn._runtime import draws
from jaxnn._runtime.arrays import next_power_of_two
from jaxnn._runtime.records import Array, Key, PyTree
from jaxnn.core import least_squares, losses, samples, schedules, tasks
from jaxnn.core.activations import Activation
from jaxnn.core.losses import Loss
from jaxnn.core.splits import Split
from jaxnn.core.tasks import Kind
from jaxnn.networks import features, mlp
from jaxnn.networks.mlp import MLP
from jaxnn.population import Job
from jaxnn.population.solvers import BACKPROP, Marquardt, Solver

# Each kind of weight learns at its own multiple of the rate, which is that of a layer of 64 inputs.
_USUAL_FAN_IN = 64
_BIAS_RATE, _GAIN_RATE, _FREQUENCY_RATE, _PHASE_RATE = 2.5, 20.0, 5.0, 2.5
_MOST_WAVED_COLUMNS = 128
_TREND_ROWS, _TREND_INPUTS = 8192, 256

SOLVERS = {"adam": BACKPROP, "lm": Marquardt(), "bayesian": Marquardt(bayesian=True)}


def smoothed_cross_entropy(logits: Array, labels: Array) -> Array:
    return losses.cross_entropy(logits, labels, smoothing=0.1)


@dataclasses.dataclass(frozen=True)
class Task:
    """What a network is to learn.

    Attributes:
        columns: how many of the first inputs are numbers, which get periodic features.
        loss: is minimised.
        score: picks the best epoch. It is smooth, and forgives a confident network a few misses.
        metric: is reported as the error; None for `score`.
        solver: one that takes no batches trains plain perceptrons.
        trend: the slopes that a network with waves starts from, as `with_trend` finds them.
    """

    n_inputs: int
    columns: int
    n_outputs: int
    loss: Loss
    score: Loss
    metric: Loss | None
    solver: Solver = BACKPROP
    trend: np.ndarray | None = dataclasses.field(default=None, compare=False)

    @property
    def is_classification(self) -> bool:
        return self.metric is not None

    @property
    def has_classes(self) -> bool:
        """Whether each row has one class, rather than several labels or numbers."""
        return self.metric is losses.error_rate

    def reported(self, error: float) -> float:
        """An error as users read it: a mean squared error becomes its root."""
        return math.sqrt(error) if self.score is losses.squared_error else error

    @property
    def validation(self) -> losses.Supervised:
        return losses.supervised(mlp.apply, self.score, metric=self.metric)


def task(loss: Loss, n_inputs: int, columns: int, n_outputs: int, kind: Kind | None = None) -> Task:
    """The task of one of `jaxnn.losses`, or of the user's own loss, whose `kind` must be given."""
    sizes, kind = (n_inputs, columns, n_outputs), kind or tasks.known_kind(loss)
    if kind is Kind.CLASSES:
        loss = smoothed_cross_entropy if loss is losses.cross_entropy else loss
        return Task(*sizes, loss, losses.brier, losses.error_rate)
    if kind is Kind.LABELS:
        return Task(*sizes, loss, losses.binary_brier, losses.binary_error_rate)
    return Task(*sizes, loss, loss, None)


def with_trend(task: Task, data: PyTree, rows: np.ndarray | None = None) -> Task:
    """For numbers, the task with the slopes of a ridge regression on these rows of `data`."""
    is_regression = not task.is_classification and tasks.is_known(task.loss)
    if not is_regression or not 0 < task.columns <= _MOST_WAVED_COLUMNS:
        return task
    rows = samples.take(np.arange(len(data[0])) if rows is None else rows, _TREND_ROWS)
    x, y, *weights = (part[rows].astype(float) for part in data)
    slopes = least_squares.slopes(x[:, :_TREND_INPUTS], y, *weights)[:, : task.columns]
    return dataclasses.replace(task, trend=slopes.ravel().astype(np.float32))


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A network's shape and training settings."""

    hidden: tuple[int, ...]
    activations: tuple[Activation, ...]
    rate: float = 0.01
    decay: float = 0.16
    dropout: float = 0.07
    waves: int = 4
    frequency: float = 0.2


def default(task: Task, hidden: tuple[int, ...] | None = None) -> Recipe:
    if not task.solver.takes_batches:
        hidden = (12,) if hidden is None else hidden
        return Recipe(hidden, ("tanh",) * len(hidden), waves=0)
    hidden = (64, 64, 64) if hidden is None else hidden
    activation, rate = ("selu", 0.007) if task.is_classification else ("silu", 0.015)
    # On a wide table, periodic features would multiply the cost and the chance to overfit.
    waves = Recipe.waves if task.columns <= _MOST_WAVED_COLUMNS else 0
    return Recipe(hidden, (activation,) * len(hidden), rate, waves=waves)


def batch_size(rows: int) -> int:
    """Smaller on small tables, so that an epoch still has several steps."""
    return int(np.clip(next_power_of_two(rows // 16), 16, 128))


def epochs(rows: int, solver: Solver = BACKPROP) -> int:
    """100, but enough steps on a tiny table, and fewer passes through a large one."""
    if not solver.takes_batches:
        return int(np.clip(1_000_000 // rows, 40, 200))
    return max(min(100, 3_000_000 // rows), 3, 400 // math.ceil(rows / batch_size(rows)))


def _unit_variance(noise: Array, activation: Activation) -> tuple[Array, Array]:
    return noise[:, 1:] * (3 / (noise.shape[1] - 1)) ** 0.5, noise[:, 0] * (3**0.5 / 2)


def init(key: Key, recipe: Recipe, task: Task) -> MLP:
    """An untrained network, in NumPy arrays. For Adam, its outputs start at the trend."""
    if not task.solver.takes_batches:
        plain = (task.n_inputs, *recipe.hidden, task.n_outputs)
        return mlp.init(
            draws.fold(key, 1),
            plain,
            recipe.activations,
            initializer="nguyen_widrow",
            dtype=np.float32,
        )
    stage = features.init(
        draws.fold(key, 0), task.n_inputs, task.columns, recipe.waves, recipe.frequency
    )
    if task.trend is not None:  # zeros for a plain network, so that it shares the others' program
        stage = dataclasses.replace(stage, trend=task.trend * np.float32(recipe.waves > 0))
    sizes = (task.n_inputs + len(stage.frequency), *recipe.hidden, task.n_outputs)
    net = mlp.init(
        draws.fold(key, 1), sizes, recipe.activations, initializer=_unit_variance, dtype=np.float32
    )
    last = net.layers[-1]
    net = mlp.with_layer(
        net, -1, weights=np.zeros_like(last.weights), bias=np.zeros_like(last.bias)
    )
    return dataclasses.replace(net, features=stage)


def _fan_in(layer: mlp.Layer) -> int:
    return max(layer.weights.shape[1], 1)


def settings(recipe: Recipe, task: Task, net: MLP, steps: int | None) -> dict[str, Any]:
    """The objective and the other arguments of `fit`, for `steps` steps or, if None, for ever."""
    if not task.solver.takes_batches:
        return {"objective": task.validation}
    layers = tuple(
        dataclasses.replace(layer, weights=(_USUAL_FAN_IN / _fan_in(layer)) ** 0.5, bias=_BIAS_RATE)
        for layer in net.layers
    )
    stage = net.features and dataclasses.replace(
        net.features,
        frequency=_FREQUENCY_RATE,
        phase=_PHASE_RATE,
        gain=_GAIN_RATE,
        trend=None if net.features.trend is None else 0.0,
    )
    rate: Any = recipe.rate / 2  # the cycles' mean
    decay: Any = recipe.decay
    dropout: Any = recipe.dropout
    if steps is not None:
        rate = schedules.cycles(recipe.rate, steps)
        decay, dropout = schedules.fade(decay, steps), schedules.fade(dropout, steps)
    return {
        "objective": losses.supervised(mlp.apply, task.loss, dropout=dropout),
        "rate": rate,
        "decay": decay,
        "rate_scales": dataclasses.replace(net, layers=layers, features=stage),
        "b2": 0.95,
    }


def fold_gains(net: MLP) -> MLP:
    """The same function in float32 and with fewer weights: the gains go into the first layer."""
    net = jax.tree.map(lambda weights: weights.astype(np.float32), net)
    stage = net.features
    if stage is None or stage.gain is None:
        return net
    net = mlp.with_layer(net, 0, weights=net.layers[0].weights * stage.gain[None])
    return dataclasses.replace(
        net, features=dataclasses.replace(stage, gain=None) if stage.waves else None
    )


def unfold_gains(net: MLP, task: Task) -> MLP:
    """The same function, in the form that `settings` trains."""
    if net.sparse:
        return net  # gains would be new weights
    none = np.zeros(0, np.float32)
    stage = net.features or features.Features(none, none, None, task.columns)
    gain = np.ones(net.layers[0].weights.shape[1], np.float32)
    return dataclasses.replace(net, features=dataclasses.replace(stage, gain=gain))


def job(
    key: Key,
    recipe: Recipe,
    task: Task,
    split: Split,
    batch_size: int,
    epochs: int,
    steps: int,
    patience: int | None = None,
) -> Job:
    """The training of a fresh network, whose `epochs` come to so many `steps`."""
    net = init(draws.fold(key, 0), recipe, task)
    batches = {"batch_size": batch_size} if task.solver.takes_batches else {}
    options = batches | settings(recipe, task, net, steps) | {"patience": patience}
    objective, validated = options.pop("objective"), split.valid is not None
    run = population.start(draws.fold(key, 1), net, validated, solver=task.solver, **options)
    return Job(run, epochs, objective, task.validation, *split)


def rescale_outputs(net: MLP, factor: Array, offset: Array = 0.0) -> MLP:
    """A network whose outputs are `factor * outputs + offset`."""
    last = net.layers[-1]
    if net.sparse and np.any(offset):  # in a bias that is absent, it would be one more weight
        return dataclasses.replace(rescale_outputs(net, factor), offset=tuple(offset.tolist()))
    changed = last.weights * np.reshape(factor, (-1, 1)), last.bias * factor + offset
    weights, bias = jax.tree.map(lambda array: array.astype(last.bias.dtype), changed)
    if net.features is not None and (slopes := net.features.slopes) is not None:
        trend = (slopes * np.reshape(factor, (-1, 1))).ravel().astype(bias.dtype)
        net = dataclasses.replace(net, features=dataclasses.replace(net.features, trend=trend))
    return mlp.with_layer(net, -1, weights=weights, bias=bias)
