"""The genetic search: which network, and how small can it be?

`search` breeds whole populations, trains them in parallel, and selects on validation error and size
together. It runs on the host. `init`, `ask` and `tell` are the algorithm alone, for any fitness.

>>> import jax
>>> from jaxnn import losses
>>> x = np.linspace(0, 600, 200)[:, None]
>>> space = MLPSpace(depth=1, width=(1, 16), activation="tanh", waves=0)
>>> key, data = jax.random.key(0), (x, np.sin(x / 100))
>>> found = search(key, data, loss=losses.squared_error, space=space, generations=2)
>>> bool(abs(found.predict([[157.0]], found.smallest(tolerance=0.01))[0, 0] - 1) < 0.1)
True
"""

import dataclasses
import functools
import math
import os
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxnn.core import checks, draws
from jaxnn.core.arrays import next_power_of_two
from jaxnn.core.losses import Loss
from jaxnn.core.records import Key, PyTree
from jaxnn.search import checkpoints, generations, problems, racing
from jaxnn.search.evolution import (
    OPERATORS,
    Operators,
    State,
    ask,
    elitism,
    gaussian_mutation,
    init,
    tell,
    tournament,
    uniform_crossover,
)
from jaxnn.search.generations import Budget
from jaxnn.search.genes import Choice, Integer, Real
from jaxnn.search.problems import Problem
from jaxnn.search.results import Result, Trial
from jaxnn.search.spaces import MLPSpace, Space
from jaxnn.training import recipe
from jaxnn.training.trainer import Trainer

__all__ = [
    "Choice", "Integer", "MLPSpace", "Operators", "Real", "Result", "Space", "State", "Trial",
    "ask", "elitism", "gaussian_mutation", "init", "search", "tell", "tournament",
    "uniform_crossover",
]  # fmt: skip

GENERATIONS = 6
_VALID_FRACTION = 0.2
_MOST_EPOCH_ROWS, _MOST_EPOCH_NUMBERS = 2**15, 2**20


def search(
    key: Key,
    data: PyTree,
    *,
    loss: Loss | None = None,
    space: MLPSpace | Space | None = None,
    valid: PyTree = None,
    groups: Any = None,
    folds: int | None = None,
    generations: int | None = None,
    max_time: float | None = None,
    population_size: int = 16,
    epochs: int | None = None,
    batch_size: int | None = None,
    operators: Operators = OPERATORS,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
    devices: Sequence[Any] | None = None,
) -> Result:
    """Evolves networks for `data`.

    Args:
        key: fixes the result on the same devices, unless `max_time` cuts in.
        data: `(x, y)` or `(x, y, sample_weight)` in any unit, with labels of any kind. With your
            own `Space`, any pytree of arrays, used as it is.
        loss: one of `jaxnn.losses`, or your own, which gets outputs and targets as equal tables.
            A `Space` has its own objective instead.
        space: what to explore; by default `MLPSpace()`.
        valid: rows to judge the candidates on. By default a fifth of `data` is held out.
        groups: a label for each row; the rows of a group are held out together.
        folds: on how many hold-outs each candidate is trained and judged. The default is one, and
            up to five on small data, where a search would otherwise fit its validation rows.
        generations: the budget; by default 6, or no limit if there is a `max_time`.
        max_time: a budget in seconds, compilation included.
        population_size: the candidates in a generation.
        epochs: for a candidate that is never dropped. By default each gets about the same amount
            of arithmetic, within 15 to 300 epochs. On large data an epoch is a sample of the rows.
        batch_size: by default 128, and less on small data.
        operators: selection, crossover, mutation and survival.
        checkpoint: a file that is written after each generation, and resumed from if it exists.
        progress: whether to show a bar; by default only on a terminal or in a notebook.
        devices: by default, every device of every process. All processes make the same call.

    Returns:
        A `Result`: `best`, `front`, `smallest(tolerance)` and `trials`. After Ctrl-C it holds the
        candidates that were judged by then.
    """
    budget = make_budget(generations, max_time)
    space = MLPSpace() if space is None else space
    if isinstance(space, MLPSpace) == (loss is None):
        raise ValueError(
            "Pass either a loss, such as loss=losses.cross_entropy for classes or "
            "loss=losses.squared_error for numbers, or your own Space with its objective."
        )
    if isinstance(space, MLPSpace):
        assert loss is not None
        problem = problems.prepare(data, valid, loss, space)
    else:
        problem = Problem(problems.with_typed_keys(space), data, valid)
    course = set_course(key, problem, groups, max_time, epochs, folds, batch_size, devices)
    found = evolve(key, course, budget, population_size, checkpoint, progress, operators)
    return dataclasses.replace(found, classes=problem.classes)


