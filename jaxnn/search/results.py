"""What a genetic search returns."""

import dataclasses
from typing import Any

import numpy as np

from jaxnn.core import activations
from jaxnn.core.records import PyTree
from jaxnn.networks import mlp
from jaxnn.search.genes import Candidate

FINISHED, DROPPED, DIVERGED, CUT_SHORT = "finished", "dropped", "diverged", "cut short"


@dataclasses.dataclass(frozen=True)
class Trial:
    """The record of one candidate.

    Attributes:
        candidate: its genes' values.
        parent: the number of the trial it mostly descends from, or -1.
        inherited: whether it started from that parent's weights.
        epochs: how many it was trained for.
        error: on the validation rows, at its best epoch; infinite if it diverged.
        score: the smooth validation score that picked that epoch.
        outcome: "finished", "dropped" early, "diverged", or "cut short" by the clock or by Ctrl-C.
        networks: its trained network for each fold. Only the better trials keep theirs.
    """

    candidate: Candidate
    generation: int
    parent: int
    inherited: bool
    size: float
    epochs: int
    error: float
    score: float
    outcome: str
    networks: tuple[PyTree, ...]

    @property
    def network(self) -> PyTree:
        return self.networks[0]


def front_of(trials: tuple[Trial, ...]) -> list[int]:
    """The numbers of the trials that are better than every smaller one, by rising size."""
    front, lowest = [], np.inf
    for number in sorted(
        range(len(trials)), key=lambda i: (trials[i].size, trials[i].error, trials[i].score)
    ):
        if trials[number].error < lowest:
            front.append(number)
            lowest = trials[number].error
    return front


def describe(trial: Trial) -> str:
    """A short name for a trial's network, such as "64 > 12 tanh > 10"."""
    net = trial.network
    if not isinstance(net, mlp.MLP):
        return ", ".join(
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in trial.candidate.items()
        )
    names = map(activations.name, net.activations)
    hidden = [f"{units} {name}" for units, name in zip(net.sizes[1:-1], names, strict=False)]
    waves = f" with {net.features.waves} waves" if net.features else ""
    return " > ".join([f"{net.sizes[0]}{waves}", *hidden, str(net.sizes[-1])])


@dataclasses.dataclass(frozen=True)
class Result:
    """The outcome of `search`. Printing it shows the trade-off between error and size.

    Attributes:
        trials: every candidate's record, in the order of birth.
        ended_by: "generations", "time", "interrupt", or "space" if no candidate was left to try.
        classes: for a search over classifiers, the label of each output.
    """

    trials: tuple[Trial, ...]
    ended_by: str
    classes: np.ndarray | None = None

    @property
    def front(self) -> list[Trial]:
        """The trials that no other beats on both error and size, from smallest to best."""
        return [self.trials[number] for number in front_of(self.trials)]

    @property
    def best(self) -> PyTree:
        """The trained network with the lowest validation error."""
        return self.front[-1].network

    def smallest_trial(self, tolerance: float = 0.01) -> Trial:
        if not tolerance >= 0:
            raise ValueError(f"tolerance must be at least 0, but is {tolerance}.")
        front = self.front
        return next(trial for trial in front if trial.error <= front[-1].error + tolerance)

    def smallest(self, tolerance: float = 0.01) -> PyTree:
        """The smallest network whose validation error is within `tolerance` of the best's."""
        return self.smallest_trial(tolerance).network

    def predict(self, x: Any, network: mlp.MLP | None = None) -> np.ndarray:
        """The labels, or else the outputs, that a perceptron gives; by default the best one."""
        outputs = np.asarray(mlp.apply(network or self.best, x))
        return outputs if self.classes is None else self.classes[outputs.argmax(axis=-1)]

    def columns(self) -> dict[str, list[Any]]:
        """The trials as a table for `pandas.DataFrame`. A gene that did not count is None."""
        fields = [
            f.name for f in dataclasses.fields(Trial) if f.name not in ("candidate", "networks")
        ]
        table = {name: [getattr(trial, name) for trial in self.trials] for name in fields}
        front = set(front_of(self.trials))
        table["on_front"] = [number in front for number in range(len(self.trials))]
        for name in dict.fromkeys(name for trial in self.trials for name in trial.candidate):
            table[f"gene_{name}" if name in table else name] = [
                trial.candidate.get(name) for trial in self.trials
            ]
        return table

    def __repr__(self) -> str:
        diverged = sum(trial.outcome == DIVERGED for trial in self.trials)
        lines = [f"{trial.size:>8g}  {trial.error:6.4f}  {describe(trial)}" for trial in self.front]
        head = f"{len(self.trials)} candidates" + f", of which {diverged} diverged" * bool(diverged)
        return "\n".join([head, "    size   error  network", *lines])
