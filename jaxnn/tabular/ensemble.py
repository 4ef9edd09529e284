"""The averaged, calibrated perceptrons of `MLPClassifier` and `MLPRegressor`, as functions.

>>> from jaxnn import losses
>>> x = np.random.default_rng(0).normal(size=(200, 2))
>>> trained = fit(jax.random.key(0), (x, x[:, 0] > x[:, 1]), loss=losses.cross_entropy)
>>> trained.classes[apply(trained, [[2.0, 0.0], [0.0, 2.0]]).argmax(axis=1)].tolist()
[True, False]
"""

import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import population
from jaxnn._runtime import draws
from jaxnn._runtime.arrays import round_up
from jaxnn._runtime.progress import ProgressBar
from jaxnn._runtime.records import Key, PyTree, record, static
from jaxnn.core import activations, checks, losses
from jaxnn.core.activations import Activation
from jaxnn.core.losses import Loss
from jaxnn.core.splits import Split
from jaxnn.core.status import Status
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP
from jaxnn.population.solvers import BACKPROP, Marquardt, Solver
from jaxnn.tabular import averaging, holdout, problems, recipe, scoring
from jaxnn.tabular.recipe import Recipe, Task
from jaxnn.training.run_state import History, Run

__all__ = ["Ensemble", "Settings", "apply", "fit"]

_SPARE_INPUTS = 8  # folds differ in their rare categories; rounded up, they share a program
_MARQUARDT_PATIENCE = 25


@record
class Ensemble:
    """What `fit` gives.

    Attributes:
        networks: the members. They take and give the units of the data.
        histories: a `backprop.History` for each.
        link: turns a member's outputs into what is averaged: "softmax", "logistic" or "identity".
        labels: the class of each output, or None.
    """

    networks: tuple[MLP, ...]
    histories: tuple[History, ...]
    link: str = static()
    labels: tuple[Any, ...] | None = static(default=None)

    @property
    def classes(self) -> np.ndarray | None:
        """`labels` as an array."""
        return None if self.labels is None else np.array(self.labels)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """How the members are made. `MLPClassifier` describes each, and None stands for its "auto"."""

    hidden: Sequence[int] | None = None
    activation: Activation | Sequence[Activation] | None = None
    members: int = 8
    rate: float | None = None
    decay: float = Recipe.decay
    dropout: float = Recipe.dropout
    waves: int | None = None
    batch_size: int | None = None
    epochs: int | None = None
    early_stopping: bool = True
    validation_fraction: float = 0.1
    patience: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        for name, least in (("waves", 0), ("batch_size", 1), ("epochs", 1), ("patience", 1)):
            if getattr(self, name) is not None:
                checks.check_count(getattr(self, name), name, least)
        checks.check_count(self.members, "members")
        checks.check_number(self.dropout, "dropout", below=1)
        checks.check_number(self.validation_fraction, "validation_fraction", positive=True, below=1)

    def recipe(self, task: Task) -> Recipe:
        """The task's default recipe, with these settings."""
        made = recipe.default(task, None if self.hidden is None else tuple(self.hidden))
        functions: Any = self.activation or made.activations
        is_each = isinstance(functions, tuple | list)
        return dataclasses.replace(
            made,
            activations=tuple(functions) if is_each else (functions,) * len(made.hidden),
            rate=made.rate if self.rate is None else float(self.rate),
            decay=float(self.decay),
            dropout=float(self.dropout),
            waves=made.waves if self.waves is None else self.waves,
        )


def input_width(numbers: int, inputs: int, solver: Solver) -> int:
    """The columns to encode, of which the first are `numbers`; those beyond `inputs` are zeros."""
    return numbers + round_up(inputs - numbers, _SPARE_INPUTS if solver.takes_batches else 1)


def _without_spare_inputs(net: MLP, used: int) -> MLP:
    net = recipe.fold_gains(net)
    weights = np.delete(net.layers[0].weights, slice(used, net.sizes[0]), axis=1)
    return mlp.with_layer(net, 0, weights=weights)


def not_diverged(runs: Sequence[Run]) -> list[int]:
    """The numbers of the runs that did not diverge, or of all if each did."""
    kept = [number for number, run in enumerate(runs) if run.status != Status.DIVERGED]
    if len(kept) < len(runs):
        from sklearn.exceptions import ConvergenceWarning

        outcome = "They are left out" if kept else "Their last good weights are kept"
        warnings.warn(
            f"Training diverged for {len(runs) - len(kept)} of {len(runs)} networks. "
            f"{outcome}. Lower the rate (an estimator's learning_rate_init).",
            ConvergenceWarning,
            stacklevel=4,
        )
    return kept or list(range(len(runs)))


