"""The genetic search: how few units and connections do the job?

`search` breeds whole populations, trains them in parallel, and gives the best network at every
size. It runs on the host. `init`, `ask` and `tell` are a genetic algorithm alone, for any fitness.

>>> import jax
>>> import numpy as np
>>> from jaxnn import count_weights, losses
>>> x = np.linspace(0, 600, 200)[:, None]
>>> key, data = jax.random.key(0), (x, np.sin(x / 100))
>>> found = search(key, data, loss=losses.squared_error, max_weights=6, generations=2)
>>> count_weights(found.best) <= 6 and bool(abs(found.predict([[157.0]])[0, 0] - 1) < 0.1)
True
"""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

from jaxnn._runtime import draws
from jaxnn._runtime.records import Key, PyTree
from jaxnn.core.losses import Loss
from jaxnn.search import dense, distillation, racing, spaces
from jaxnn.search import generations as loop
from jaxnn.search.checkpoints import Checkpoint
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
from jaxnn.search.genes import Choice, Integer, Real
from jaxnn.search.results import Result, Trial
from jaxnn.search.settings import Settings
from jaxnn.search.sizes import count_inputs, count_multiply_adds, count_units
from jaxnn.search.spaces import MLPSpace, Space, SparseSpace
from jaxnn.tabular import problems
from jaxnn.tabular.problems import Problem

__all__ = [
    "Choice", "Integer", "MLPSpace", "Operators", "Real", "Result", "Space", "SparseSpace", "State",
    "Trial", "ask", "count_inputs", "count_multiply_adds", "count_units", "elitism",
    "gaussian_mutation", "init", "search", "tell", "tournament", "uniform_crossover",
]  # fmt: skip


def search(
    key: Key,
    data: PyTree,
    *,
    loss: Loss | None = None,
    space: SparseSpace | MLPSpace | Space | None = None,
    valid: PyTree = None,
    groups: Any = None,
    folds: int | None = None,
    generations: int | None = None,
    max_time: float | None = None,
    max_weights: float | None = None,
    size: Callable[[PyTree], float] | None = None,
    population_size: int | None = None,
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
        loss: one of `jaxnn.losses`, or your own. One that takes class numbers, and is lower where
            the class's own output is the largest, makes the task one of classes. Any other gets
            outputs and targets as equal tables. A `Space` has its own objective instead.
        space: what to explore. By default it is a `SparseSpace`: an ensemble of dense networks is
            trained first, and teaches sparse ones whose connections evolve.
        valid: rows to judge the candidates on. By default a tenth or a fifth of `data` is held out.
        groups: a label for each row; the rows of a group are held out together.
        folds: on how many hold-outs each dense candidate is trained and judged. The default is one,
            and up to five on small data, where a search would otherwise fit its validation rows.
        generations: the budget. By default it is 20 for sparse networks and 6 for others, or no
            limit if there is a `max_time`.
        max_time: a budget in seconds, compilation included.
        max_weights: no larger network is returned, and the effort goes to those within it.
        size: your own measure of a network's size, such as `count_inputs`, for the front and for
            `max_weights`. By default it is `count_weights`, or a `Space`'s own.
        population_size: the candidates in a generation; by default 64 sparse ones, or 16 others.
        epochs: for a dense candidate that is never dropped. By default each gets about the same
            arithmetic, within 15 to 300 epochs. On large data an epoch is a sample of the rows.
        batch_size: for dense candidates; by default 128, and less on small data.
        operators: selection, crossover, mutation and survival of genes. A `SparseSpace` holds those
            of connections, and these then serve the search for its teacher's recipes.
        checkpoint: a file that is written after each generation, and resumed from if it exists.
        progress: whether to show a bar; by default only on a terminal or in a notebook.
        devices: by default, every device of every process. All processes make the same call.

    Returns:
        A `Result`: `best`, `best_within(max_weights)`, `smallest(tolerance)`, `front`, `ensemble`
        and `trials`. After Ctrl-C it holds the candidates that were judged by then.
    """
    settings = Settings(
        groups=groups,
        folds=folds,
        generations=generations,
        max_time=max_time,
        max_weights=max_weights,
        size=size,
        population_size=population_size,
        epochs=epochs,
        batch_size=batch_size,
        operators=operators,
        checkpoint=checkpoint,
        progress=progress,
        devices=devices,
    )
    if isinstance(space, Space) and loss is None:
        return _search_own(key, space, data, valid, settings)
    if isinstance(space, Space) or loss is None:
        raise ValueError(
            "Pass either a loss, such as loss=losses.cross_entropy for classes or "
            "loss=losses.squared_error for numbers, or your own Space with its objective."
        )
    problem, units, groups = problems.prepare(data, valid, loss, groups)
    settings = dataclasses.replace(settings, groups=groups)
    found = search_table(key, problem, space, settings, with_ensemble=False)
    return dataclasses.replace(found.with_networks(units.restore), classes=units.classes)


def _search_own(key: Key, space: Space, data: PyTree, valid: PyTree, settings: Settings) -> Result:
    parts = ("init", "settings", "size", "finish", "report", "seeds")
    newer = {f"Space.{name}": repr(getattr(space, name)) for name in parts}
    space = spaces.with_typed_keys(space)
    course = racing.set_course(draws.fold(key, 0), space, data, valid, settings, settings.max_time)
    checkpoint = Checkpoint(settings.checkpoint)
    checkpoint.claim(loop.made_from(key, course, settings), newer)
    return loop.evolve(key, course, settings, settings.budget(loop.GENERATIONS), checkpoint)


def search_table(
    key: Key,
    problem: Problem,
    space: SparseSpace | MLPSpace | None,
    settings: Settings,
    with_ensemble: bool,
) -> Result:
    """`search` on an encoded table. The default space gives an ensemble, even if not asked to."""
    if not isinstance(space, SparseSpace | MLPSpace | None):
        raise ValueError(
            f"space must be a genetic.SparseSpace, a genetic.MLPSpace or None, but is {space!r}."
        )
    checkpoint = Checkpoint(settings.checkpoint)
    if space is None:  # a checkpoint of dense candidates goes on as it began
        space = MLPSpace() if checkpoint.lacks(distillation.MADE_FROM) else SparseSpace()
    if isinstance(space, MLPSpace):
        return dense.search(key, problem, space, settings, checkpoint, with_ensemble)
    return distillation.search(key, problem, space, settings, checkpoint)
