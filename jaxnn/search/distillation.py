"""The default search: an ensemble teaches sparse networks, whose connections evolve."""

import dataclasses
import math
import time

import jax

from jaxnn.core import draws, packing
from jaxnn.core.progress import ProgressBar
from jaxnn.core.records import Key
from jaxnn.search import connections, grading, niches, problems, results, teachers, transfer
from jaxnn.search.broods import Nursery
from jaxnn.search.checkpoints import Checkpoint
from jaxnn.search.connections import Population, Rules
from jaxnn.search.grading import Grades
from jaxnn.search.problems import Problem
from jaxnn.search.results import Result, Trial
from jaxnn.search.settings import GRACE, Budget, Settings
from jaxnn.search.spaces import SparseSpace
from jaxnn.search.transfer import Batches, Teacher
from jaxnn.training.recipe import Task

POPULATION_SIZE, GENERATIONS = 64, 20
MADE_FROM = "sparse space"  # what only its checkpoints have in their fingerprint
_FEW_ROWS = 500  # of these a fifth is held out, and of more a tenth
_WRAP_UP = 0.8  # seconds


def _evolve(
    key: Key,
    nursery: Nursery,
    rules: Rules,
    population: Population,
    budget: Budget,
    settings: Settings,
    checkpoint: Checkpoint,
) -> tuple[Population, str]:
    """Runs generations, and says what ended them. One that is cut short counts, but is not saved."""
    started, born = time.monotonic(), []
    with ProgressBar(settings.progress, "Evolving connections") as bar:

        def advance_bar(generations: float) -> None:
            bar.advance(budget.progress(generations, started, bar.done))

        try:
            advance_bar(population.generation)
            while population.generation < budget.generations:
                deadline = budget.deadline + (_WRAP_UP + GRACE) * (not population.networks)
                if Budget(math.inf, deadline).seconds_left() < 0:
                    return population, "time"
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
            results.warn_of_interrupt(len(population.records["size"]))
            return population, "interrupt"
    return population, "generations"


def _trial(grades: Grades, valid_rows: int, task: Task, **facts: object) -> Trial:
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


def _dense_trials(
    teacher: Teacher, exam: Batches, valid_rows: int, settings: Settings
) -> list[Trial]:
    """The member that is most like the whole teacher, as the front's large end; if it fits."""
    size = settings.size or packing.count_weights
    fitting = [net for net in teacher.members if size(net) <= settings.limit]
    if not fitting:
        return []
    graded = zip(fitting, grading.grade_dense(fitting, exam, teacher.task), strict=True)
    net, grades = min(graded, key=lambda pair: pair[1].transfer_loss)
    candidate = {"inputs": net.sizes[0], "units": sum(net.sizes[1:-1])}
    facts = {"generation": 0, "parent": -1, "inherited": False, "epochs": 1}
    return [
        _trial(
            grades,
            valid_rows,
            teacher.task,
            candidate=candidate,
            size=size(net),
            networks=(net,),
            **facts,
        )
    ]


def search(
    key: Key, problem: Problem, space: SparseSpace, settings: Settings, checkpoint: Checkpoint
) -> Result:
    """Holds rows out, trains the dense networks, and evolves the sparse ones."""
    task, data = problem.task, problem.data
    fraction = 0.2 if len(data[0]) < _FEW_ROWS else 0.1
    (split,) = problems.hold_out(
        draws.fold(key, 0), task.validation, data, problem.valid, settings.groups, 1, fraction
    )
    (split,) = problems.thinned([split], problems.most_rows(data))
    population_size = settings.population_size or POPULATION_SIZE
    made_from = {
        "data": (data, problem.valid),
        "random key": draws.words(key),
        "validation rows": split,
        "functions": repr((task, settings.operators)),
        MADE_FROM: repr(space),
        "population size": population_size,
        "epochs": settings.epochs,
        "batch size": settings.batch_size,
        "folds": settings.folds,
    }
    checkpoint.claim(made_from | settings.describe_size())

    dense = teachers.train(draws.fold(key, 1), problem, split.train, settings, checkpoint)
    teacher = Teacher(dense.teacher, task)
    lessons = transfer.make(draws.fold(key, 2), teacher, data, split.train, problem.sources)
    valid = tuple(part[split.valid] for part in problem.valid or data)
    exam, valid_rows = grading.exam(lessons.held_out, valid, task), len(split.valid)
    dense_trials = _dense_trials(teacher, exam, valid_rows, settings)

    population, ended_by = connections.start(), "interrupt"
    if "population" in checkpoint.sections:
        population = Population(**checkpoint.sections["population"])
    if not dense.interrupted:
        most_weights = (
            None if settings.size or not settings.max_weights else int(settings.max_weights)
        )
        bands = niches.plan(task, tuple(space.activations), population_size, most_weights)
        nursery = Nursery(space, lessons, exam, task, settings.devices or jax.devices())
        budget = settings.budget(GENERATIONS)
        budget = dataclasses.replace(budget, deadline=budget.deadline - _WRAP_UP)
        rules = Rules(bands, settings.size, settings.limit)
        population, ended_by = _evolve(
            draws.fold(key, 3), nursery, rules, population, budget, settings, checkpoint
        )

    trials = (*_evolved_trials(population, settings.limit, valid_rows, task), *dense_trials)
    results.check_found(trials, ended_by, settings.max_weights)
    found = Result(trials, ended_by, ranked_by="score")
    if task.is_classification:
        found = grading.with_auc(found, valid, task)
    global DEBUG
    DEBUG = teacher, lessons, valid, population, dense
    members = dense.ensemble if settings.max_weights is None else ()
    return dataclasses.replace(found, members=members, valid_rows=split.valid)
