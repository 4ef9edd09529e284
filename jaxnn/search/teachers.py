"""The dense networks of the default search: the teacher, and the ensemble that predicts.

A short search chooses their recipes. Neither it nor the teacher sees the rows that judge the
evolved networks. The ensemble is the teacher, and more members that learn from those rows too.
"""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import Key
from jaxnn.search import bagging, generations, racing, spaces
from jaxnn.search.bagging import Bag
from jaxnn.search.checkpoints import Checkpoint
from jaxnn.search.results import Trial
from jaxnn.search.settings import Budget, Settings
from jaxnn.search.spaces import MLPSpace, Space
from jaxnn.tabular import recipe
from jaxnn.tabular.problems import Problem
from jaxnn.tabular.recipe import Recipe, Task

_POPULATION, _GENERATIONS = 8, 3  # of the search for recipes; under a time limit alone, any number
_RECIPES_END, _TEACHER_ENDS = 0.5, 0.72  # as shares of the time for dense networks
_MOST_TEACHERS = 12
_FEW_ROWS = 1500
_WIDE = 1000  # inputs; with more, even a few rows are too dear to judge a recipe on several folds


def _recipes(task: Task, rows: int) -> Space:
    """Variations of the default recipe.

    On many rows they have its shape, so that all share one program. On a few, a small network
    without waves is often the best, and there is time to find out.
    """
    usual = recipe.default(task)
    space = MLPSpace(
        depth=len(usual.hidden),
        width=usual.hidden[0],
        activation=("silu", "selu"),
        waves=usual.waves,
        frequency=(0.03, 2.0),
        inherit=False,
    )
    if rows <= _FEW_ROWS and task.n_inputs <= _WIDE:
        space = dataclasses.replace(
            space,
            depth=(1, space.depth),
            width=(8, space.width),
            equal_widths=True,
            activation=(*space.activation, "relu"),
            waves=sorted({0, usual.waves}),
        )
    return dataclasses.replace(space.build(task), size=lambda net: 1)


def _chosen(trials: Sequence[Trial], task: Task) -> list[Recipe]:
    """The best recipes. A smaller shape got more epochs, so it must beat the default shape."""
    usual = recipe.default(task)

    def is_usual(trial: Trial) -> bool:
        tried = spaces.as_recipe(trial.candidate)
        return (tried.hidden, tried.waves) == (usual.hidden, usual.waves)

    to_beat = min((trial.standing for trial in trials if is_usual(trial)), default=math.inf)
    if to_beat == math.inf:  # time ran out before it was judged
        return [usual]
    return bagging.best_recipes([t for t in trials if is_usual(t) or t.standing < to_beat])


def _budget(settings: Settings, share: float) -> Budget:
    """Up to this share of the dense networks' time: 8 s of 12, 13 s of 30, or a third of more."""
    if settings.max_time is None:
        return Budget(_GENERATIONS, math.inf)
    seconds = settings.max_time * np.clip(2.4 / math.sqrt(settings.max_time), 1 / 3, 0.7)
    generations = _GENERATIONS if settings.generations else math.inf
    return Budget(generations, settings.started + share * float(seconds))


def train(
    key: Key, problem: Problem, rows: np.ndarray, settings: Settings, checkpoint: Checkpoint
) -> tuple[Bag, Bag]:
    """The teacher, which learns from `rows` alone, and the ensemble; from the checkpoint if there.

    Under `max_weights` no ensemble is wanted, and the teacher stands for it.
    """
    if "teacher" in checkpoint.sections:
        return Bag(**checkpoint.sections["teacher"]), Bag(**checkpoint.sections["ensemble"])
    task = recipe.with_trend(problem.task, problem.data, rows)
    wants_ensemble = settings.max_weights is None
    population = min(settings.population_size or _POPULATION, _POPULATION)
    folds = settings.folds or (1 if task.n_inputs > _WIDE else None)
    settings = dataclasses.replace(
        settings, max_weights=None, size=None, population_size=population, folds=folds
    )

    budget = _budget(settings, _RECIPES_END)
    seconds = settings.max_time and budget.deadline - settings.started
    space = _recipes(task, len(problem.data[0]))
    course = racing.set_course(
        draws.fold(key, 0), space, problem.data, None, settings, seconds, rows, problem.scorer
    )
    found = generations.evolve(key, course, settings, budget, checkpoint, "Choosing recipes")
    recipes = _chosen(found.trials, task)
    order = bagging.Order(found, recipes, task, settings, "Training the teacher", _MOST_TEACHERS)
    teacher = ensemble = bagging.train(
        draws.fold(key, 3), order, course, _budget(settings, _TEACHER_ENDS)
    )
    if wants_ensemble and not teacher.interrupted:
        room = bagging.MOST_MEMBERS - len(teacher.networks)
        order = dataclasses.replace(order, description="Training the ensemble", most=room)
        course = racing.on_all_rows(course, problem.valid, problem.judge)
        ensemble = bagging.train(draws.fold(key, 4), order, course, _budget(settings, 1), teacher)
    if not ensemble.interrupted:
        checkpoint.update(teacher=vars(teacher), ensemble=vars(ensemble))
    return teacher, ensemble
