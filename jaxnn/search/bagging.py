"""Turns what a search learnt into the most accurate model: its best recipes, trained anew.

A search's own networks all missed the same rows, and were picked for doing well on them. These
members each miss other rows, and are not selected at all, so their average cannot fit the hold-out.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.progress import ProgressBar
from jaxnn._runtime.records import Key
from jaxnn.core.splits import Split
from jaxnn.core.status import Status
from jaxnn.networks.mlp import MLP
from jaxnn.population import Interrupted, Job
from jaxnn.search import interrupts, results, spaces
from jaxnn.search.racing import Course
from jaxnn.search.results import Result, Trial
from jaxnn.search.settings import Budget, Settings
from jaxnn.tabular import averaging, holdout, recipe, scoring
from jaxnn.tabular.recipe import Recipe, Task

MEMBERS = 8
MOST_MEMBERS = 32  # each adds time to every prediction
_RECIPES = 4
_VALID_FRACTION = 0.1
_OVERTIME = 0.3  # seconds, to finish members that would otherwise be lost


def best_recipes(trials: Sequence[Trial]) -> list[Recipe]:
    """The first seed, which suits most tables, and the best that did not inherit weights."""
    sound = [trial for trial in trials if trial.outcome != results.DIVERGED]
    fresh = [trial for trial in sound if not trial.inherited]
    ranked = sorted(fresh, key=lambda trial: (trial.standing, trial.score)) or sound
    bar = ranked[0].standing + 0.25 * abs(ranked[0].standing)
    close = [trial for trial in ranked if trial.standing <= bar][: _RECIPES - 1]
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
class Order:
    """What to train: `recipes` from a search, as at `most` so many members if time allows."""

    found: Result
    recipes: Sequence[Recipe]
    task: Task
    settings: Settings
    description: str
    most: int = MOST_MEMBERS


@dataclasses.dataclass(frozen=True)
class Bag:
    """Calibrated networks to average.

    Attributes:
        epochs, held_rows: for each, how long it trained, and the rows that it did not learn from.
        interrupted: whether Ctrl-C cut the training short.
    """

    networks: tuple[MLP, ...] = ()
    epochs: tuple[int, ...] = ()
    interrupted: bool = False
    held_rows: tuple[np.ndarray, ...] = ()


def _train_members(
    key: Key, order: Order, course: Course, budget: Budget, jobs: list[Job], bar: ProgressBar
) -> None:
    """Adds the members to `jobs` as they start, for as long as there is time to finish them."""
    executor, task, seconds = course.executor, order.task, budget.seconds_left()
    count = MEMBERS if seconds == math.inf else order.most
    data, valid, groups = executor.data, executor.valid, order.settings.groups
    splits = holdout.split_data(
        key, task.validation, data, valid, groups, count, _VALID_FRACTION, course.rows
    )
    splits = holdout.thinned(splits, course.most_rows)
    plans = list(zip(splits, itertools.cycle(order.recipes)))
    at_once = MEMBERS if seconds == math.inf else min(executor.workers(), MEMBERS)
    seconds_each = seconds * at_once / MEMBERS / 1.3  # counted costs run short of real ones
    executor.reuse, needed = 2.0, 0.0
    while len(jobs) < count and (seconds := budget.seconds_left()) > needed:
        first = len(jobs)
        for split, chosen in plans[first : first + at_once]:
            epochs = _epochs(course, task, chosen, seconds_each)
            steps, own_key = epochs * course.batches_on(split), draws.fold(key, len(jobs))
            jobs.append(recipe.job(own_key, chosen, task, split, course.batch_size, epochs, steps))
        deadline = budget.deadline + _OVERTIME
        try:
            jobs[first:] = scoring.advance(
                executor,
                jobs[first:],
                course.scorer,
                deadline,
                lambda share: bar.advance(share * at_once / count),
            )
        except Interrupted as interrupted:
            jobs[first:] = interrupted.jobs
            raise
        needed = max(seconds - budget.seconds_left() - _OVERTIME, 0) / 2
    bar.advance(1)


def train(
    key: Key, order: Order, course: Course, budget: Budget, earlier: Bag | None = None
) -> Bag:
    """`MEMBERS` networks, or as many as a time limit allows, after the `earlier` ones if any.

    Ctrl-C keeps those that are done. The search's own best make up a shortage.
    """
    jobs: list[Job] = []
    if not (interrupted := order.found.ended_by == "interrupt"):
        try:
            with ProgressBar(order.settings.progress, order.description) as bar:
                _train_members(key, order, course, budget, jobs, bar)
        except KeyboardInterrupt:
            interrupts.warn()
            interrupted = True

    jobs = [j for j in jobs if j.run.epochs == j.until and j.run.status != Status.DIVERGED]
    nets, epochs = [recipe.fold_gains(j.run.params) for j in jobs], [j.until for j in jobs]
    splits = [Split(job.rows, job.valid_rows) for job in jobs]
    if earlier is None and len(nets) < MEMBERS // 2:
        best = min((t for t in order.found.trials if t.networks), key=lambda trial: trial.standing)
        nets += best.networks
        epochs += [best.epochs] * len(best.networks)
        splits += course.folds[: len(best.networks)]
    data, valid = course.executor.data, course.executor.valid
    calibrated, late = interrupts.complete(
        lambda: averaging.calibrated(nets, splits, data, valid, order.task) if nets else ()
    )
    earlier = earlier or Bag()
    held = [split.valid if valid or split.holds_out else split.valid[:0] for split in splits]
    return Bag(
        (*earlier.networks, *calibrated),
        (*earlier.epochs, *epochs),
        interrupted or late,
        (*earlier.held_rows, *held),
    )
