"""The ways to train a population's members. The executor knows them only as a `Solver`."""

import abc
import contextlib
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, precision
from jaxnn._runtime.arrays import next_power_of_two, round_up
from jaxnn._runtime.records import Array, Key, PyTree, record, reveal, static
from jaxnn.core import losses
from jaxnn.population import grouping, placement
from jaxnn.population.grouping import Counts, Group, Machine
from jaxnn.population.jobs import Family, Resources
from jaxnn.population.padding import Shape
from jaxnn.training import descent, marquardt, run_state
from jaxnn.training import epochs as loop
from jaxnn.training.epochs import Part
from jaxnn.training.run_state import Log, Run

_ROUNDED_ROWS = 2**16  # up to here, copying the data costs less than compiling for its length
_NORMAL_EQUATIONS_COST = 3e-5  # microseconds for a multiply-add in float64


class Solver(abc.ABC):
    """How the members of a population are trained: `Backprop` or `Marquardt`."""

    takes_batches: ClassVar[bool]

    @abc.abstractmethod
    def start(self, key: Key, params: PyTree, validated: bool, **settings: Any) -> Run:
        """A run of no epochs."""

    @abc.abstractmethod
    def run_epochs(
        self, run: Run, train: Part, valid: Part | None, epochs: Array, room: int
    ) -> tuple[Run, Log]:
        """The compiled loop of one member."""

    @abc.abstractmethod
    def check(self, run: Run, objective: Any) -> None:
        """Refuses a run or an objective that it cannot train."""

    @abc.abstractmethod
    def capacity(self, data: PyTree) -> int:
        """The rows to which `data` is filled up, so that similar tables share a program."""

    @abc.abstractmethod
    def slots(self, objective: Any, data: PyTree, count: int, batch_size: int | None) -> int:
        """The room in an epoch of `count` rows of `data`, which similar folds share."""

    @abc.abstractmethod
    def groups(self, family: Family, resources: Resources) -> list[Group]:
        """The group of each member."""

    @abc.abstractmethod
    def epoch_cost(self, family: Family, group: Group, machine: Machine) -> float:
        """The microseconds that one chunk of this group takes for an epoch."""

    def ignores_padding(self, run: Run) -> bool:
        """Whether weights of 0 with no gradient stay 0 and change nothing for the others."""
        return True

    def devices(self, devices: Sequence[Any]) -> list[Any]:
        """Those of `devices` to train on, or others in their place."""
        return list(devices)

    def precision(self) -> contextlib.AbstractContextManager[None]:
        """The context in which it works."""
        return contextlib.nullcontext()


def _length(data: PyTree) -> int:
    return len(jax.tree.leaves(data)[0])


def _counts(family: Family, shape: Shape | None) -> Counts:
    if family.frame is None or shape is None:
        return grouping.count_any(family.members[0].job.run.state.layout.shapes)
    return grouping.count(family.frame, shape)


def _check_state(run: Run, state_type: type, solver: Solver) -> None:
    if not isinstance(run.state, state_type):
        raise ValueError(f"This run was not started by {solver}. Pass the solver= that started it.")


@record
class Backprop(Solver):
    """Gradient descent, with the settings of `backprop.fit`. Members share a call under `vmap`."""

    takes_batches: ClassVar[bool] = True

    def start(self, key: Key, params: PyTree, validated: bool, **settings: Any) -> Run:
        names = ("batch_size", "shuffle", "patience", "target", "tolerance")
        looping = {name: settings.pop(name) for name in names if name in settings}
        settings.setdefault("flat_limit", np.inf)
        return run_state.start(descent.init(key, params, **settings), validated, **looping)

    def run_epochs(
        self, run: Run, train: Part, valid: Part | None, epochs: Array, room: int
    ) -> tuple[Run, Log]:
        return loop.run_epochs(run, train, valid, epochs, room)

    def check(self, run: Run, objective: Any) -> None:
        _check_state(run, descent.State, self)

    def ignores_padding(self, run: Run) -> bool:
        return run.state.optimizer.ignores_padding

    @staticmethod
    def _rounded(rows: int) -> int:
        if rows == 1 or rows > _ROUNDED_ROWS:
            return rows
        return max(loop.VALID_BATCH, next_power_of_two(rows))

    def capacity(self, data: PyTree) -> int:
        return self._rounded(_length(data))

    def slots(self, objective: Any, data: PyTree, count: int, batch_size: int | None) -> int:
        can_fill = loop.can_mask(objective) and batch_size
        return self._rounded(max(count, _length(data))) if can_fill else count

    def _costs(self, family: Family, machine: Machine) -> grouping.Costs:
        first = family.members[0]
        validated, rows = first.valid is not None, first.train.rows
        kernels = grouping.relative_kernels(family.frame, validated, len(family.activations))
        return grouping.Costs(machine, rows.batch_size, kernels)

    def groups(self, family: Family, resources: Resources) -> list[Group]:
        (machine, known, least_chunks, reuse), members = resources, family.members
        costs = self._costs(family, machine)
        steps = np.array([m.epochs for m in members]) * float(members[0].train.rows.batches)
        if family.frame is not None:
            shapes = [member.shape for member in members if member.shape]
            return grouping.plan(costs, family.frame, shapes, steps, known, least_chunks, reuse)
        lanes = costs.lanes(_counts(family, None), len(members), least_chunks, reuse)
        return [Group(None, lanes)] * len(members)

    def epoch_cost(self, family: Family, group: Group, machine: Machine) -> float:
        step = self._costs(family, machine).chunk_step(_counts(family, group.shape), group.lanes)
        return float(step * family.members[0].train.rows.batches)


