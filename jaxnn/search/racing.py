"""Trains one generation as a race, in which the hopeless are dropped and the promising go on."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxnn import population
from jaxnn._runtime import draws
from jaxnn._runtime.records import Key, PyTree, is_array
from jaxnn.core import checks, packing, schedules
from jaxnn.core.splits import Split
from jaxnn.core.status import Status
from jaxnn.population import Executor, Interrupted, Job
from jaxnn.search import effort, pareto, results
from jaxnn.search.genes import Candidate
from jaxnn.search.results import Trial
from jaxnn.search.settings import Settings
from jaxnn.search.spaces import Space
from jaxnn.tabular import holdout, recipe
from jaxnn.tabular.scoring import Scorer

RUNGS = schedules.CYCLE_ENDS[1:]  # the shares of its epochs after which a candidate is judged
_PROMOTED = 0.45
_VALID_FRACTION = 0.2
_FEWEST_EPOCHS, _MOST_EPOCHS = 15, 300


@dataclasses.dataclass(frozen=True)
class Course:
    """What every candidate runs on.

    Attributes:
        folds: a candidate is trained once on each, and its errors are averaged.
        most_rows: an epoch, and a validation, is a sample of at most this many rows.
        epochs: for a candidate that is never dropped; None for as many as `effort` buys.
        effort: in seconds of one CPU core, as counted from the candidate's operations.
        rows: the only rows of the data that may be used; None for all.
        scorer: the user's own measure on the validation rows, which then ranks the candidates.
    """

    space: Space
    executor: Executor
    folds: Sequence[Split]
    most_rows: int
    batch_size: int
    epochs: int | None
    effort: float
    rows: np.ndarray | None
    scorer: Scorer | None = None

    def rows_in_epoch(self, fold: Split) -> int:
        return min(len(fold.train), self.most_rows)

    def batches_on(self, fold: Split) -> int:
        return math.ceil(self.rows_in_epoch(fold) / self.batch_size)

    def epoch_seconds(self, params: PyTree) -> float:
        """The counted cost of one epoch on one fold."""
        return effort.step_seconds(params, self.batch_size) * self.batches_on(self.folds[0])

    def epochs_for(self, params: PyTree) -> int:
        if self.epochs is not None:
            return self.epochs
        affordable = self.effort / len(self.folds) / self.epoch_seconds(params)
        # A multiple of 15 puts each rung at the very end of a cycle of the rate.
        return int(np.clip(affordable // 15 * 15, _FEWEST_EPOCHS, _MOST_EPOCHS))

    def job(self, key: Key, candidate: Candidate, params: PyTree, fold: Split, epochs: int) -> Job:
        solver, settings = self.space.solver, dict[str, Any](objective=self.space.objective)
        if solver.takes_batches:
            settings["batch_size"] = self.batch_size
        settings |= self.space.settings(candidate, params, epochs * self.batches_on(fold))
        objective = settings.pop("objective")
        if objective is None:
            raise ValueError("The space has no objective, and its settings give none.")
        run = population.start(key, params, True, solver=solver, **settings)
        return Job(run, epochs, objective, self.space.score, fold.train, fold.valid)


def set_course(
    key: Key,
    space: Space,
    data: PyTree,
    valid: PyTree,
    settings: Settings,
    seconds: float | None,
    rows: np.ndarray | None = None,
    scorer: Scorer | None = None,
) -> Course:
    """Checks the data, holds rows out, and fills in the defaults, for a race of so many seconds."""
    objective = space.score or space.objective
    data, count = checks.host_data(data, "data", objective)
    valid = None if valid is None else checks.host_data(valid, "valid", objective)[0]
    folds = settings.folds or (1 if valid is not None else int(np.clip(3000 // count, 1, 5)))
    held = holdout.split_data(
        key, objective, data, valid, settings.groups, folds, _VALID_FRACTION, rows
    )
    most_rows = effort.most_rows(data)
    return Course(
        dataclasses.replace(space, size=settings.size or space.size),
        Executor(
            data,
            valid,
            solver=space.solver,
            devices=settings.devices,
            activations=space.activations,
            epoch_rows=most_rows,
        ),
        holdout.thinned(held, most_rows),
        most_rows,
        settings.batch_size or recipe.batch_size(count),
        settings.epochs,
        effort=0.2 if seconds is None else float(np.clip(seconds / 80, 0.1, 30)),
        rows=rows,
        scorer=scorer,
    )


def on_all_rows(course: Course, valid: PyTree, scorer: Scorer | None) -> Course:
    """The course with no row set aside, and with the user's own validation rows if any."""
    executor = course.executor
    if valid is not None:
        executor = Executor(
            executor.data,
            valid,
            solver=executor.solver,
            devices=executor.devices,
            activations=course.space.activations,
            epoch_rows=course.most_rows,
        )
    return dataclasses.replace(course, executor=executor, rows=None, scorer=scorer)


def size_before_training(space: Space, params: PyTree) -> float:
    """A fresh candidate's size. By the default measure, its zeros are weights to be."""
    if space.size is packing.count_weights:
        params = jax.tree.map(lambda leaf: np.ones_like(leaf) if _is_float(leaf) else leaf, params)
    return space.size(space.finish(params))


def _is_float(leaf: PyTree) -> bool:
    return is_array(leaf) and jax.dtypes.issubdtype(leaf.dtype, np.floating)


