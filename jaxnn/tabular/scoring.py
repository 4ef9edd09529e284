"""A user's own measure of a model, which runs on the host, and the best epoch by that measure."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from jaxnn._runtime.records import PyTree
from jaxnn.core.splits import Split
from jaxnn.core.status import Status
from jaxnn.networks.mlp import MLP
from jaxnn.population import Executor, Interrupted, Job
from jaxnn.tabular import averaging, recipe
from jaxnn.tabular.recipe import Task
from jaxnn.training.run_state import Best

_LOOKS = 15  # so that one falls at the end of each cycle of the rate
_MOST_ROWS = 16_384


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Scores networks on rows of one table. Higher is better.

    Attributes:
        measure: `(predictions, row numbers) -> score`, of probabilities or of encoded outputs.
        table: the encoded `(x, y)` or `(x, y, weights)`.
        name: for a checkpoint's fingerprint.
    """

    measure: Callable[[np.ndarray, np.ndarray], float]
    table: PyTree
    task: Task
    name: str

    def with_every_class(self, rows: np.ndarray) -> np.ndarray:
        """The rows, and one of each class that they lack: many measures refuse to do without."""
        if not self.task.has_classes:
            return rows
        classes, first_rows = np.unique(self.table[1], return_index=True)
        return np.concatenate([rows, first_rows[~np.isin(classes, self.table[1][rows])]])

    def of_predictions(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        """The score, which is the lowest possible where it is not defined."""
        score = self.measure(predictions, rows) if np.isfinite(predictions).all() else math.nan
        return -math.inf if math.isnan(score) else score

    def of_members(self, nets: Sequence[MLP], held: Sequence[np.ndarray]) -> float:
        """One score for dense networks, each of which predicts the rows that it has `held` out."""
        nets = [recipe.fold_gains(net) for net in nets]
        splits = [Split(rows[:0], rows) for rows in held]
        nets = list(averaging.calibrated(nets, splits, self.table, None, self.task))
        rows = self.with_every_class(averaging.held_rows(held, _MOST_ROWS))
        predictions = averaging.out_of_fold(nets, held, self.table[0], rows, self.task)
        return self.of_predictions(predictions, rows)


def advance(
    executor: Executor,
    jobs: Sequence[Job],
    scorer: Scorer | None,
    deadline: float = math.inf,
    on_progress: Callable[[float], None] = lambda share: None,
) -> list[Job]:
    """`executor.advance` on fresh jobs, after which each run's best is the one that `scorer` picks.

    It looks at fifteen epochs, and at each member's own best by the smooth score. The members are
    scored together, since a measure such as F1 is mostly luck on the few rows that one holds out.
    """
    if scorer is None:
        return executor.advance(jobs, deadline, on_progress)

    def score(bests: list[Best]) -> float:
        sound = [n for n, job in enumerate(jobs) if job.run.status != Status.DIVERGED]
        nets = [dataclasses.replace(jobs[n].run, best=bests[n]).params for n in sound]
        return scorer.of_members(nets, [jobs[n].valid_rows for n in sound]) if nets else -math.inf

    ends, scored = [job.until for job in jobs], []
    executor.reuse = max(executor.reuse, _LOOKS)
    looks = min(_LOOKS, max(ends))
    for look in range(1, looks + 1):
        due = [
            dataclasses.replace(job, until=math.ceil(end * look / looks))
            for job, end in zip(jobs, ends, strict=True)
        ]
        try:
            jobs = executor.advance(due, deadline, lambda share: on_progress(share / looks))
        except Interrupted as interrupted:
            interrupted.jobs = _with_ends(interrupted.jobs, ends)
            raise
        if any(job.run.status == Status.EPOCH_LIMIT and job.run.epochs < job.until for job in jobs):
            break  # the deadline has passed
        latest = [_latest(job) for job in jobs]
        scored.append((score(latest), latest))
    own = [job.run.best for job in jobs]
    _, chosen = max([(score(own), own), *reversed(scored)], key=lambda pair: pair[0])
    return [
        job
        if job.run.status == Status.DIVERGED
        else dataclasses.replace(job, run=dataclasses.replace(job.run, best=best))
        for job, best in zip(_with_ends(jobs, ends), chosen, strict=True)
    ]


def _with_ends(jobs: Sequence[Job], ends: Sequence[int]) -> list[Job]:
    return [dataclasses.replace(job, until=end) for job, end in zip(jobs, ends, strict=True)]


def _latest(job: Job) -> Best:
    run = job.run
    if not run.epochs:
        return run.best
    score, error = run.history.score[-1], run.history.error[-1]
    return Best(run.state.weights, run.state.frozen, run.epochs, score, error)