def _problem(part: Part) -> PyTree:
    """The part's rows as `(x, y, weights)`, with no weight on those that only fill it up."""
    places = jnp.arange(part.rows.slots, dtype=np.int32)
    x, y, *given = batching.take(part.data, part.rows.numbers(places))
    weights = given[0].reshape(len(y), -1) if given else jnp.ones((len(y), 1))
    return x, y, jnp.where(places[:, None] < part.rows.count, weights, 0)


def _roomy(shape: Shape) -> Shape:
    """A shape that many perceptrons share."""
    widest = max(shape.widths)
    return Shape(shape.waves, (round_up(widest, 8 if widest > 4 else 4),) * len(shape.widths))


@record
class Marquardt(Solver):
    """Levenberg-Marquardt in float64, with the settings of `marquardt.fit`.

    The objective is `losses.supervised(apply, losses.squared_error)`. Each core trains one member
    at a time.

    Attributes:
        bayesian: whether the weight decay is set from the evidence.
    """

    bayesian: bool = static(default=False)

    takes_batches: ClassVar[bool] = False

    def start(self, key: Key, params: PyTree, validated: bool, **settings: Any) -> Run:
        names = ("patience", "target", "tolerance")
        stopping = {name: settings.pop(name) for name in names if name in settings}
        settings.setdefault("bayesian", self.bayesian)
        with self.precision():
            state = marquardt.init(params, dtype=np.float64, **settings)
            return run_state.start(state, validated, None, False, **stopping)

    def run_epochs(
        self, run: Run, train: Part, valid: Part | None, epochs: Array, room: int
    ) -> tuple[Run, Log]:
        apply, held_out = reveal(train.objective).apply, valid and _problem(valid)
        return marquardt.run_epochs(run, _problem(train), held_out, epochs, room=room, apply=apply)

    def check(self, run: Run, objective: Any) -> None:
        _check_state(run, marquardt.State, self)
        apply = getattr(objective, "apply", None)
        if apply is None or objective != losses.supervised(apply, losses.squared_error):
            raise ValueError(
                "Marquardt minimises losses.supervised(apply, losses.squared_error), with no "
                f"dropout or metric, but was given {objective!r}."
            )

    @staticmethod
    def _rounded(data: PyTree, rows: int) -> int:
        are_sequences = np.ndim(data[1]) > 2  # one more is dear
        return round_up(rows, max(next_power_of_two(rows) // 16, 1 if are_sequences else 64))

    def capacity(self, data: PyTree) -> int:
        return self._rounded(data, _length(data))

    def slots(self, objective: Any, data: PyTree, count: int, batch_size: int | None) -> int:
        return self._rounded(data, count)

    def devices(self, devices: Sequence[Any]) -> list[Any]:
        return placement.distinct(precision.float64_devices(devices))

    def precision(self) -> contextlib.AbstractContextManager[None]:
        return precision.float64()

    def groups(self, family: Family, resources: Resources) -> list[Group]:
        shapes = [member.shape for member in family.members]
        if resources.reuse > 1 or len(set(shapes)) > 1:
            shapes = [shape and _roomy(shape) for shape in shapes]
        return [Group(shape, 1) for shape in shapes]

    def epoch_cost(self, family: Family, group: Group, machine: Machine) -> float:
        weights = float(_counts(family, group.shape).weights)
        residuals = family.members[0].train.rows.slots * np.size(family.data[1][0])
        return _NORMAL_EQUATIONS_COST * weights**2 * (residuals + weights)


BACKPROP = Backprop()
