"""Sorts jobs into families, and cuts those into the chunks that one call trains."""

import collections
import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import numpy as np

from jaxnn._runtime import batching, memory
from jaxnn._runtime.records import PyTree, hide
from jaxnn.core import activations
from jaxnn.core.activations import Activation
from jaxnn.core.status import Status
from jaxnn.population import chunks, grouping, padding
from jaxnn.population.chunks import Chunk
from jaxnn.population.grouping import Group, Machine
from jaxnn.population.jobs import Family, Job, Member, Resources
from jaxnn.population.solvers import Solver
from jaxnn.training import epochs as loop
from jaxnn.training.epochs import Part


def _kind(part: Part) -> Hashable:
    """Equal for parts that can be stacked."""
    shapes = tuple(map(np.shape, jax.tree.leaves(part.objective)))
    return jax.tree.structure(part), shapes, int(part.rows.batches)


@dataclasses.dataclass(frozen=True)
class Planner:
    """Plans the work on one data set. `Executor` describes the fields."""

    solver: Solver
    data: PyTree
    valid: PyTree
    activations: tuple[Activation, ...]
    epoch_rows: int | None

    def _part(
        self, objective: Any, data: PyTree, index: Any, batch_size: int | None, most: int | None
    ) -> Part:
        count = len(jax.tree.leaves(data)[0] if index is None else index)
        slots = self.solver.slots(objective, data, count, batch_size)
        if not self.solver.takes_batches:
            batch_size = most = None
        rows = batching.first_rows(count, batch_size, min(slots, most or slots), index)
        return Part(hide(objective), None, rows)

    def _member(self, number: int, job: Job) -> tuple[Hashable, Member]:
        """The job's family, within which it may be stacked with any other, and its details."""
        run, valid, judges = job.run, None, [job.objective]
        train = self._part(job.objective, self.data, job.rows, run.batch_size, self.epoch_rows)
        if run.validated:
            judges.append(job.score or loop.default_score(job.objective))
            data = self.data if self.valid is None else self.valid
            valid = self._part(judges[-1], data, job.valid_rows, loop.VALID_BATCH, None)
        for judge in judges:
            self.solver.check(run, judge)
        is_plain = run.state.layout.flat and not run.state.frozen and run.state.merge is None
        is_hidden = all(map(padding.is_hidden_from, judges)) and self.solver.ignores_padding(run)
        described = padding.describe(run.state.params) if is_plain and is_hidden else None
        frame, shape, functions = described or (None, None, ())
        parts = tuple(_kind(part) for part in (train, valid) if part)
        family = frame, chunks.kind(run, frame is not None), parts
        return family, Member(number, job, train, valid, shape, functions)

    def families(self, jobs: Sequence[Job]) -> list[Family]:
        """Those of the jobs that have epochs left to run."""
        found: dict[Any, list[Member]] = collections.defaultdict(list)
        for number, job in enumerate(jobs):
            if job.run.status == Status.EPOCH_LIMIT and job.run.epochs < job.until:
                family, member = self._member(number, job)
                found[family].append(member)
        families = []
        for (frame, *_), members in found.items():
            used = [*self.activations, *(f for member in members for f in member.activations)]
            options = tuple(sorted(dict.fromkeys(used), key=activations.name))
            families.append(Family(members, frame, options, self.data))
        return families

    def _lanes_in_memory(self, chunk: Chunk, machine: Machine) -> int:
        """The chunk's lanes, or as many as fit, with their batches and all that they compute."""
        if machine is grouping.CPU or chunk.lanes == 1:
            return chunk.lanes
        valid = self.data if self.valid is None else self.valid
        arguments = chunk.first_alone().arguments(self.data, valid)
        given = sum(leaf.nbytes for leaf in jax.tree.leaves(arguments[0]))
        needed = given + memory.peak_bytes(chunks.train, (self.solver, *arguments))
        count = -(-chunk.lanes // max(int(machine.fast_memory // needed), 1))
        return -(-chunk.lanes // count)

    def chunks(self, family: Family, resources: Resources) -> dict[Group, list[Chunk]]:
        """The chunks of each of the family's groups."""
        grouped: dict[Group, list[Member]] = collections.defaultdict(list)
        for member, group in zip(
            family.members, self.solver.groups(family, resources), strict=True
        ):
            grouped[group].append(member)
        made = {}
        for group, members in grouped.items():
            members.sort(key=lambda member: -member.epochs)
            template = None
            if family.frame and group.shape:
                template = padding.template(family.frame, group.shape, family.activations)
            whole = Chunk(members, group.lanes, template, 0.0)
            lanes = self._lanes_in_memory(whole, resources.machine)
            cost = self.solver.epoch_cost(family, group._replace(lanes=lanes), resources.machine)
            made[group] = [
                Chunk(members[start : start + lanes], lanes, template, cost)
                for start in range(0, len(members), lanes)
            ]
        return made
