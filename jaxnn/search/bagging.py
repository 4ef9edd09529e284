"""Turns what a search learnt into the most accurate model: its best recipes, trained anew.

A search's own networks all missed the same rows, and were picked for doing well on them. These
members each miss other rows, and are not selected at all, so their average cannot fit the hold-out.
"""

import itertools
import math
import warnings
from typing import Any

import numpy as np

from jaxnn.core import draws
from jaxnn.core.progress import ProgressBar
from jaxnn.core.records import Key
from jaxnn.core.splits import Split
from jaxnn.core.status import Status
from jaxnn.search import problems, racing, results, spaces
from jaxnn.search.generations import Budget
from jaxnn.search.racing import Course
from jaxnn.search.results import Result
from jaxnn.training import recipe
from jaxnn.training.chunks import Job
from jaxnn.training.recipe import Recipe, Task

MEMBERS = 8
MOST_MEMBERS = 32  # each adds time to every prediction
_RECIPES = 4
_VALID_FRACTION = 0.1


def best_recipes(found: Result) -> list[Recipe]:
    """The first seed, which suits most tables, and the best that did not inherit weights."""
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
    found: Result,
    task: Task,
    course: Course,
    groups: Any,
    budget: Budget,
    show: bool | None,
) -> list[Job]:
    """Trains `MEMBERS` networks, or as many as a time limit allows. Ctrl-C keeps those done."""
    trainer, seconds = course.trainer, budget.seconds_left()
    count = MEMBERS if seconds == math.inf else MOST_MEMBERS
    splits = problems.hold_out(
        key, task.validation, trainer.data, trainer.valid, groups, count, _VALID_FRACTION
    )
    plans = enumerate(
        zip(racing.thinned(splits, course.most_rows), itertools.cycle(best_recipes(found)))
    )
    workers = MEMBERS if seconds == math.inf else min(trainer.workers(), MEMBERS)
    seconds_each = seconds * workers / MEMBERS / 2  # counted costs run short of real ones

    def job(number: int, split: Split, chosen: Recipe) -> Job:
        epochs = _epochs(course, task, chosen, seconds_each)
        steps = epochs * course.batches_on(split)
        own_key = draws.fold(key, number)
        return recipe.job(own_key, chosen, task, split, epochs, course.batch_size, steps)

    jobs: list[Job] = []
    trainer.reuse, at_once = 2.0, max(workers, _RECIPES)
    with ProgressBar(show, "Training the best") as bar:
        try:
            while budget.seconds_left() > 0 and len(jobs) < count:
                batch = [job(number, *plan) for number, plan in itertools.islice(plans, at_once)]
                jobs += batch
                trainer.advance(batch, budget.deadline, lambda x: bar.advance(x * at_once / count))
            bar.advance(1)
        except KeyboardInterrupt:
            warnings.warn("Interrupted: the model is made of what was done.", stacklevel=2)
    return [j for j in jobs if j.run.epochs == j.until and j.run.status != Status.DIVERGED]
