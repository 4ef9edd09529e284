"""The default search: an ensemble teaches sparse networks, whose connections evolve."""

import dataclasses
import functools
import math
import time
from typing import Any

from jaxnn._runtime import draws
from jaxnn._runtime.progress import ProgressBar
from jaxnn._runtime.records import Key
from jaxnn.core.splits import Split
from jaxnn.population import placement
from jaxnn.search import (
    connections,
    effort,
    grading,
    interrupts,
    niches,
    results,
    teachers,
    transfer,
    verdicts,
)
from jaxnn.search.broods import Nursery, School
from jaxnn.search.checkpoints import Checkpoint
from jaxnn.search.connections import Population, Rules
from jaxnn.search.results import Result, Trial
from jaxnn.search.settings import GRACE, Budget, Settings
from jaxnn.search.spaces import SparseSpace
from jaxnn.search.transfer import Teacher, TransferSet
from jaxnn.search.verdicts import Judge
from jaxnn.tabular import holdout
from jaxnn.tabular.problems import Problem

GENERATIONS = 20
MADE_FROM = "sparse space"  # what only its checkpoints have in their fingerprint
_FEW_ROWS = 500  # of these a fifth is held out, and of more a tenth
_MOST_VALID_OUTPUTS = 2**21
_WRAP_UP = 0.5  # seconds
_COMPILES_AHEAD = 7  # seconds; a shorter search first makes sure of its dense networks


def _evolve(
    key: Key,
    school: School,
    rules: Rules,
    population: Population,
    settings: Settings,
    checkpoint: Checkpoint,
) -> tuple[Population, str]:
    """Runs generations, and says what ended them. One that is cut short is not saved."""
    started, born, budget = time.monotonic(), [], settings.budget(GENERATIONS)
    budget = dataclasses.replace(budget, deadline=budget.deadline - _WRAP_UP)
    nursery: Nursery | None = None
    with ProgressBar(settings.progress, "Evolving connections") as bar:

        def advance_bar(generations: float) -> None:
            bar.advance(budget.progress(generations, started, bar.done))

        try:
            advance_bar(population.generation)
            while population.generation < budget.generations:
                deadline = budget.deadline + (_WRAP_UP + GRACE) * (not population.networks)
                if Budget(math.inf, deadline).seconds_left() < 0:
                    return population, "time"
                nursery = nursery or Nursery(
                    school, rules.bands, settings.devices or placement.default_devices()
                )
                own_key = draws.fold(key, population.generation)
                born = connections.breed(own_key, population, rules)
                nursery.raise_all(own_key, [child for child, _ in born], deadline, advance_bar)
                is_whole = all(child.outcome for child, _ in born)
                population, born = connections.select(population, born, rules), []
                if not is_whole:
                    return population, "time"
                checkpoint.update(population=vars(population))
                bar.note(f"{len(population.records['size'])} networks")
            bar.advance(1)
        except KeyboardInterrupt:
            population = connections.select(population, born, rules)
            interrupts.warn()
            return population, "interrupt"
    return population, "generations"


def _hold_out(key: Key, problem: Problem, groups: Any) -> Split:
    task, data = problem.task, problem.data
    fraction = 0.2 if len(data[0]) < _FEW_ROWS else 0.1
    affordable = max(_MOST_VALID_OUTPUTS // task.n_outputs, 1024)
    splits = holdout.split_data(key, task.validation, data, problem.valid, groups, 1, fraction)
    return holdout.thinned(splits, min(effort.most_rows(data), affordable))[0]


def _made_from(
    key: Key, problem: Problem, split: Split, space: SparseSpace, settings: Settings
) -> dict[str, Any]:
    return (
        settings.describe_size()
        | problem.describe_scorer()
        | {
            "data": (problem.data, problem.valid),
            "random key": draws.words(key),
            "validation rows": split,
            "functions": repr((problem.task, settings.operators)),
            MADE_FROM: repr(space),
            "population size": settings.population_size or niches.POPULATION_SIZE,
            "epochs": settings.epochs,
            "batch size": settings.batch_size,
            "folds": settings.folds,
        }
    )


def search(
    key: Key, problem: Problem, space: SparseSpace, settings: Settings, checkpoint: Checkpoint
) -> Result:
    """Holds rows out, trains the dense networks, and evolves the sparse ones."""
    task, devices = problem.task, settings.devices or placement.default_devices()
    split = _hold_out(draws.fold(key, 0), problem, settings.groups)
    newer = {"groups": settings.describe_groups(), "one-hot columns": problem.sources}
    checkpoint.claim(_made_from(key, problem, split, space, settings), newer)
    valid = tuple(part[split.valid] for part in problem.valid or problem.data)
    bands = niches.plan(task, tuple(space.activations), settings)

    def school_of(lessons: TransferSet) -> School:
        exam = grading.exam(lessons.held_out, valid, task)
        return School(lessons.train, exam, lessons.relevance, task, space.mutate, space.crossover)

    if (settings.max_time or math.inf) >= _COMPILES_AHEAD:
        Nursery(school_of(transfer.blank(task)), bands, devices)
    teacher, ensemble = teachers.train(
        draws.fold(key, 1), problem, split.train, settings, checkpoint
    )

    def teach() -> tuple[TransferSet, School, Judge, list[Trial]]:
        answering = Teacher(teacher.networks, task)
        lessons = transfer.make(draws.fold(key, 2), answering, problem, split.train)
        school, judge = school_of(lessons), verdicts.judge_of(answering, valid)
        return lessons, school, judge, verdicts.dense_trials(teacher, school.exam, judge, settings)

    (lessons, school, judge, dense_trials), interrupted = interrupts.complete(teach)
    saved, rules = (
        checkpoint.sections.get("population"),
        Rules(bands, settings.size, settings.limit),
    )
    population, ended_by = Population(**saved) if saved else connections.start(), "interrupt"
    if not (interrupted or ensemble.interrupted):
        population, ended_by = _evolve(
            draws.fold(key, 3), school, rules, population, settings, checkpoint
        )

    trials = (*verdicts.evolved_trials(population, rules, judge), *dense_trials)
    results.check_found(trials, ended_by, settings.max_weights)
    found = Result(trials, ended_by, ranked_by="score", valid_rows=split.valid)
    if settings.max_weights is None:
        found = dataclasses.replace(found, members=ensemble.networks, held_rows=ensemble.held_rows)
    if scorer := problem.judge:
        found = interrupts.complete(functools.partial(verdicts.with_scoring, found, scorer))[0]
    return interrupts.complete(lambda: verdicts.with_aucs(found, valid, lessons, task))[0]
