"""Turns what a search learnt into the most accurate model: its best recipes, trained anew.

A search's own networks all missed the same rows, and were picked for doing well on them. These
members each miss other rows, and are not selected at all, so their average cannot fit the hold-out.
"""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Iterator

import numpy as np

from jaxnn.core import draws
from jaxnn.core.progress import ProgressBar
from jaxnn.core.records import Key
from jaxnn.core.splits import Split
from jaxnn.core.status import Status
from jaxnn.networks.mlp import MLP
from jaxnn.search import problems, results, spaces
from jaxnn.search.racing import Course
from jaxnn.search.results import Result
from jaxnn.search.settings import Budget, Settings
from jaxnn.tabular import ensembles
from jaxnn.training import recipe
from jaxnn.training.chunks import Job
from jaxnn.training.recipe import Recipe, Task

MEMBERS = 8
MOST_MEMBERS = 32  # each adds time to every prediction
_RECIPES = 4
_VALID_FRACTION = 0.1
_OVERTIME = 0.3  # seconds, to finish members that would otherwise be lost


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


@dataclasses.dataclass(frozen=True)
class Bag:
    """Calibrated networks to average, and whether Ctrl-C cut their training short."""

    networks: tuple[MLP, ...]
    interrupted: bool


def _train_members(
    key: Key,
    recipes: list[Recipe],
    task: Task,
    course: Course,
    splits: list[Split],
    budget: Budget,
    bar: ProgressBar,
) -> Iterator[Job]:
    """Yields each member's job as it starts, for as long as there is time to finish it."""
    trainer, seconds = course.trainer, budget.seconds_left()
    workers = MEMBERS if seconds == math.inf else min(trainer.workers(), MEMBERS)
    seconds_each = seconds * workers / MEMBERS / 1.3  # counted costs run short of real ones
    plans, trainer.reuse, needed = list(zip(splits, itertools.cycle(recipes))), 2.0, 0.0
    for first in range(0, len(plans), workers):
        if (seconds := budget.seconds_left()) <= needed:
            return
        jobs = []
        for number, (split, chosen) in enumerate(plans[first : first + workers], first):
            epochs = _epochs(course, task, chosen, seconds_each)
            steps, own_key = epochs * course.batches_on(split), draws.fold(key, number)
            jobs.append(recipe.job(own_key, chosen, task, split, epochs, course.batch_size, steps))
        yield from jobs
        trainer.advance(
            jobs, budget.deadline + _OVERTIME, lambda x: bar.advance(x * workers / len(plans))
        )
        needed = (seconds - budget.seconds_left() - _OVERTIME) / 2


def train(
    key: Key,
    found: Result,
    task: Task,
    course: Course,
    settings: Settings,
    budget: Budget,
    description: str,
    earlier: tuple[MLP, ...] = (),
) -> Bag:
    """Adds `MEMBERS` networks to the `earlier` ones, or as many as a time limit allows.

    Ctrl-C keeps those that are done. The search's own best make up a shortage.
    """
    data, valid, jobs = course.trainer.data, course.trainer.valid, []
    interrupted = found.ended_by == "interrupt"
    count = MEMBERS if budget.deadline == math.inf else max(MOST_MEMBERS - len(earlier), MEMBERS)
    if not interrupted:
        with ProgressBar(settings.progress, description) as bar:
            try:
                splits = problems.hold_out(
                    key,
                    task.validation,
                    data,
                    valid,
                    settings.groups,
                    count,
                    _VALID_FRACTION,
                    course.rows,
                )
                splits = problems.thinned(splits, course.most_rows)
                for job in _train_members(
                    key, best_recipes(found), task, course, splits, budget, bar
                ):
                    jobs.append(job)
                bar.advance(1)
            except KeyboardInterrupt:
                warnings.warn("Interrupted: the model is made of what was done.", stacklevel=2)
                interrupted = True

    done = [
        job for job in jobs if job.run.epochs == job.until and job.run.status != Status.DIVERGED
    ]
    nets = [recipe.fold_gains(job.run.params) for job in done]
    splits = [Split(job.rows, job.valid_rows) for job in done]
    if not earlier and len(nets) < MEMBERS // 2:
        nets += min((t for t in found.trials if t.networks), key=lambda t: t.score).networks
        splits += course.folds
    calibrated = ensembles.calibrated(nets, splits, data, valid, task) if nets else ()
    return Bag((*earlier, *calibrated), interrupted)
