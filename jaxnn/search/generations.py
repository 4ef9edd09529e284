"""The main loop of a search over a `Space`: breed, race, record, until the budget is spent."""

import dataclasses
import functools
import math
import time
from typing import Any

import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.progress import ProgressBar
from jaxnn._runtime.records import Key
from jaxnn.search import evolution, interrupts, racing, results
from jaxnn.search import progress as saved
from jaxnn.search.checkpoints import Checkpoint
from jaxnn.search.evolution import Operators
from jaxnn.search.genes import Candidate
from jaxnn.search.progress import Progress
from jaxnn.search.racing import Course, Runner
from jaxnn.search.results import Result, Trial
from jaxnn.search.settings import GRACE, Budget, Settings
from jaxnn.search.spaces import Space

POPULATION_SIZE, GENERATIONS = 16, 6
_INHERITING = 0.8  # the rest start afresh, which keeps judging the genes themselves
_REUSE_IN_GENERATION = 1.5  # three rungs, but shapes drift away from their programs


def made_from(key: Key, course: Course, settings: Settings) -> dict[str, Any]:
    """What a checkpoint must share with the search that resumes it."""
    space = course.space
    return settings.describe_size() | {
        "data": (course.executor.data, course.executor.valid),
        "random key": draws.words(key),
        "validation rows": course.folds,
        "genes": repr(space.genes),
        "functions": repr((space.objective, space.score, space.inherit, settings.operators)),
        "population size": settings.population_size or POPULATION_SIZE,
        "epochs": course.epochs,
        "batch size": course.batch_size,
    }


def _fits(space: Space, limit: float, candidate: Candidate) -> bool:
    return racing.size_before_training(space, space.init(draws.from_seed(0), candidate)) <= limit


def _runners(
    key: Key, course: Course, state: evolution.State, trials: tuple[Trial, ...]
) -> list[Runner]:
    runners = []
    for row in range(len(trials), len(state.chromosomes)):
        parent, own_key = int(state.parents[row]), draws.fold(key, row)
        inherits = (
            parent >= 0 and course.space.inherit and draws.generator(own_key).random() < _INHERITING
        )
        inheritance = trials[parent].networks if inherits else ()
        runners.append(racing.enter(own_key, course, state.candidate(row), parent, inheritance))
    return runners


def _keeping_networks(trials: tuple[Trial, ...], kept: set[int]) -> tuple[Trial, ...]:
    """Frees the networks of all but the `kept`, the fronts and the best few, to bound memory."""
    by_score = sorted(range(len(trials)), key=lambda number: trials[number].standing)
    kept = (
        kept
        | set(results.front_of(trials))
        | set(results.front_of(trials, "score"))
        | set(by_score[:8])
    )
    return tuple(
        t if i in kept else dataclasses.replace(t, networks=()) for i, t in enumerate(trials)
    )


def evolve(
    key: Key,
    course: Course,
    settings: Settings,
    budget: Budget,
    checkpoint: Checkpoint,
    description: str = "Evolving",
) -> Result:
    """Runs generations, on from the checkpoint. Ctrl-C ends it, and keeps what was judged."""
    space, executor, operators = course.space, course.executor, settings.operators
    population_size = settings.population_size or POPULATION_SIZE
    state = evolution.init(draws.fold(key, 1), space.genes, population_size, space.seeds)
    progress = Progress(state, (), np.zeros((0, len(racing.RUNGS))), ())
    progress = saved.from_sections(checkpoint.sections, progress, space)
    executor.groups, key, started = list(progress.groups), draws.fold(key, 2), time.monotonic()
    accept = functools.partial(_fits, space, settings.limit) if settings.max_weights else None
    seconds = course.effort * progress.evolution.population_size / 3  # a guess at a generation's
    runners: list[Runner] = []
    ended_by = "generations"
    with ProgressBar(settings.progress, description) as bar:

        def advance_bar(generations: float) -> None:
            bar.advance(budget.progress(generations, started, bar.done))

        try:
            advance_bar(progress.evolution.generation)
            while progress.evolution.generation < budget.generations:
                if progress.trials and budget.seconds_left() < 0:
                    ended_by = "time"
                    break
                candidates, state = evolution.ask(progress.evolution, operators, accept)
                if not candidates:
                    ended_by = "space"
                    break
                left = min(budget.generations - state.generation, budget.seconds_left() / seconds)
                executor.reuse = max(_REUSE_IN_GENERATION * left, 1.01)
                runners = _runners(key, course, state, progress.trials)
                spared = 0 if state.generation or accept else len(state.seeds)
                rivals = progress.marks, state.objectives[:, 1]
                if not racing.race(
                    runners, executor, *rivals, spared, budget.deadline, advance_bar
                ):
                    ended_by = "time"
                    if not progress.trials and not any(runner.reached(0) for runner in runners):
                        smallest = [min(runners, key=lambda runner: runner.size)]
                        # Later stages have nothing to go on without it, so it may take their time.
                        last_chance = settings.budget(GENERATIONS).deadline + GRACE
                        racing.race(smallest, executor, *rivals, 1, last_chance, advance_bar)
                    break
                progress, runners = _record(progress, state, runners, course, operators), []
                checkpoint.update(**saved.as_sections(progress))
                bar.note(f"best error {min(trial.error for trial in progress.trials):.4g}")
            bar.advance(1)
        except KeyboardInterrupt:
            ended_by = "interrupt"

    unfinished = (r.trial(progress.evolution.generation, space) for r in runners if r.reached(0))
    trials = tuple(
        # A size that depends on the weights' values may have grown in training.
        t if t.size <= settings.limit else dataclasses.replace(t, error=math.inf, networks=())
        for t in (*progress.trials, *unfinished)
    )
    results.check_found(trials, ended_by, settings.max_weights)
    if ended_by == "interrupt":
        interrupts.warn()
    if settings.max_weights:  # all its folds together would exceed the limit
        trials = tuple(dataclasses.replace(t, networks=t.networks[:1]) for t in trials)
    ranked_by = "score" if course.scorer else "error"
    found = Result(_keeping_networks(trials, set()), ended_by, ranked_by=ranked_by)
    return found.with_networks(space.finish)


def _record(
    progress: Progress,
    state: evolution.State,
    runners: list[Runner],
    course: Course,
    operators: Operators,
) -> Progress:
    trials = (
        *progress.trials,
        *(runner.trial(state.generation, course.space) for runner in runners),
    )
    fitness = [r.fitness if course.scorer else course.space.report(r.fitness) for r in runners]
    state = evolution.tell(state, fitness, [runner.size for runner in runners], operators)
    marks = np.vstack([progress.marks, [runner.marks for runner in runners]])
    return Progress(
        state, _keeping_networks(trials, set(state.survivors)), marks, tuple(course.executor.groups)
    )
