"""The search's main loop: breed, race, record, until the budget is spent."""

import dataclasses
import math
import time
import warnings
from collections.abc import Callable

import numpy as np

from jaxnn.core import draws
from jaxnn.core.progress import ProgressBar
from jaxnn.core.records import Key
from jaxnn.search import evolution, racing, results
from jaxnn.search.checkpoints import Progress
from jaxnn.search.evolution import Operators
from jaxnn.search.racing import Course, Runner
from jaxnn.search.results import Result, Trial
from jaxnn.training import placement

_INHERITING = 0.8  # the rest start afresh, which keeps judging the genes themselves
_REUSE_IN_GENERATION = 1.5  # three rungs, but shapes drift away from their programs
_GRACE = 1.0  # seconds past the deadline in which to get one network, rather than none


@dataclasses.dataclass(frozen=True)
class Budget:
    """When to stop: after so many generations, or when `time.monotonic()` passes the deadline."""

    generations: float
    deadline: float

    def seconds_left(self) -> float:
        """The same in every process, so that all decide alike."""
        return float(placement.agree(self.deadline - time.monotonic()))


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
    """Frees the networks of all but the `kept`, the front and the best few, to bound memory."""
    by_score = sorted(range(len(trials)), key=lambda number: trials[number].score)
    kept = kept | set(results.front_of(trials)) | set(by_score[:8])
    return tuple(
        t if i in kept else dataclasses.replace(t, networks=()) for i, t in enumerate(trials)
    )


def run(
    key: Key,
    course: Course,
    progress: Progress,
    operators: Operators,
    budget: Budget,
    save: Callable[[Progress], None],
    show: bool | None,
) -> Result:
    """Runs generations from `progress` on. Ctrl-C ends it, and keeps what was judged so far."""
    space, trainer, started = course.space, course.trainer, time.monotonic()
    seconds = course.effort * progress.evolution.population_size / 3  # a guess at a generation's
    runners: list[Runner] = []
    ended_by = "generations"
    with ProgressBar(show, "Evolving") as bar:

        def advance_bar(generations: float) -> None:
            by_clock = (time.monotonic() - started) / max(budget.deadline - started, 1e-9)
            bar.advance(max(generations / budget.generations, by_clock - bar.done))

        try:
            advance_bar(progress.evolution.generation)
            while progress.evolution.generation < budget.generations:
                if progress.trials and budget.seconds_left() < 0:
                    ended_by = "time"
                    break
                candidates, state = evolution.ask(progress.evolution, operators)
                if not candidates:
                    ended_by = "space"
                    break
                left = min(budget.generations - state.generation, budget.seconds_left() / seconds)
                trainer.reuse = max(_REUSE_IN_GENERATION * left, 1.01)
                runners = _runners(key, course, state, progress.trials)
                spared = 0 if state.generation else len(state.seeds)
                rivals = progress.marks, state.objectives[:, 1]
                if not racing.race(runners, trainer, *rivals, spared, budget.deadline, advance_bar):
                    ended_by = "time"
                    if not progress.trials and not any(runner.reached(0) for runner in runners):
                        smallest = [min(runners, key=lambda runner: runner.size)]
                        racing.race(
                            smallest, trainer, *rivals, 1, budget.deadline + _GRACE, advance_bar
                        )
                    break
                progress, runners = _record(progress, state, runners, course, operators), []
                save(progress)
                bar.note(f"best error {min(trial.error for trial in progress.trials):.4g}")
            bar.advance(1)
        except KeyboardInterrupt:
            ended_by = "interrupt"

    unfinished = (r.trial(progress.evolution.generation, space) for r in runners if r.reached(0))
    trials = _keeping_networks((*progress.trials, *unfinished), set())
    _check_found(trials, ended_by)
    if ended_by == "interrupt":
        warnings.warn(
            f"Interrupted: the search returns its first {len(trials)} candidates.", stacklevel=2
        )
    finished = (
        dataclasses.replace(t, networks=tuple(map(space.finish, t.networks))) for t in trials
    )
    return Result(tuple(finished), ended_by)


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
    fitness = [course.space.report(runner.fitness) for runner in runners]
    state = evolution.tell(state, fitness, [runner.size for runner in runners], operators)
    marks = np.vstack([progress.marks, [runner.marks for runner in runners]])
    return Progress(
        state, _keeping_networks(trials, set(state.survivors)), marks, tuple(course.trainer.groups)
    )


def _check_found(trials: tuple[Trial, ...], ended_by: str) -> None:
    if any(math.isfinite(trial.error) for trial in trials):
        return
    if ended_by == "interrupt":
        raise KeyboardInterrupt("The search was interrupted before any network was trained.")
    if ended_by == "time":
        raise TimeoutError("max_time ran out before any network was trained. Allow more time.")
    raise ValueError(
        f"All {len(trials)} candidates diverged. Lower the rates, or check the objective."
    )
