"""Turns what a search learnt into the most accurate model: its best recipes, trained anew.

A search's own networks all missed the same rows, and were picked for doing well on them. These
members each miss other rows, and are not selected at all, so their average cannot fit the hold-out.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from jaxnn.core import draws
from jaxnn.core.records import Key
from jaxnn.core.splits import Split
from jaxnn.core.status import Status
from jaxnn.structure import racing, results, spaces
from jaxnn.structure.generations import Budget
from jaxnn.structure.racing import Course
from jaxnn.structure.results import Result
from jaxnn.training import placement, recipe
from jaxnn.training.chunks import Job
from jaxnn.training.recipe import Recipe, Task
from jaxnn.training.trainer import Trainer

MEMBERS = 8
MOST_MEMBERS = 32  # more add time to every prediction, and nothing to its accuracy
_RECIPES = 4


def best_recipes(found: Result) -> list[Recipe]:
    """The first seed, which suits most tables, and the best that owe nothing to a parent's weights."""
    sound = [trial for trial in found.trials if trial.outcome != results.DIVERGED]
    ranked = (
        sorted((trial for trial in sound if not trial.inherited), key=lambda trial: trial.score)
        or sound
    )
    close = [trial for trial in ranked if trial.score <= 1.25 * ranked[0].score][: _RECIPES - 1]
    chosen = [*close, *sound[:1]] if sound[0].generation == 0 else close
    return [spaces.as_recipe(trial.candidate) for trial in chosen]


def _epochs(course: Course, task: Task, chosen: Recipe, seconds: float) -> int:
    """As many as `seconds` of counted work buy, but not so many that they only overfit."""
    if course.epochs is not None:
        return course.epochs
    usual = recipe.epochs(course.rows_in_epoch(course.folds[0]))
    if seconds == math.inf:
        return usual
    affordable = seconds / course.epoch_seconds(recipe.init(draws.from_seed(0), chosen, task))
    return int(np.clip(affordable, 15, 3 * usual))


def train(
    key: Key,
    recipes: Sequence[Recipe],
    task: Task,
    course: Course,
    splits: Sequence[Split],
    trainer: Trainer,
    budget: Budget,
    done: list[Job],
    on_progress: Callable[[float], None],
) -> None:
    """Trains a member on each split, or on as many as time allows, and adds them to `done`."""
    seconds = budget.seconds_left()
    at_once = max(placement.least_chunks(trainer.devices), _RECIPES)
    each = seconds * placement.least_chunks(trainer.devices) / MEMBERS / 2
    plans = enumerate(zip(racing.thinned(splits, course.most_rows), itertools.cycle(recipes)))
    trainer.reuse = 2.0
    while budget.seconds_left() > 0 and (batch := list(itertools.islice(plans, at_once))):
        jobs = []
        for number, (split, chosen) in batch:
            epochs = _epochs(course, task, chosen, each)
            steps = epochs * course.batches_on(split)
            jobs.append(
                recipe.job(
                    draws.fold(key, number), chosen, task, split, epochs, course.batch_size, steps
                )
            )
        try:
            trainer.advance(
                jobs,
                budget.deadline,
                lambda share, n=len(jobs): on_progress(share * n / len(splits)),
            )  # type: ignore[misc]
        finally:
            done += [
                job
                for job in jobs
                if job.run.epochs == job.until and job.run.status != Status.DIVERGED
            ]
