"""A search's arguments, checked, and its budget."""

import dataclasses
import math
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnn._runtime.records import PyTree
from jaxnn.core import checks
from jaxnn.population import placement
from jaxnn.search.evolution import OPERATORS, Operators

GRACE = 1.0  # seconds past the deadline in which to get one network, rather than none


@dataclasses.dataclass(frozen=True)
class Budget:
    """When to stop: after so many generations, or when `time.monotonic()` passes the deadline."""

    generations: float
    deadline: float

    def seconds_left(self) -> float:
        """The same in every process, so that all decide alike."""
        return float(placement.agree(self.deadline - time.monotonic()))

    def progress(self, generations: float, started: float, done: float) -> float:
        """The share of the budget, beyond what was `done`, after so many more generations."""
        by_clock = (time.monotonic() - started) / max(self.deadline - started, 1e-9)
        return max(generations / self.generations, by_clock - done)

    def share(self, fraction: float) -> "Budget":
        """A budget of this fraction of the time that is left."""
        now = time.monotonic()
        return dataclasses.replace(self, deadline=now + fraction * (self.deadline - now))


@dataclasses.dataclass(frozen=True)
class Settings:
    """The arguments of `genetic.search`, and the time of the call."""

    groups: Any = None
    folds: int | None = None
    generations: int | None = None
    max_time: float | None = None
    max_weights: float | None = None
    size: Callable[[PyTree], float] | None = None
    population_size: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    operators: Operators = OPERATORS
    checkpoint: str | os.PathLike[str] | None = None
    progress: bool | None = None
    devices: Sequence[Any] | None = None
    started: float = dataclasses.field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        for name in ("folds", "generations", "population_size", "epochs", "batch_size"):
            if getattr(self, name) is not None:
                checks.check_count(getattr(self, name), name)
        for name in ("max_time", "max_weights"):
            if getattr(self, name) is not None:
                checks.check_number(getattr(self, name), name, positive=True)
        if self.size is not None and not callable(self.size):
            raise ValueError(
                f"size must be a function of a network, such as genetic.count_inputs, "
                f"but is {self.size!r}."
            )

    @property
    def limit(self) -> float:
        return math.inf if self.max_weights is None else self.max_weights

    def budget(self, usual_generations: int) -> Budget:
        if self.max_time is None:
            return Budget(self.generations or usual_generations, math.inf)
        return Budget(self.generations or math.inf, self.started + self.max_time)

    def describe_groups(self) -> np.ndarray | None:
        """The number of each row's group, for a checkpoint's fingerprint."""
        if self.groups is None:
            return None
        return np.unique(np.asarray(self.groups).astype(str), return_inverse=True)[1]

    def describe_size(self) -> dict[str, Any]:
        """The settings of size that are in use, for a checkpoint's fingerprint."""
        given = {"max_weights": self.max_weights and float(self.max_weights), "size": self.size}
        return {name: value for name, value in given.items() if value is not None}
