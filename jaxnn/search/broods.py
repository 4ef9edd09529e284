"""Breeds, trains and grades the children of a generation: a vmapped brood on each core."""

import dataclasses
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn.core import draws
from jaxnn.core.compiling import Effort
from jaxnn.core.records import Array, Key, PyTree, record, static
from jaxnn.networks.mlp import MLP
from jaxnn.search import development, genomes, grading, transfer
from jaxnn.search.development import Limits, Plan
from jaxnn.search.genomes import Canvas, Genome
from jaxnn.search.grading import Grades
from jaxnn.search.spaces import SparseSpace
from jaxnn.search.transfer import Batches
from jaxnn.training import placement, programs
from jaxnn.training.recipe import Task

_STEPS = 960
_SMALL_RATE, _LARGE_RATE = 0.03, 0.02
_CPU_LANES, _CPU_CONNECTIONS = 8, 2**15  # a brood has no more members, nor connections in all


@dataclasses.dataclass
class Child:
    """What a child is to be made of, and then what became of it."""

    key: Key
    canvas: Canvas
    limits: Limits
    parent: MLP | None = None
    mate: MLP | None = None
    outcome: tuple[Genome, Grades] | None = None


@record
class Conception:
    """A `Child` as arrays. Without a mate, `mate` is empty."""

    key: Array
    limits: Limits
    parent: Genome
    mate: Genome


@record
class School:
    """What all children share: the rows they learn from, and those they are graded on."""

    train: Batches
    exam: Batches
    relevance: Array
    task: Task = static()
    mutate: Callable[[Key, Genome, Array], Genome] = static()
    crossover: Callable[[Key, Genome, Genome], Genome] = static()


def conceive(conceptions: Conception, school: School) -> Genome:
    """Crosses and mutates a stack of parents."""

    def one(conception: Conception) -> Genome:
        first_key, second_key = (draws.as_key(draws.fold(conception.key, i)) for i in range(2))
        pooled = school.crossover(first_key, conception.parent, conception.mate)
        choose = functools.partial(jnp.where, conception.mate.connected.any())
        child = jax.tree.map(choose, pooled, conception.parent)
        child = school.mutate(second_key, child, school.relevance)
        return genomes.keep(child, child.canvas.possible)

    return jax.vmap(one)(conceptions)


def educate(children: Genome, limits: Limits, plan: Plan, school: School) -> tuple[Genome, Grades]:
    """Develops and grades a stack of children. All see the same batches, and share the loops."""

    def one(child: Genome, limits: Limits) -> tuple[Genome, Grades]:
        loss = transfer.imitation_loss(school.task)
        child = development.develop(child, limits, plan, school.train, loss)
        blocks = child.canvas.split(child.weights)

        def outputs_of(batch: Array) -> Array:
            with jax.default_matmul_precision("highest"):  # as the estimators predict
                return genomes.apply_blocks(child, blocks, school.exam.at(batch)[0])

        return child, grading.grade(outputs_of, school.exam, school.task)

    return jax.vmap(one)(children, limits)


def _conceptions(children: Sequence[Child], lanes: int) -> Conception:
    """The children, stacked. Spare lanes repeat the first."""

    def drawn(net: MLP | None) -> Genome:
        canvas = children[0].canvas
        return genomes.empty(canvas) if net is None else genomes.encode(net, canvas)

    each = [Conception(c.key, c.limits, drawn(c.parent), drawn(c.mate)) for c in children]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *each, *each[:1] * (lanes - len(each)))


class Nursery:
    """Raises children on all the `devices` of all processes."""

    def __init__(
        self,
        space: SparseSpace,
        lessons: transfer.TransferSet,
        exam: Batches,
        task: Task,
        devices: Sequence[Any],
    ) -> None:
        self._school = School(
            lessons.train, exam, lessons.relevance, task, space.mutate, space.crossover
        )
        self._devices = placement.distinct(devices)
        local = placement.local(self._devices)
        self._placed = {device: jax.device_put(self._school, device) for device in local}
        self._programs: dict[tuple[Canvas, Any], tuple[Callable[[], Any], ...]] = {}

    def _lanes(self, canvas: Canvas, children: int) -> int:
        if self._devices[0].platform != "cpu":
            return -(-children // len(self._devices))
        fitting = np.clip(_CPU_CONNECTIONS // canvas.possible.sum(), 1, _CPU_LANES)
        return min(1 << int(fitting).bit_length() - 1, children)

    def _plan(self, key: Key, canvas: Canvas) -> Plan:
        rate = _SMALL_RATE if canvas.widths[0] <= 24 else _LARGE_RATE
        first_batch = draws.generator(key).integers(self._school.train.count)
        return Plan(np.int32(_STEPS), np.float32(rate), np.int32(first_batch))

    def _prepare(self, like: Child, lanes: int, plan: Plan) -> None:
        """Traces the programs for broods of such children, and starts to compile them."""
        for device, school in self._placed.items():
            if (like.canvas, device) not in self._programs:
                example = _conceptions([dataclasses.replace(like, parent=None, mate=None)], lanes)
                arguments = example.parent, example.limits, plan, school
                educating = programs.prepare(educate, arguments, device, Effort.FULL)
                threading.Thread(target=educating).start()
                # The operators run once for a thousand steps of training.
                conceiving = programs.prepare(conceive, (example, school), device, Effort.LEAST)
                self._programs[like.canvas, device] = conceiving, educating

    def raise_all(
        self,
        key: Key,
        children: Sequence[Child],
        deadline: float,
        on_progress: Callable[[float], None],
    ) -> None:
        """Gives each child its `outcome`, but for those that the `deadline` or Ctrl-C stops."""
        bands = []
        for canvas, group in itertools.groupby(children, lambda child: child.canvas):
            band, plan = list(group), self._plan(key, canvas)
            lanes = self._lanes(canvas, len(band))
            bands.append([(band[i : i + lanes], lanes, plan) for i in range(0, len(band), lanes)])
            self._prepare(band[0], lanes, plan)

        def work(brood: tuple[list[Child], int, Plan], device: Any, _: Any) -> None:
            (members, lanes, plan), school = brood, self._placed[device]
            conceiving, educating = self._programs[members[0].canvas, device]
            conceptions = _conceptions(members, lanes)
            grown = conceiving()(conceptions, school)
            stacked = jax.device_get(educating()(grown, conceptions.limits, plan, school))
            for lane, child in enumerate(members):
                child.outcome = jax.tree.map(operator.itemgetter(lane), stacked)
            on_progress(len(members) / len(children))

        # Taking the bands in turn lets their programs compile side by side.
        broods = [one for turn in itertools.zip_longest(*bands) for one in turn if one]
        placement.run_each(work, broods, self._devices, deadline)
        if jax.process_count() > 1:
            _exchange(children)


def _exchange(children: Sequence[Child]) -> None:
    """Gives every process the outcomes that the others have."""
    shapes: list[PyTree] = [(genomes.empty(child.canvas), Grades(0, 0, 0)) for child in children]
    outcomes = placement.share_trees([child.outcome for child in children], shapes)
    for child, outcome in zip(children, outcomes, strict=True):
        child.outcome = outcome