def make_budget(generations: int | None, max_time: float | None) -> Budget:
    if generations is not None:
        checks.check_count(generations, "generations")
    if max_time is None:
        return Budget(generations or GENERATIONS, math.inf)
    if not 0 < max_time < math.inf:
        raise ValueError(f"max_time must be a positive number of seconds, but is {max_time!r}.")
    return Budget(generations or math.inf, time.monotonic() + max_time)


def set_course(
    key: Key,
    problem: Problem,
    groups: Any,
    max_time: float | None,
    epochs: int | None,
    folds: int | None = None,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
) -> racing.Course:
    """Checks the data, holds rows out, and fills in the defaults that `search` describes."""
    for name, value in (("folds", folds), ("epochs", epochs), ("batch_size", batch_size)):
        if value is not None:
            checks.check_count(value, name)
    space = problem.space
    objective = space.score or space.objective
    data, rows = checks.host_data(problem.data, "data", objective)
    valid = (
        None if problem.valid is None else checks.host_data(problem.valid, "valid", objective)[0]
    )
    folds = folds or (1 if valid is not None else int(np.clip(3000 // rows, 1, 5)))
    held = problems.hold_out(
        draws.fold(key, 0), objective, data, valid, groups, folds, _VALID_FRACTION
    )

    numbers_in_row = max(sum(leaf.size for leaf in jax.tree.leaves(data)) // rows, 1)
    affordable = next_power_of_two(_MOST_EPOCH_NUMBERS // numbers_in_row)
    most_rows = int(np.clip(affordable, 1024, _MOST_EPOCH_ROWS))
    effort = 0.2 if max_time is None else float(np.clip(max_time / 80, 0.1, 30))
    batch_size = batch_size or recipe.batch_size(rows)
    trainer = Trainer(
        data, valid, devices=devices, activations=space.activations, epoch_rows=most_rows
    )
    held = racing.thinned(held, most_rows)
    return racing.Course(space, trainer, held, most_rows, batch_size, epochs, effort)


def evolve(
    key: Key,
    course: racing.Course,
    budget: Budget,
    population_size: int,
    checkpoint: str | os.PathLike[str] | None,
    show: bool | None,
    operators: Operators = OPERATORS,
) -> Result:
    """Runs the search on a course, from the checkpoint if there is one."""
    space, trainer = course.space, course.trainer
    state = init(draws.fold(key, 1), space.genes, population_size, space.seeds)
    progress = checkpoints.Progress(state, (), np.zeros((0, len(racing.RUNGS))), ())
    save: Any = lambda progress: None  # noqa: E731
    if checkpoint is not None:
        made_from = {
            "data": (trainer.data, trainer.valid),
            "random key": draws.words(key),
            "validation rows": course.folds,
            "genes": repr(space.genes),
            "functions": repr((space.objective, space.score, space.inherit, operators)),
            "population size": population_size,
            "epochs": course.epochs,
            "batch size": course.batch_size,
        }
        fingerprint = {name: checkpoints.digest(value) for name, value in made_from.items()}
        progress = checkpoints.resume(checkpoint, progress, space, fingerprint)
        save = functools.partial(checkpoints.update, checkpoint, fingerprint=fingerprint)
    trainer.groups = list(progress.groups)
    return generations.run(draws.fold(key, 2), course, progress, operators, budget, save, show)
