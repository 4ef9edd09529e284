"""The default search: an ensemble teaches sparse networks, whose connections evolve."""

import dataclasses
import math
import time
from typing import Any

import jax
import numpy as np

from jaxnn.core import draws, packing
from jaxnn.core.progress import ProgressBar
from jaxnn.core.records import Key
from jaxnn.core.splits import Split
from jaxnn.search import (
    connections,
    grading,
    interrupts,
    niches,
    problems,
    results,
    teachers,
    transfer,
)
from jaxnn.search.bagging import Bag
from jaxnn.search.broods import Nursery, School
from jaxnn.search.checkpoints import Checkpoint
from jaxnn.search.connections import Population, Rules
from jaxnn.search.grading import Grades
from jaxnn.search.problems import Problem
from jaxnn.search.results import Result, Trial
from jaxnn.search.settings import GRACE, Budget, Settings
from jaxnn.search.spaces import SparseSpace
from jaxnn.search.transfer import Teacher, TransferSet
from jaxnn.training.recipe import Task

GENERATIONS = 20
MADE_FROM = "sparse space"  # what only its checkpoints have in their fingerprint
_FEW_ROWS = 500  # of these a fifth is held out, and of more a tenth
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
    """Runs generations, and says what ended them. One that is cut short counts, but is not saved."""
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
                nursery = nursery or Nursery(school, rules.bands, settings.devices or jax.devices())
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


def _trial(grades: Grades, valid_rows: int, task: Task, **facts: Any) -> Trial:
    is_sound = math.isfinite(grades.error)
    return Trial(
        error=float(task.reported(grades.error)),
        score=float(grading.score(grades, valid_rows, task)) if is_sound else math.inf,
        outcome=results.FINISHED if is_sound else results.DIVERGED,
        **facts,
    )


def _evolved_trials(
    population: Population, limit: float, valid_rows: int, task: Task
) -> list[Trial]:
    records = population.records
    kept = {row for row in population.champions if records["size"][row] <= limit}
    trials: list[Trial] = []
    for row in range(len(records["size"])):
        fact = {name: column[row].item() for name, column in records.items()}
        parent, size = int(fact["parent"]), fact["size"]
        trial = _trial(
            Grades(fact["transfer_loss"], fact["valid_loss"], fact["error"]),
            valid_rows,
            task,
            candidate={name: int(fact[name]) for name in ("niche", "inputs", "units", "mate")},
            generation=int(fact["generation"]),
            parent=parent,
            inherited=parent >= 0,
            size=int(size) if size.is_integer() else size,
            epochs=1 + (trials[parent].epochs if parent >= 0 else 0),
            networks=(population.networks[row],) if row in kept else (),
        )
        trials.append(trial)
    return trials


def _dense_trials(teacher: Bag, school: School, valid_rows: int, settings: Settings) -> list[Trial]:
    """The front's large end: the member that is most like the whole teacher, if any fits."""
    sizes = list(map(settings.size or packing.count_weights, teacher.networks))
    fitting = [number for number, size in enumerate(sizes) if size <= settings.limit]
    if not fitting:
        return []
    grades = grading.grade_dense([teacher.networks[n] for n in fitting], school.exam, school.task)
    closest = int(np.argmin([each.transfer_loss for each in grades]))
    number = fitting[closest]
    net = teacher.networks[number]
    trial = _trial(
        grades[closest],
        valid_rows,
        school.task,
        candidate={"inputs": net.sizes[0], "units": sum(net.sizes[1:-1])},
        generation=0,
        parent=-1,
        inherited=False,
        size=sizes[number],
        epochs=teacher.epochs[number],
        networks=(net,),
    )
    return [trial]


def _hold_out(key: Key, problem: Problem, groups: Any) -> Split:
    task, data = problem.task, problem.data
    fraction = 0.2 if len(data[0]) < _FEW_ROWS else 0.1
    splits = problems.hold_out(key, task.validation, data, problem.valid, groups, 1, fraction)
    return problems.thinned(splits, problems.most_rows(data))[0]


def _made_from(
    key: Key, problem: Problem, split: Split, space: SparseSpace, settings: Settings
) -> dict[str, Any]:
    return settings.describe_size() | {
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


def search(
    key: Key, problem: Problem, space: SparseSpace, settings: Settings, checkpoint: Checkpoint
) -> Result:
    """Holds rows out, trains the dense networks, and evolves the sparse ones."""
    task, devices = problem.task, settings.devices or jax.devices()
    split = _hold_out(draws.fold(key, 0), problem, settings.groups)
    checkpoint.claim(_made_from(key, problem, split, space, settings))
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

    def teach() -> tuple[School, list[Trial]]:
        lessons = transfer.make(
            draws.fold(key, 2), Teacher(teacher.networks, task), problem, split.train
        )
        school = school_of(lessons)
        return school, _dense_trials(teacher, school, len(split.valid), settings)

    (school, dense_trials), interrupted = interrupts.complete(teach)
    saved = checkpoint.sections.get("population")
    population, ended_by = Population(**saved) if saved else connections.start(), "interrupt"
    if not (interrupted or ensemble.interrupted):
        rules = Rules(bands, settings.size, settings.limit)
        population, ended_by = _evolve(
            draws.fold(key, 3), school, rules, population, settings, checkpoint
        )

    def conclude() -> Result:
        evolved = _evolved_trials(population, settings.limit, len(split.valid), task)
        members = ensemble.networks if settings.max_weights is None else ()
        trials = (*evolved, *dense_trials)
        found = Result(trials, ended_by, None, "score", members, split.valid)
        return grading.with_auc(found, valid, task) if task.is_classification else found

    found, _ = interrupts.complete(conclude)
    results.check_found(found.trials, ended_by, settings.max_weights)
    return found
