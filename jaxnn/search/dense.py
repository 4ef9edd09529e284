"""The search over an `MLPSpace`, whose genes are a dense network's shape and training settings."""

import dataclasses

import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import Key
from jaxnn.core.splits import Split
from jaxnn.search import bagging, generations, grading, racing
from jaxnn.search.checkpoints import Checkpoint
from jaxnn.search.results import Result
from jaxnn.search.settings import Settings
from jaxnn.search.spaces import MLPSpace
from jaxnn.tabular import averaging, recipe
from jaxnn.tabular.problems import Problem

_SEARCH_SHARE = 0.6  # of `max_time`, where an ensemble is trained in the rest
_WRAP_UP = 0.5  # seconds
_RARE = 0.2  # where a constant guess errs less than this, error rates tell too little


def _has_rare_classes(problem: Problem) -> bool:
    (_, y, *weighted), task = problem.data, problem.task
    if not task.is_classification:
        return False
    weights = weighted[0] if weighted else np.ones(len(y))
    if task.has_classes:
        return bool(1 - np.bincount(y, weights).max() / weights.sum() < _RARE)
    shares = np.average(y, axis=0, weights=weights)
    return bool(np.minimum(shares, 1 - shares).mean() < _RARE)


def _calibrated_front(found: Result, problem: Problem, fold: Split) -> Result:
    if problem.valid is None and not fold.holds_out:
        return found
    x, *answers = (part[fold.valid] for part in problem.valid or problem.data)
    numbers, trials = found.front_numbers, list(found.trials)
    nets = [trials[number].network for number in numbers]
    for number, net, logits in zip(numbers, nets, grading.outputs(nets, x), strict=True):
        scaled = recipe.rescale_outputs(net, averaging.inverse_temperature(logits, *answers))
        trials[number] = dataclasses.replace(trials[number], networks=(scaled,))
    return dataclasses.replace(found, trials=tuple(trials))


def search(
    key: Key,
    problem: Problem,
    space: MLPSpace,
    settings: Settings,
    checkpoint: Checkpoint,
    with_ensemble: bool,
) -> Result:
    """Evolves dense networks. `with_ensemble`, it calibrates them and trains the best anew."""
    task, data, valid = problem.task, problem.data, problem.valid
    trains_anew = with_ensemble and settings.max_weights is None
    share = _SEARCH_SHARE if trains_anew else 1
    seconds = settings.max_time and share * settings.max_time
    budget = settings.budget(generations.GENERATIONS)
    course = racing.set_course(
        draws.fold(key, 0), space.build(task), data, valid, settings, seconds, scorer=problem.judge
    )
    (solver,) = (name for name, known in recipe.SOLVERS.items() if known == task.solver)
    newer = {"solver": solver, "numeric columns": task.columns}
    checkpoint.claim(
        generations.made_from(key, course, settings) | problem.describe_scorer(), newer
    )
    found = generations.evolve(key, course, settings, budget.share(share), checkpoint)

    fold = course.folds[0]
    found = dataclasses.replace(found, valid_rows=fold.valid)
    if _has_rare_classes(problem):
        judged = tuple(part[fold.valid] for part in valid or data)
        found = grading.with_auc(dataclasses.replace(found, ranked_by="score"), judged, task)
    if with_ensemble and task.has_classes:
        found = _calibrated_front(found, problem, fold)
    if trains_anew:
        budget = dataclasses.replace(budget, deadline=budget.deadline - _WRAP_UP)
        recipes = bagging.best_recipes(found.trials)
        order = bagging.Order(found, recipes, task, settings, "Training the best")
        bag = bagging.train(draws.fold(key, 3), order, course, budget)
        return dataclasses.replace(found, members=bag.networks, held_rows=bag.held_rows)
    return found