@dataclasses.dataclass
class Runner:
    """A candidate in the race. `marks` holds its fitness at each rung that it has reached."""

    candidate: Candidate
    parent: int
    inherited: bool
    size: float
    epochs: int
    jobs: list[Job]
    marks: np.ndarray
    scorer: Scorer | None
    dropped: bool = False

    @property
    def diverged(self) -> bool:
        return any(job.run.status == Status.DIVERGED for job in self.jobs)

    def epochs_until(self, share: float) -> int:
        return math.ceil(round(share * self.epochs, 6))

    def reached(self, rung: int) -> bool:
        due = self.epochs_until(RUNGS[rung])
        return self.diverged or all(job.run.epochs >= due or job.run.status for job in self.jobs)

    def error_and_score(self) -> tuple[float, float]:
        if self.diverged:
            return np.inf, np.inf
        # One best epoch for all folds: each fold's own would flatter a small hold-out.
        histories = [job.run.history for job in self.jobs]
        epochs = min(len(history.score) for history in histories)
        errors, scores = np.mean([(h.error[:epochs], h.score[:epochs]) for h in histories], axis=0)
        error, score = errors[scores.argmin()], scores.min()
        return float(error), float(score)

    def scoring(self) -> float | None:
        if self.scorer is None or self.diverged:
            return None
        nets, held = [job.run.params for job in self.jobs], [job.valid_rows for job in self.jobs]
        return self.scorer.of_members(nets, held)

    @property
    def fitness(self) -> float:
        if (scoring := self.scoring()) is not None:
            return -scoring
        # An error rate moves in steps and by chance; the smooth score steadies it.
        return sum(self.error_and_score()) / 2

    def trial(self, generation: int, space: Space) -> Trial:
        error, score = self.error_and_score()
        outcome = (
            results.DROPPED
            if self.dropped
            else results.FINISHED
            if self.reached(-1)
            else results.CUT_SHORT
        )
        networks = () if self.diverged else tuple(job.run.params for job in self.jobs)
        return Trial(
            self.candidate,
            generation,
            self.parent,
            self.inherited,
            space.size(space.finish(networks[0])) if networks else self.size,
            epochs=min(int(job.run.epochs) for job in self.jobs),
            error=float(space.report(error)),
            score=score,
            outcome=results.DIVERGED if self.diverged else outcome,
            networks=networks,
            scoring=self.scoring(),
        )


def enter(
    key: Key, course: Course, candidate: Candidate, parent: int, inheritance: Sequence[PyTree]
) -> Runner:
    """Prepares a candidate, from a parent's networks if there is an `inheritance`."""
    space, jobs = course.space, []
    for number, fold in enumerate(course.folds):
        params = space.init(draws.fold(key, number, 0), candidate)
        if inheritance and space.inherit:
            params = space.inherit(inheritance[number], params)
        epochs = course.epochs_for(params)
        jobs.append(course.job(draws.fold(key, number, 1), candidate, params, fold, epochs))
    size = size_before_training(space, params)
    marks = np.full(len(RUNGS), np.nan)
    return Runner(candidate, parent, bool(inheritance), size, epochs, jobs, marks, course.scorer)


def _drop_hopeless(running: list[Runner], rung: int, earlier: np.ndarray, spared: int) -> None:
    """Ranks the runners among all that ever reached this rung, on fitness and size."""
    now = np.array([(runner.marks[rung], math.log(runner.size)) for runner in running])
    rivals = np.vstack([now, earlier[~np.isnan(earlier[:, 0])]])
    places = np.argsort(pareto.order(rivals))[: len(running)]
    on_front = pareto.ranks(rivals)[: len(running)] == 0
    for number, runner in enumerate(running):
        promising = places[number] < _PROMOTED * len(rivals) or places[number] == places.min()
        runner.dropped = not (promising or on_front[number] or number < spared)


def _advance(
    runners: list[Runner],
    share: float,
    executor: Executor,
    deadline: float,
    on_progress: Callable[[float], None],
) -> None:
    """Trains each up to this share of its epochs. They keep what was done, even after Ctrl-C."""

    def hand_back(jobs: list[Job]) -> None:
        remaining = iter(jobs)
        for runner in runners:
            runner.jobs = [next(remaining) for _ in runner.jobs]

    due = [
        dataclasses.replace(job, until=runner.epochs_until(share))
        for runner in runners
        for job in runner.jobs
    ]
    try:
        hand_back(executor.advance(due, deadline, on_progress))
    except Interrupted as interrupted:
        hand_back(interrupted.jobs)
        raise


def race(
    runners: list[Runner],
    executor: Executor,
    marks: np.ndarray,
    log_sizes: np.ndarray,
    spared: int,
    deadline: float,
    on_progress: Callable[[float], None],
) -> bool:
    """Trains the runners rung by rung, and says whether that ended before the `deadline`.

    `marks` and `log_sizes` are those of earlier generations. The first `spared` are never dropped.
    """
    for rung, share in enumerate(RUNGS):
        running = [runner for runner in runners if not runner.dropped]
        sound = [runner for runner in running if not runner.diverged]
        _advance(sound, share, executor, deadline, lambda done: on_progress(done / len(RUNGS)))
        if not all(runner.reached(rung) for runner in running):
            return False
        for runner in running:
            runner.marks[rung] = runner.fitness
        if rung < len(RUNGS) - 1:
            _drop_hopeless(running, rung, np.column_stack([marks[:, rung], log_sizes]), spared)
    return True
