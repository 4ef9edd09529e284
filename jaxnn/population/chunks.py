"""Stacks members into the arguments of one compiled call, and takes its results apart."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.arrays import pad_rows
from jaxnn._runtime.batching import Rows
from jaxnn._runtime.compiling import dtype_in_jax
from jaxnn._runtime.records import Array, PyTree
from jaxnn.population.jobs import Member
from jaxnn.population.padding import Template
from jaxnn.population.solvers import Solver
from jaxnn.training import run_state
from jaxnn.training.epochs import Part
from jaxnn.training.run_state import Log, Run

SEGMENT_EPOCHS = 64  # the most that one call runs


def train(
    solver: Solver, run: Run, train: Part, valid: Part | None, epochs: Array
) -> tuple[Run, Log]:
    """The program: the solver's epochs, vmapped over the members if there is more than one."""
    run_epochs = functools.partial(solver.run_epochs, room=SEGMENT_EPOCHS)
    if not run.epochs.ndim:
        return run_epochs(run, train, valid, epochs)

    def axes(part: Part | None) -> Any:
        # Members in step with each other share the loop over batches.
        return part and Part(
            0, None, dataclasses.replace(part.rows, index=0, count=0, batches=None)
        )

    return jax.vmap(run_epochs, (0, axes(train), axes(valid), 0))(run, train, valid, epochs)


def _is_packed(leaf: Array, weights: int) -> bool:
    """Of a paddable run's leaves, those that have one number for each of its `weights`."""
    return np.shape(leaf) == (weights,) and leaf.dtype.kind == "f"


def _with_layout(run: Run, layout: Any, frozen: tuple[Array, ...]) -> Run:
    state = dataclasses.replace(run.state, layout=layout, frozen=frozen)
    return dataclasses.replace(run, state=state, best=dataclasses.replace(run.best, frozen=frozen))


def kind(run: Run, paddable: bool) -> Hashable:
    """Equal for runs that can be stacked."""
    run = run_state.without_history(run)
    leaves, tree = jax.tree.flatten(_with_layout(run, None, ()) if paddable else run)
    return tree, tuple((np.ndim(x) if paddable else np.shape(x), dtype_in_jax(x)) for x in leaves)


@dataclasses.dataclass
class Chunk:
    """Members that are trained in one call. Spare lanes repeat the first for no epochs."""

    members: list[Member]
    lanes: int
    template: Template | None
    epoch_cost: float
    program: Hashable = None  # equal for chunks that share one

    @property
    def cost(self) -> float:
        return self.epoch_cost * max(member.epochs for member in self.members)

    def first_alone(self) -> "Chunk":
        return dataclasses.replace(self, members=self.members[:1], lanes=1)

    @functools.cached_property
    def _places(self) -> list[np.ndarray]:
        template = self.template
        return [template.place(m.shape) for m in self.members if template and m.shape]

    def _stack(self, values: Any) -> Array:
        xp: Any = jnp if draws.is_typed(values[0]) else np  # NumPy cannot hold a typed key
        if self.lanes == 1:
            return xp.asarray(values[0])
        return xp.array([*values, *values[:1] * (self.lanes - len(values))])

    def _stack_run(self) -> Run:
        runs = [run_state.without_history(member.job.run) for member in self.members]
        columns = zip(*map(jax.tree.leaves, runs), strict=True)
        tree: Any = jax.tree.structure(runs[0])
        template = self.template
        if template is None:
            return tree.unflatten(map(self._stack, columns))

        def pad(vectors: tuple[np.ndarray, ...]) -> np.ndarray:
            padded = np.zeros((self.lanes, sum(template.layout.sizes)), vectors[0].dtype)
            for row, place, vector in zip(padded, self._places, vectors, strict=False):
                row[place] = vector
            padded[len(vectors) :] = padded[0]
            return padded[0] if self.lanes == 1 else padded

        size = len(runs[0].state.weights)
        run = tree.unflatten(pad(c) if _is_packed(c[0], size) else self._stack(c) for c in columns)
        masks = (template.masks(m.shape, m.activations) for m in self.members if m.shape)
        return _with_layout(run, template.layout, tuple(map(self._stack, zip(*masks, strict=True))))

    def _stack_parts(self, parts: list[Any], data: PyTree) -> Any:
        if parts[0] is None:
            return None
        objective = jax.tree.map(lambda *v: self._stack(v), *(part.objective for part in parts))
        rows: Rows = parts[0].rows
        index = None
        if rows.index is not None:
            room = max(rows.slots, len(jax.tree.leaves(data)[0]))
            index = self._stack([pad_rows(part.rows.index, room) for part in parts])
        count = self._stack([part.rows.count for part in parts])
        return Part(objective, data, dataclasses.replace(rows, index=index, count=count))

    def arguments(self, data: PyTree, valid: PyTree) -> tuple[Run, Part, Part | None, Array]:
        """The arguments of `train`, for all the epochs that are left."""
        epochs = [member.epochs for member in self.members] + [0] * (self.lanes - len(self.members))
        return (
            self._stack_run(),
            self._stack_parts([member.train for member in self.members], data),
            self._stack_parts([member.valid for member in self.members], valid),
            self._stack(epochs).astype(np.int32),
        )

    def unstack(self, run: Run, log: Log) -> list[Run]:
        """Each member's part of the trained `run`, with its part of the `log` in its history."""
        size, table, runs = 0, log.table, []
        if self.template is not None:
            run, size = _with_layout(run, None, ()), sum(self.template.layout.sizes)
        stacked = [x if draws.is_typed(x) else np.asarray(x) for x in jax.tree.leaves(run)]
        if self.lanes == 1:
            stacked, table = [leaf[None] for leaf in stacked], table[None]
        for lane, member in enumerate(self.members):
            leaves = [leaf[lane] for leaf in stacked]
            if self.template is not None:
                leaves = [x[self._places[lane]] if _is_packed(x, size) else x for x in leaves]
            before = member.job.run
            after = jax.tree.unflatten(
                jax.tree.structure(run_state.without_history(before)), leaves
            )
            own = Log(table[lane, : after.epochs - before.epochs], log.aux)
            runs.append(run_state.with_history(after, before.history, own))
        self.__dict__.pop("_places", None)
        return runs
