"""Trains one generation as a race, in which the hopeless are dropped and the promising go on."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import jax
import numpy as np

from jaxnn.core import draws, schedules
from jaxnn.core.records import Key, PyTree
from jaxnn.core.splits import Split
from jaxnn.core.status import Status
from jaxnn.search import pareto, results
from jaxnn.search.genes import Candidate
from jaxnn.search.results import Trial
from jaxnn.search.spaces import Space
from jaxnn.training import grouping, recipe
from jaxnn.training.chunks import Job
from jaxnn.training.trainer import Trainer

RUNGS = schedules.CYCLE_ENDS[1:]  # the shares of its epochs after which a candidate is judged
_PROMOTED = 0.45
_FEWEST_EPOCHS, _MOST_EPOCHS = 15, 300


def thinned(folds: Sequence[Split], most_rows: int) -> list[Split]:
    """The folds with at most `most_rows` validation rows each."""
    return [Split(train, valid[:: math.ceil(len(valid) / most_rows)]) for train, valid in folds]


@dataclasses.dataclass(frozen=True)
class Course:
    """What every candidate runs on.

    Attributes:
        folds: a candidate is trained once on each, and its errors are averaged.
        most_rows: an epoch, and a validation, is a sample of at most this many rows.
        epochs: for a candidate that is never dropped; None for as many as `effort` buys.
        effort: in seconds of one CPU core, as counted from the candidate's operations.
    """

    space: Space
    trainer: Trainer
    folds: Sequence[Split]
    most_rows: int
    batch_size: int
    epochs: int | None
    effort: float

    def rows_in_epoch(self, fold: Split) -> int:
        return min(len(fold.train), self.most_rows)

    def batches_on(self, fold: Split) -> int:
        return math.ceil(self.rows_in_epoch(fold) / self.batch_size)

    def epoch_seconds(self, params: PyTree) -> float:
        """The counted cost of one epoch on one fold."""
        counts = grouping.count_any([np.shape(leaf) for leaf in jax.tree.leaves(params)])
        step = grouping.Costs(grouping.CPU, self.batch_size, kernels=3).chunk_step(counts, 1)
        return float(step) * self.batches_on(self.folds[0]) / 1e6

    def epochs_for(self, params: PyTree) -> int:
        if self.epochs is not None:
            return self.epochs
        affordable = self.effort / len(self.folds) / self.epoch_seconds(params)
        # A multiple of 15 puts each rung at the very end of a cycle of the rate.
        return int(np.clip(affordable // 15 * 15, _FEWEST_EPOCHS, _MOST_EPOCHS))

    def job(self, key: Key, candidate: Candidate, params: PyTree, fold: Split, epochs: int) -> Job:
        settings = {"objective": self.space.objective, "batch_size": self.batch_size}
        settings |= self.space.settings(candidate, params, epochs * self.batches_on(fold))
        objective = settings.pop("objective")
        if objective is None:
            raise ValueError("The space has no objective, and its settings give none.")
        run = recipe.start(key, params, True, **settings)
        return Job(run, epochs, objective, self.space.score, fold.train, fold.valid)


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
    dropped: bool = False

    @property
    def diverged(self) -> bool:
        return any(job.run.status == Status.DIVERGED for job in self.jobs)

    def reached(self, rung: int) -> bool:
        due = math.ceil(round(RUNGS[rung] * self.epochs, 6))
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

    @property
    def fitness(self) -> float:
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
        return Trial(
            self.candidate,
            generation,
            self.parent,
            self.inherited,
            self.size,
            epochs=min(int(job.run.epochs) for job in self.jobs),
            error=float(space.report(error)),
            score=score,
            outcome=results.DIVERGED if self.diverged else outcome,
            networks=() if self.diverged else tuple(job.run.params for job in self.jobs),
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
    size = space.size(space.finish(params))
    return Runner(
        candidate, parent, bool(inheritance), size, epochs, jobs, np.full(len(RUNGS), np.nan)
    )


def _drop_hopeless(running: list[Runner], rung: int, earlier: np.ndarray, spared: int) -> None:
    """Ranks the runners among all that ever reached this rung, on fitness and size."""
    now = np.array([(runner.marks[rung], math.log(runner.size)) for runner in running])
    rivals = np.vstack([now, earlier[~np.isnan(earlier[:, 0])]])
    places = np.argsort(pareto.order(rivals))[: len(running)]
    on_front = pareto.ranks(rivals)[: len(running)] == 0
    for number, runner in enumerate(running):
        promising = places[number] < _PROMOTED * len(rivals) or places[number] == places.min()
        runner.dropped = not (promising or on_front[number] or number < spared)


def race(
    runners: list[Runner],
    trainer: Trainer,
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
        for runner in running:
            for job in runner.jobs:
                job.until = math.ceil(round(share * runner.epochs, 6))
        jobs = [job for runner in running if not runner.diverged for job in runner.jobs]
        trainer.advance(jobs, deadline, lambda done: on_progress(done / len(RUNGS)))
        if not all(runner.reached(rung) for runner in running):
            return False
        for runner in running:
            runner.marks[rung] = runner.fitness
        if rung < len(RUNGS) - 1:
            _drop_hopeless(running, rung, np.column_stack([marks[:, rung], log_sizes]), spared)
    return True