def _splits(key: Key, problem: problems.Problem, settings: Settings, groups: Any) -> list[Split]:
    task, data, valid = problem.task, problem.data, problem.valid
    needs_rows = settings.early_stopping and task.solver != Marquardt(bayesian=True)
    if not needs_rows and valid is None:
        return [Split(np.arange(len(data[1]), dtype=np.int32), None)] * settings.members
    share = settings.validation_fraction
    return holdout.split_data(key, task.validation, data, valid, groups, settings.members, share)


def fit_encoded(
    key: Key, problem: problems.Problem, settings: Settings, groups: Any
) -> tuple[Ensemble, list[np.ndarray]]:
    """`fit` on a table that is on a unit scale already. Also gives each member's held-out rows."""
    task, data, valid, n_rows = problem.task, problem.data, problem.valid, len(problem.data[1])
    chosen = settings.recipe(task)
    task = recipe.with_trend(task, data) if chosen.waves else task
    batch_size = settings.batch_size or recipe.batch_size(n_rows)
    epochs = settings.epochs or recipe.epochs(n_rows, task.solver)
    splits = _splits(draws.fold(key, 0), problem, settings, groups)
    patience = settings.patience or (_MARQUARDT_PATIENCE if task.solver == Marquardt() else None)
    if problem.judge and splits[0].valid is None:
        raise ValueError(
            "scoring picks an epoch on validation rows, and there are none. Pass X_val and y_val, "
            "or use early_stopping=True and a solver other than 'bayesian'."
        )
    jobs = []
    for number, split in enumerate(splits):
        steps = epochs * math.ceil(len(split.train) / batch_size)
        own_key = draws.fold(key, 1, number)
        jobs.append(recipe.job(own_key, chosen, task, split, batch_size, epochs, steps, patience))
    executor = population.Executor(data, valid, solver=task.solver)
    with ProgressBar(settings.progress, "Training") as bar:
        runs = [
            job.run
            for job in scoring.advance(executor, jobs, problem.judge, on_progress=bar.advance)
        ]
    kept = not_diverged(runs)
    nets = [_without_spare_inputs(runs[i].params, len(problem.sources)) for i in kept]
    trained = Ensemble(
        averaging.calibrated(nets, [splits[i] for i in kept], data, valid, task),
        tuple(runs[i].history for i in kept),
        "softmax" if task.has_classes else "logistic" if task.is_classification else "identity",
    )
    return trained, [problem.held_out(splits[i]) for i in kept]


def fit(
    key: Key,
    data: PyTree,
    *,
    loss: Loss,
    valid: PyTree = None,
    groups: Any = None,
    solver: Solver = BACKPROP,
    **settings: Any,
) -> Ensemble:
    """Trains perceptrons that need no tuning, each with other rows held out. It runs on the host.

    Args:
        key: fixes the result on the same devices.
        data, loss, valid, groups: as in `genetic.search`. The data may be in any unit.
        solver: `population.Backprop()`, or for squared errors `population.Marquardt()`.
        **settings: `hidden`, `members`, `rate`, `epochs` and the other fields of `Settings`.

    Returns:
        An `Ensemble`, for `apply`.

    >>> from jaxnn import losses
    >>> x = np.linspace(0, 1000, 100)[:, None]
    >>> trained = fit(jax.random.key(0), (x, 3 * x), loss=losses.squared_error, members=2)
    >>> round(float(apply(trained, [500.0])[0]), -1)
    1500.0
    """
    chosen = Settings(**settings)
    problem, units, groups = problems.prepare(data, valid, loss, groups)
    task = dataclasses.replace(problem.task, solver=solver)
    if not solver.takes_batches and task.loss is not losses.squared_error:
        raise ValueError(f"{solver} needs loss=losses.squared_error, but it is {loss!r}.")
    found, _ = fit_encoded(key, dataclasses.replace(problem, task=task), chosen, groups)
    labels = None if units.classes is None else tuple(units.classes.tolist())
    networks = tuple(map(units.restore, found.networks))
    return dataclasses.replace(found, networks=networks, labels=labels)


def apply(ensemble: Ensemble, x: Any) -> jax.Array:
    """The members' mean probabilities, or their mean outputs. It works under `jit` and `grad`.

    Args:
        ensemble: from `fit`.
        x: shaped (..., inputs).

    Returns:
        An array shaped (..., outputs).

    >>> nets = tuple(mlp.from_weights([[[w]]], [[0.0]]) for w in (1.0, 3.0))
    >>> apply(Ensemble(nets, (), "identity"), [2.0]).tolist()
    [4.0]
    """
    link = jax.nn.softmax if ensemble.link == "softmax" else activations.get(ensemble.link)
    return jnp.mean(jnp.stack([link(mlp.apply(net, x)) for net in ensemble.networks]), axis=0)
