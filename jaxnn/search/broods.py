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

from jaxnn._runtime import draws, programs
from jaxnn._runtime.compiling import Effort
from jaxnn._runtime.records import Array, Key, PyTree, record, static
from jaxnn.networks.mlp import MLP
from jaxnn.population import placement
from jaxnn.search import development, genomes, grading, transfer
from jaxnn.search.development import Limits, Plan
from jaxnn.search.genomes import Canvas, Genome
from jaxnn.search.grading import Grades
from jaxnn.search.niches import Band
from jaxnn.search.transfer import Batches
from jaxnn.tabular.recipe import Task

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
    """Raises the children of some `bands` on all the `devices`. It starts to compile at once."""

    def __init__(self, school: School, bands: Sequence[Band], devices: Sequence[Any]) -> None:
        self._batches, self._devices = school.train.count, placement.distinct(devices)
        self._schools = {d: jax.device_put(school, d) for d in placement.local(self._devices)}
        self._lanes = {band.canvas: self._lanes_for(band) for band in bands}
        self._programs = {
            (canvas, device): self._prepare(canvas, bands[0].has_own_size, device)
            for canvas in self._lanes
            for device in self._schools
        }

    def _lanes_for(self, band: Band) -> int:
        if self._devices[0].platform != "cpu":
            return -(-band.children // len(self._devices))
        lanes = _CPU_LANES
        while lanes > 1 and lanes * band.canvas.possible.sum() > _CPU_CONNECTIONS:
            lanes //= 2
        return min(lanes, band.children)

    def _plan(self, key: Key, canvas: Canvas) -> Plan:
        rate = _SMALL_RATE if canvas.widths[0] <= 24 else _LARGE_RATE
        first_batch = draws.generator(key).integers(self._batches)
        return Plan(np.int32(_STEPS), np.float32(rate), np.int32(first_batch))

    def _prepare(self, canvas: Canvas, has_own_size: bool, device: Any) -> tuple[Any, Any]:
        key, school = draws.from_seed(0), self._schools[device]
        limits = Limits(*np.ones(3 if has_own_size else 1, np.float32))
        example = _conceptions([Child(key, canvas, limits)], self._lanes[canvas])
        arguments = example.parent, example.limits, self._plan(key, canvas), school
        educating = programs.prepare(educate, arguments, device)
        # The operators run once for a thousand steps of training.
        conceiving = programs.prepare(conceive, (example, school), device, Effort.LEAST)
        threading.Thread(target=lambda: (conceiving(), educating())).start()
        return conceiving, educating

    def raise_all(
        self,
        key: Key,
        children: Sequence[Child],
        deadline: float,
        on_progress: Callable[[float], None],
    ) -> None:
        """Gives each child its `outcome`, but for those that the `deadline` or Ctrl-C stops."""

        def work(brood: list[Child], device: Any, _: Any) -> None:
            canvas, school = brood[0].canvas, self._schools[device]
            conceiving, educating = self._programs[canvas, device]
            conceptions = _conceptions(brood, self._lanes[canvas])
            grown = conceiving()(conceptions, school)
            plan = self._plan(key, canvas)
            stacked = jax.device_get(educating()(grown, conceptions.limits, plan, school))
            for lane, child in enumerate(brood):
                child.outcome = jax.tree.map(operator.itemgetter(lane), stacked)
            on_progress(len(brood) / len(children))

        by_band = []
        for canvas, lanes in self._lanes.items():
            band = [child for child in children if child.canvas == canvas]
            by_band.append([band[first : first + lanes] for first in range(0, len(band), lanes)])
        # The bands take turns, so that a generation that is cut short has children of all sizes.
        broods = [brood for turn in itertools.zip_longest(*by_band) for brood in turn if brood]
        placement.run_each(work, broods, self._devices, deadline)
        if jax.process_count() > 1:
            _exchange(children)


def _exchange(children: Sequence[Child]) -> None:
    """Gives every process the outcomes that the others have."""
    shapes: list[PyTree] = [(genomes.empty(child.canvas), Grades(0, 0, 0, 0)) for child in children]
    outcomes = placement.share_trees([child.outcome for child in children], shapes)
    for child, outcome in zip(children, outcomes, strict=True):
        child.outcome = outcome
