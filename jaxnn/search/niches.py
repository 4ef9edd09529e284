"""The sizes at which networks evolve, their canvases, and each one's share of a generation."""

import dataclasses
import math

import numpy as np

from jaxnn.core.activations import Activation
from jaxnn.core.arrays import round_up
from jaxnn.search.genomes import Canvas
from jaxnn.training.recipe import Task

# A factor of sqrt(2) apart.
_LADDER = tuple(round(100 * 2 ** (step / 2)) for step in range(-10, 13))
_USUAL_LARGEST = 3200
_SMALL = 200  # weights; up to here, a canvas of their own makes children several times cheaper
_LARGE_SHARE = 0.25  # of a generation
_QUICKLY_SOLVED = 16  # weights; smaller networks get half as many children
_GOLDEN = (5**0.5 - 1) / 2


@dataclasses.dataclass(frozen=True)
class Band:
    """Sizes that share a canvas.

    Attributes:
        turns: the sizes that its children get, in turn, from generation to generation.
        children: in each generation.
    """

    canvas: Canvas
    turns: tuple[int, ...]
    children: int

    def sizes_in(self, generation: int) -> list[int]:
        first = generation * self.children
        return [self.turns[turn % len(self.turns)] for turn in range(first, first + self.children)]


def _canvas(largest: int, task: Task, activations: tuple[Activation, ...]) -> Canvas:
    first = round_up(math.ceil(largest**0.5), 8)
    second = min(first, max(16, round_up(first // 2, 8)))
    slots = min(task.n_inputs, int(np.clip(largest // 32 * 8, 16, 128)))
    is_binary = task.has_classes and task.n_outputs == 2
    return Canvas(task.n_inputs, slots, (first, second), task.n_outputs, activations, is_binary)


def _turns(sizes: list[int], favourite: int | None) -> tuple[int, ...]:
    """The sizes in an order in which any few turns are spread out, starting from the largest."""
    turns = [size for size in reversed(sizes) for _ in range(1 + (size >= _QUICKLY_SOLVED))]
    if favourite in sizes:
        turns = [favourite] * (len(turns) // 2) + turns
    ranks = np.argsort(np.argsort(np.arange(len(turns)) * _GOLDEN % 1))
    return tuple(turns[rank] for rank in ranks)


def plan(
    task: Task, activations: tuple[Activation, ...], population_size: int, max_weights: int | None
) -> list[Band]:
    """The bands of a search, the dearest first. A limit gets a third of its band's children."""
    largest = min(max_weights or _USUAL_LARGEST, _LADDER[-1])
    sizes = [*(size for size in _LADDER if size < 0.9 * largest), largest]
    split = [sizes]
    if largest > 2 * _SMALL and population_size > 1:
        split = [
            [size for size in sizes if size > _SMALL],
            [size for size in sizes if size <= _SMALL],
        ]
    large = max(round(_LARGE_SHARE * population_size), 1) if len(split) > 1 else population_size
    return [
        Band(_canvas(part[-1], task, activations), _turns(part, max_weights), children)
        for part, children in zip(split, (large, population_size - large), strict=False)
    ]
