"""The work that a population is given, and the families in which it can share programs."""

import dataclasses
from typing import Any, NamedTuple

from jaxnn._runtime.records import PyTree
from jaxnn.core.activations import Activation
from jaxnn.population.grouping import Group, Machine
from jaxnn.population.padding import Frame, Shape
from jaxnn.training.epochs import Part
from jaxnn.training.run_state import Run


@dataclasses.dataclass(frozen=True)
class Job:
    """One member's share of a population's work.

    Attributes:
        run: from `start`, or from earlier training.
        until: the number of epochs, in all, at which to pause.
        objective, score: as in `backprop.fit`.
        rows, valid_rows: the numbers of its rows in the data; None for all.
    """

    run: Run
    until: int
    objective: Any
    score: Any = None
    rows: Any = None
    valid_rows: Any = None


@dataclasses.dataclass(frozen=True)
class Member:
    """A job, its place among the jobs, and all that stacking needs. The parts have no data yet."""

    number: int
    job: Job
    train: Part
    valid: Part | None
    shape: Shape | None
    activations: tuple[Activation, ...]

    @property
    def epochs(self) -> int:
        return self.job.until - int(self.job.run.epochs)


class Family(NamedTuple):
    """Members that can be stacked, after padding if they have a `frame`, and their data."""

    members: list[Member]
    frame: Frame | None
    activations: tuple[Activation, ...]
    data: PyTree


class Resources(NamedTuple):
    """What a family's groups are planned for. `grouping.plan` describes the last three."""

    machine: Machine
    known: list[Group]
    least_chunks: int
    reuse: float
