"""What a genetic search returns."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnn._runtime.records import PyTree
from jaxnn.core import activations
from jaxnn.networks import mlp
from jaxnn.search import pareto
from jaxnn.search.genes import Candidate
from jaxnn.tabular import averaging

FINISHED, DROPPED, DIVERGED, CUT_SHORT = "finished", "dropped", "diverged", "cut short"


@dataclasses.dataclass(frozen=True)
class Trial:
    """The record of one candidate.

    Attributes:
        candidate: its genes' values. For an evolved network: the size of its `niche`, its numbers
            of `inputs` and hidden `units`, and the number of its second parent, `mate`, or -1.
        parent: the number of the trial it mostly descends from, or -1.
        inherited: whether it started from that parent's weights.
        epochs: how many it was trained for; for an evolved network, one for each in its line.
        error: on the validation rows; infinite if it diverged.
        score: the smooth validation loss. By default it is blended with the loss against the
            teacher, which has less noise.
        outcome: "finished", "dropped" early, "diverged", or "cut short" by the clock or by Ctrl-C.
        networks: its trained network for each fold. Only the better trials keep theirs.
        auc: a classifier's area under the ROC curve on the validation rows, where it was measured.
        expected_error, expected_auc: what the teacher expects of those two, on made-up rows.
        scoring: by an estimator's own `scoring`, where that was measured. Higher is better.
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
    auc: float | None = None
    expected_error: float | None = None
    expected_auc: float | None = None
    scoring: float | None = None

    @property
    def standing(self) -> float:
        """`scoring` negated, or without it `score`: lower is better."""
        return self.score if self.scoring is None else -self.scoring

    @property
    def network(self) -> PyTree:
        return self.networks[0]


def front_of(trials: tuple[Trial, ...], ranked_by: str = "error") -> list[int]:
    """The numbers of the trials that are better than every smaller one, by rising size."""
    sizes, errors = [trial.size for trial in trials], [trial.error for trial in trials]
    if ranked_by == "error":
        return pareto.staircase(sizes, errors, [trial.score for trial in trials]).tolist()
    standings = [trial.standing if trial.networks else math.inf for trial in trials]
    return pareto.staircase(sizes, standings, [trial.score for trial in trials]).tolist()


def _is_within(tolerance: float, trial: Trial, best: Trial) -> bool:
    """Whether a trial is nearly as good as the best, by each measure that both have."""
    if best.scoring is not None:  # in any unit, so the tolerance is a share
        return trial.standing <= best.standing + tolerance * abs(best.standing)
    # Much of what a regressor misses of its teacher is the teacher's own noise.
    leeway = 2 * tolerance if best.expected_auc is None else tolerance
    lower_higher_and_margin = [
        (trial.error, best.error, tolerance),
        (trial.expected_error, best.expected_error, leeway),
        (best.auc, trial.auc, tolerance),
        (best.expected_auc, trial.expected_auc, tolerance),
    ]
    return all(
        lower is None or higher is None or lower <= higher + margin
        for lower, higher, margin in lower_higher_and_margin
    )


def check_found(trials: tuple[Trial, ...], ended_by: str, max_weights: float | None) -> None:
    """Says why a search has no network to return."""
    if any(trial.networks and math.isfinite(trial.error) for trial in trials):
        return
    which = "network" if max_weights is None else f"network within max_weights={max_weights:g}"
    if ended_by == "interrupt":
        raise KeyboardInterrupt(f"The search was interrupted before any {which} was trained.")
    if ended_by == "time":
        raise TimeoutError(f"max_time ran out before any {which} was trained. Allow more time.")
    if trials and all(trial.outcome == DIVERGED for trial in trials):
        raise ValueError(
            f"All {len(trials)} candidates diverged. Lower the rates, or check the objective."
        )
    raise ValueError(f"The search found no {which}. Raise the limit, or allow smaller networks.")


