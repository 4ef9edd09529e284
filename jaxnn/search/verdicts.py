"""Turns the grades of the default search into the trials that it reports."""

import dataclasses
import math
from typing import Any

import numpy as np

from jaxnn._runtime.records import PyTree
from jaxnn.core import losses, packing
from jaxnn.search import connections, grading, results
from jaxnn.search.bagging import Bag
from jaxnn.search.connections import Population, Rules
from jaxnn.search.grading import Grades
from jaxnn.search.results import Result, Trial
from jaxnn.search.settings import Settings
from jaxnn.search.transfer import Batches, Teacher, TransferSet
from jaxnn.tabular import averaging
from jaxnn.tabular.recipe import Task
from jaxnn.tabular.scoring import Scorer

_EVEN_TRUST_ROWS = 2000  # so many validation rows count as much as the teacher
_EXPECTED_AUC_ROWS = 4096


@dataclasses.dataclass(frozen=True)
class Judge:
    """Weighs the validation rows against the teacher.

    The lowest of many losses on a few rows is mostly luck, while a loss against the teacher has
    little noise and is only as wrong as the teacher.

    Attributes:
        trust: the share of the validation loss in a score.
        teacher_error: what a network's error adds to its error against the teacher. It is None
            under any loss for numbers but the squared error, where errors do not add up.
    """

    task: Task
    trust: float
    teacher_error: float | None

    def trial(self, grades: Grades, **facts: Any) -> Trial:
        if not math.isfinite(grades.error):
            return Trial(error=math.inf, score=math.inf, outcome=results.DIVERGED, **facts)
        expected = None
        if self.teacher_error is not None:
            expected = self.task.reported(float(grades.transfer_error) + self.teacher_error)
        return Trial(
            error=self.task.reported(float(grades.error)),
            score=float((1 - self.trust) * grades.transfer_loss + self.trust * grades.valid_loss),
            expected_error=expected,
            outcome=results.FINISHED,
            **facts,
        )


def judge_of(teacher: Teacher, valid: PyTree) -> Judge:
    """The judge for these validation rows, `(x, y[, weights])`."""
    task, (x, y, *weights) = teacher.task, valid
    trust = len(x) / (len(x) + _EVEN_TRUST_ROWS)
    if task.is_classification:
        return Judge(task, trust, 0.0)  # its doubt is in its probabilities already
    if task.score is not losses.squared_error:
        return Judge(task, 0.0, None)
    squares = np.square(teacher.answers(x) - y).mean(axis=1)
    return Judge(task, trust, float(np.average(squares, weights=weights[0] if weights else None)))


def evolved_trials(population: Population, rules: Rules, judge: Judge) -> list[Trial]:
    """A trial for every child. The champions keep their networks."""
    champions = set(connections.champions(population, rules))
    records = {name: column.tolist() for name, column in population.records.items()}
    trials: list[Trial] = []
    for row, size in enumerate(records["size"]):
        parent = int(records["parent"][row])
        trial = judge.trial(
            population.grades(row),
            candidate={n: int(records[n][row]) for n in ("niche", "inputs", "units", "mate")},
            generation=int(records["generation"][row]),
            parent=parent,
            inherited=parent >= 0,
            size=int(size) if size.is_integer() else size,
            epochs=1 + (trials[parent].epochs if parent >= 0 else 0),
            networks=(population.networks[row],) if row in champions else (),
        )
        trials.append(trial)
    return trials


def dense_trials(teacher: Bag, exam: Batches, judge: Judge, settings: Settings) -> list[Trial]:
    """The member that is most like the whole teacher, if any fits."""
    sizes = list(map(settings.size or packing.count_weights, teacher.networks))
    fitting = [number for number, size in enumerate(sizes) if size <= settings.limit]
    if not fitting:
        return []
    grades = grading.grade_dense([teacher.networks[n] for n in fitting], exam, judge.task)
    closest = int(np.argmin([each.transfer_loss for each in grades]))
    number = fitting[closest]
    net = teacher.networks[number]
    trial = judge.trial(
        grades[closest],
        candidate={"inputs": net.sizes[0], "units": sum(net.sizes[1:-1])},
        generation=0,
        parent=-1,
        inherited=False,
        size=sizes[number],
        epochs=teacher.epochs[number],
        networks=(net,),
    )
    return [trial]


def with_scoring(found: Result, scorer: Scorer) -> Result:
    """The result with the user's own score of each network that it has kept."""
    assert found.valid_rows is not None
    trials, rows = list(found.trials), scorer.with_every_class(found.valid_rows)
    numbers = [number for number, trial in enumerate(trials) if trial.networks]
    every = grading.outputs([trials[number].network for number in numbers], scorer.table[0][rows])
    for number, outputs in zip(numbers, every, strict=True):
        score = scorer.of_predictions(averaging.average(outputs[None], scorer.task), rows)
        trials[number] = dataclasses.replace(trials[number], scoring=score)
    return dataclasses.replace(found, trials=tuple(trials))


def with_aucs(found: Result, valid: PyTree, lessons: TransferSet, task: Task) -> Result:
    """The result with each classifier's AUC on the front, as measured and as expected."""
    if not task.is_classification:
        return found
    made_up = tuple(part[:_EXPECTED_AUC_ROWS] for part in lessons.held_out)
    return grading.with_auc(grading.with_auc(found, valid, task), made_up, task, "expected_auc")
