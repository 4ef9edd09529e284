"""The dense networks of the default search: the teacher, and the ensemble that predicts.

A short search chooses the recipes. It and the teacher never see the rows that judge the evolved
networks. The ensemble's other members learn from those rows too.
"""

import dataclasses
import math

import numpy as np

from jaxnn.core import draws
from jaxnn.core.records import Key
from jaxnn.networks.mlp import MLP
from jaxnn.search import bagging, generations, racing
from jaxnn.search.checkpoints import Checkpoint
from jaxnn.search.problems import Problem
from jaxnn.search.settings import Settings
from jaxnn.search.spaces import MLPSpace, Space
from jaxnn.training import recipe
from jaxnn.training.recipe import Task

_POPULATION, _GENERATIONS = 8, 3  # of the search for recipes; under a time limit, any number
_RECIPE_SHARE, _TEACHER_SHARE = 0.45, 0.4  # of the time that is left for dense networks
_WITHOUT_ENSEMBLE = 0.7  # of that time


@dataclasses.dataclass(frozen=True)
class Dense:
    """Calibrated networks. The `ensemble` includes the `teacher`."""

    teacher: tuple[MLP, ...]
    ensemble: tuple[MLP, ...]
    interrupted: bool = False


def _recipes(task: Task) -> Space:
    """Variations of the default recipe. They have its shape, so that all share one program."""
    usual = recipe.default(task)
    space = MLPSpace(
        depth=len(usual.hidden),
        width=usual.hidden[0],
        activation=("silu", "selu"),
        waves=usual.waves,
        frequency=(0.03, 2.0),
        inherit=False,
    )
    return dataclasses.replace(space.build(task), size=lambda net: 1)


def _time_share(max_time: float | None) -> float:
    """Of a short search, most of the time goes to the dense networks, and of a long one a third."""
    return 1.0 if max_time is None else float(np.clip(2.6 / math.sqrt(max_time), 1 / 3, 0.75))


def train(
    key: Key, problem: Problem, rows: np.ndarray, settings: Settings, checkpoint: Checkpoint
) -> Dense:
    """Trains the dense networks, or finds them in the checkpoint. The teacher learns from `rows`."""
    if "dense" in checkpoint.sections:
        return Dense(*checkpoint.sections["dense"])
    task, wants_ensemble = problem.task, settings.max_weights is None
    budget = dataclasses.replace(settings, generations=None).budget(_GENERATIONS)
    budget = budget.share(_time_share(settings.max_time) * (wants_ensemble or _WITHOUT_ENSEMBLE))
    population = min(settings.population_size or _POPULATION, _POPULATION)
    settings = dataclasses.replace(
        settings, max_weights=None, size=None, population_size=population
    )

    for_recipes = budget.share(_RECIPE_SHARE / (wants_ensemble or _WITHOUT_ENSEMBLE))
    space = _recipes(task)
    seconds = settings.max_time and for_recipes.seconds_left()
    course = racing.set_course(
        draws.fold(key, 0), space, problem.data, None, settings, seconds, rows
    )
    found = generations.evolve(key, course, settings, for_recipes, checkpoint, "Choosing recipes")
    for_teacher = budget.share(_TEACHER_SHARE if wants_ensemble else 1)
    teacher = bagging.train(
        draws.fold(key, 3), found, task, course, settings, for_teacher, "Training the teacher"
    )
    dense = Dense(teacher.networks, teacher.networks, teacher.interrupted)
    if wants_ensemble and not dense.interrupted:
        course = racing.on_all_rows(course, problem.valid)
        others = bagging.train(
            draws.fold(key, 4),
            found,
            task,
            course,
            settings,
            budget,
            "Training the ensemble",
            teacher.networks,
        )
        dense = Dense(teacher.networks, others.networks, others.interrupted)
    if not dense.interrupted:
        checkpoint.update(dense=(dense.teacher, dense.ensemble))
    return dense