def describe(trial: Trial) -> str:
    """A short name for a trial's network, such as "64 > 12 tanh > 10"."""
    net = trial.network
    if not isinstance(net, mlp.MLP):
        return ", ".join(
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in trial.candidate.items()
        )
    if net.sparse:
        counts = trial.candidate["inputs"], trial.candidate["units"]
        return f"{counts[0]} of {net.sizes[0]} inputs, {counts[1]} hidden units"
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
        ranked_by: the field of the trials, "error" or "score", that decides the front. Their
            `scoring`, if any, takes the place of the second.
        members: the networks of the `ensemble`, where they were trained apart from the trials.
        valid_rows: the numbers of the rows on which an evolved network's error was measured.
        held_rows: for each of `members`, the numbers of the rows that it was validated on.
    """

    trials: tuple[Trial, ...]
    ended_by: str
    classes: np.ndarray | None = None
    ranked_by: str = "error"
    members: tuple[PyTree, ...] = ()
    valid_rows: np.ndarray | None = None
    held_rows: tuple[np.ndarray, ...] = ()

    @property
    def front_numbers(self) -> list[int]:
        """The places of the front's trials in `trials`."""
        return front_of(self.trials, self.ranked_by)

    @property
    def front(self) -> list[Trial]:
        """The trials that are better than every smaller one, from the smallest to the best."""
        return [self.trials[number] for number in self.front_numbers]

    @property
    def best(self) -> PyTree:
        """The best single network."""
        return self.front[-1].network

    @property
    def ensemble(self) -> tuple[PyTree, ...]:
        """Networks whose mean is the most accurate model.

        With a `Space` or an `MLPSpace` they are the best trial's, one for each fold. Under
        `max_weights` there is only the best.
        """
        return self.members or self.front[-1].networks

    def best_trial_within(self, max_weights: float) -> Trial:
        """The record of `best_within(max_weights)`."""
        front = self.front
        if not front[0].size <= max_weights:
            raise ValueError(
                f"No network is within max_weights={max_weights}: the smallest has the size "
                f"{front[0].size:g}. Search again with that max_weights."
            )
        return [trial for trial in front if trial.size <= max_weights][-1]

    def best_within(self, max_weights: float) -> PyTree:
        """The best network of at most this size."""
        return self.best_trial_within(max_weights).network

    def smallest_trial(self, tolerance: float = 0.01) -> Trial:
        """The record of `smallest(tolerance)`."""
        if not tolerance >= 0:
            raise ValueError(f"tolerance must be at least 0, but is {tolerance}.")
        *smaller, best = self.front
        return next((trial for trial in smaller if _is_within(tolerance, trial, best)), best)

    def smallest(self, tolerance: float = 0.01) -> PyTree:
        """The smallest network whose validation error and AUC are within `tolerance` of the best's.

        One that is so only by luck, as the teacher sees it, is passed over.
        """
        return self.smallest_trial(tolerance).network

    def predict(self, x: Any, network: mlp.MLP | Sequence[mlp.MLP] | None = None) -> np.ndarray:
        """The labels, or else the outputs, of a perceptron or an ensemble; by default the best."""
        members = network if isinstance(network, Sequence) else [network or self.best]
        outputs = np.array([mlp.apply(net, x) for net in members])
        if self.classes is None:
            return outputs.mean(axis=0)
        return self.classes[averaging.mean_class_probabilities(outputs).argmax(axis=-1)]

    def with_networks(self, change: Callable[[PyTree], PyTree]) -> "Result":
        """The result with each network replaced by `change(network)`."""
        trials = tuple(
            dataclasses.replace(t, networks=tuple(map(change, t.networks))) if t.networks else t
            for t in self.trials
        )
        return dataclasses.replace(self, trials=trials, members=tuple(map(change, self.members)))

    def columns(self) -> dict[str, list[Any]]:
        """The trials as a table for `pandas.DataFrame`. A gene that did not count is None."""
        fields = [
            f.name for f in dataclasses.fields(Trial) if f.name not in ("candidate", "networks")
        ]
        table = {name: [getattr(trial, name) for trial in self.trials] for name in fields}
        front = set(self.front_numbers)
        table["on_front"] = [number in front for number in range(len(self.trials))]
        for name in dict.fromkeys(name for trial in self.trials for name in trial.candidate):
            table[f"gene_{name}" if name in table else name] = [
                trial.candidate.get(name) for trial in self.trials
            ]
        return table

    def __repr__(self) -> str:
        diverged = sum(trial.outcome == DIVERGED for trial in self.trials)
        is_scored = self.front[-1].scoring is not None
        lines = [
            f"{t.size:>8g}  {t.scoring if is_scored else t.error:6.4f}  {describe(t)}"
            for t in self.front
        ]
        head = f"{len(self.trials)} candidates" + f", of which {diverged} diverged" * bool(diverged)
        return "\n".join(
            [head, f"    size {'scoring' if is_scored else '  error'}  network", *lines]
        )
