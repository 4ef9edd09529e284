"""Decides which networks share a compiled program.

Padding every network to the largest wastes arithmetic, and compiling each shape wastes more. So
groups start as one for each shape, and the pair whose union wastes least is merged for as long as
the waste costs less than a compilation. Costs come from counted operations, never from a clock, so
the same call always makes the same groups.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxnn.population.padding import Frame, Shape

_MOST_SHAPES = 320  # merging takes cubic time, so beyond this the widths are rounded more coarsely


@dataclasses.dataclass(frozen=True)
class Machine:
    """What work costs on one CPU core or one accelerator, in microseconds."""

    compilation: float
    launch: float  # for each layer and step of a chunk, whatever its size
    product: float  # for each layer and step of a member, whatever its size
    multiply_add: float
    element: float  # for each weight and each unit's output
    fast_memory: float  # the bytes that a chunk should fit in
    widest_chunk: int
    transfer: int = 0  # the steps that it is worth to stack a chunk and copy it there and back


CPU = Machine(7e5, 3.0, 0.25, 1e-5, 6e-4, 2**22, 64)


def accelerator(memory: float) -> Machine:
    """Launches are dear and arithmetic is cheap. The figures are fitted to an NVIDIA H100.

    A compilation counts for little more than its tracing: the rest goes on beside other work.
    """
    return Machine(3e5, 18.0, 0.0, 1.5e-8, 1.5e-5, memory / 4, 4096, 800)


def relative_kernels(frame: Frame | None, validated: bool, activations: int) -> float:
    """Roughly how much validation, learnt features and a choice of activation enlarge a program."""
    learnt_features = frame is not None and frame.feature_columns is not None
    return 1 + 0.5 * validated + 1.25 * learnt_features + 0.25 * max(activations - 1, 0)


class Counts(NamedTuple):
    """How large a network is. The fields may be arrays, with one entry for each of many."""

    layers: np.ndarray
    weights: np.ndarray
    units: np.ndarray


class Group(NamedTuple):
    """A padded shape, or None for members that are not padded; and how many one call trains."""

    shape: Shape | None
    lanes: int


@dataclasses.dataclass(frozen=True)
class Costs:
    """The cost model for one kind of program.

    Attributes:
        kernels: how many it has, relative to a bare perceptron's; see `relative_kernels`.
    """

    machine: Machine
    batch_size: int
    kernels: float = 1.0

    @property
    def compilation(self) -> float:
        return self.machine.compilation * self.kernels

    def launch(self, counts: Counts) -> np.ndarray:
        return self.machine.launch * self.kernels * counts.layers

    def member_step(self, counts: Counts) -> np.ndarray:
        machine, rows = self.machine, self.batch_size
        return (
            machine.product * counts.layers
            + machine.multiply_add * 3 * rows * counts.weights
            + machine.element * (counts.weights + rows * counts.units)
        )

    def most_lanes(self, counts: Counts) -> np.ndarray:
        """How many members to vmap: those that fit, or one if launches hardly matter."""
        numbers = 6 * counts.weights + 3 * self.batch_size * counts.units
        lanes = np.clip(self.machine.fast_memory // (4 * numbers), 1, self.machine.widest_chunk)
        worthwhile = self.launch(counts) > self.member_step(counts) / 3
        return np.where(worthwhile, lanes, 1).astype(int)

    def chunk_step(self, counts: Counts, lanes: np.ndarray | int) -> np.ndarray:
        return self.launch(counts) + lanes * self.member_step(counts)

    def one_by_one(self, reuse: float) -> bool:
        # Networks that trickle in would leave lanes empty, and a CPU pays for those.
        return reuse > 1 and self.machine is CPU

    def lanes(self, counts: Counts, members: int, least_chunks: int, reuse: float) -> int:
        """The width of equal chunks that hold `members`."""
        if self.one_by_one(reuse):
            return 1
        chunks = max(-(-members // int(self.most_lanes(counts))), min(members, least_chunks))
        return -(-members // chunks)


def _as_vectors(shapes: Sequence[Shape], depth: int) -> np.ndarray:
    """Rows of (depth, waves, widths), such that the maximum of two rows holds both networks."""
    rows = [(len(shape.widths), shape.waves, *shape.widths_to(depth)) for shape in shapes]
    return np.array(rows, np.int64).reshape(len(shapes), 2 + depth)


def _as_shape(vector: np.ndarray) -> Shape:
    depth, waves, *widths = vector.tolist()
    return Shape(waves, tuple(widths[:depth]))


def _count(frame: Frame, vectors: np.ndarray) -> Counts:
    depth, waves, widths = vectors[..., 0], vectors[..., 1], vectors[..., 2:]
    inputs = frame.n_inputs + waves * (frame.feature_columns or 0)
    used = np.where(np.arange(widths.shape[-1]) < depth[..., None], widths, 0)
    between = (used[..., :-1] * used[..., 1:]).sum(-1)
    weights = inputs * widths[..., 0] + between + widths[..., -1] * frame.n_outputs
    learnt_inputs = 0 if frame.feature_columns is None else 2 * inputs
    return Counts(depth + 1, weights, used.sum(-1) + frame.n_outputs + learnt_inputs)


def count(frame: Frame, shape: Shape) -> Counts:
    return _count(frame, _as_vectors([shape], len(shape.widths))[0])


def count_any(shapes: Sequence[tuple[int, ...]]) -> Counts:
    """A guess for any model, from the shapes of its weights."""
    matrices = [shape for shape in shapes if len(shape) > 1]
    weights = sum(math.prod(shape) for shape in shapes)
    return Counts(*np.array([len(matrices) or 1, weights, sum(map(max, matrices))]))


def _round_widths(vectors: np.ndarray, coarse: bool) -> np.ndarray:
    """Rounds widths up to whole SIMD registers, and further until few shapes are left."""
    widths = vectors[:, 2:]
    for steps_in_octave in itertools.chain(() if coarse else (16, 4, 2), (1,)):
        octave = 2 ** np.floor(np.log2(widths)).astype(int)
        grain = np.maximum(octave // steps_in_octave, 16 if coarse else np.where(widths > 4, 8, 4))
        rounded = np.hstack([vectors[:, :2], -(-widths // grain) * grain])
        if len(np.unique(rounded, axis=0)) <= _MOST_SHAPES:
            return rounded
    rounded[:, 2:] = rounded[:, 2:].max(axis=1, keepdims=True)
    return rounded


def plan(
    costs: Costs,
    frame: Frame,
    shapes: Sequence[Shape],
    steps: np.ndarray,
    known: Sequence[Group],
    least_chunks: int,
    reuse: float,
) -> list[Group]:
    """The group of each network, which is to be trained for so many `steps`.

    Args:
        known: groups whose programs are compiled already.
        least_chunks: how many chunks it takes to keep every core or device busy.
        reuse: how many times as much work of this kind is expected in all. Above 1, groups are
            roomier, so that later networks fit in them too.
    """
    known_shapes = [group.shape for group in known if group.shape]
    depth = max(len(shape.widths) for shape in (*shapes, *known_shapes))
    needs, steps = _as_vectors(shapes, depth), steps + costs.machine.transfer

    def step_cost(vectors: np.ndarray, members: np.ndarray | int) -> np.ndarray:
        counts = _count(frame, vectors)
        lanes = 1 if costs.one_by_one(reuse) else np.minimum(costs.most_lanes(counts), members)
        return costs.chunk_step(counts, lanes) / lanes

    def cost_in(vector: np.ndarray, members: int) -> np.ndarray:
        fits = (needs <= vector).all(axis=1)
        return np.where(fits, step_cost(vector, members) * steps * reuse, np.inf)

    vectors, owner = np.unique(_round_widths(needs, reuse > 1), axis=0, return_inverse=True)
    members, work = np.bincount(owner), np.bincount(owner, steps * reuse)
    merged = _merge(vectors, members, work, step_cost, costs.compilation)

    options = list(_as_vectors(known_shapes, depth))
    table = [cost_in(vector, group.lanes) for vector, group in zip(options, known, strict=True)]
    for vector, size in sorted(merged, key=lambda pair: -step_cost(*pair)):
        so_far, here = np.min([np.full(len(needs), np.inf), *table], axis=0), cost_in(vector, size)
        if (so_far[here < so_far] - here[here < so_far]).sum() > costs.compilation:
            options.append(vector)
            table.append(here)
    choice = np.argmin(table, axis=0)

    groups = dict(enumerate(known))
    for number, size in zip(*np.unique(choice, return_counts=True), strict=True):
        if number not in groups:
            chunks = -(-least_chunks * size // len(needs))
            lanes = costs.lanes(_count(frame, options[number]), int(size), chunks, reuse)
            groups[number] = Group(_as_shape(options[number]), int(lanes))
    return [groups[number] for number in choice]


def _merge(
    vectors: np.ndarray,
    members: np.ndarray,
    work: np.ndarray,
    step_cost: Callable[[np.ndarray, np.ndarray], np.ndarray],
    compilation: float,
) -> list[tuple[np.ndarray, int]]:
    """Joins groups, the least wasteful pair first, and gives their shapes and sizes."""
    alive = np.ones(len(vectors), bool)
    cost = step_cost(vectors, members) * work

    def waste_with(i: int) -> np.ndarray:
        joint = step_cost(np.maximum(vectors[i], vectors), members[i] + members) * (work[i] + work)
        return np.where(alive & (np.arange(len(alive)) != i), joint - cost[i] - cost, np.inf)

    waste = np.array([waste_with(i) for i in range(len(vectors))])
    while waste.min() < compilation:
        i, j = divmod(int(waste.argmin()), len(waste))
        cost[i] += cost[j] + waste[i, j]
        vectors[i] = np.maximum(vectors[i], vectors[j])
        members[i] += members[j]
        work[i] += work[j]
        alive[j] = False
        waste[j, :] = waste[:, j] = np.inf
        waste[i, :] = waste[:, i] = waste_with(i)
    return list(zip(vectors[alive], members[alive].tolist(), strict=True))
