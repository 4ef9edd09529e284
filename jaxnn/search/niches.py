"""The sizes at which networks evolve, their canvases, and each one's share of a generation."""

import dataclasses
import math

import numpy as np

from jaxnn._runtime.arrays import round_up
from jaxnn.core.activations import Activation
from jaxnn.search.genomes import Canvas
from jaxnn.search.settings import Settings
from jaxnn.tabular.recipe import Task

POPULATION_SIZE = 64

# A factor of sqrt(2) apart.
_LADDER = tuple(round(100 * 2 ** (step / 2)) for step in range(-10, 13))
_USUAL_LARGEST, _SHORT_LARGEST = 3200, 1600
_SHORT_SEARCH = 20  # seconds; in less, a second canvas does not repay its compilation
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
        has_own_size: whether size is a user's measure, so that inputs and units have limits too.
    """

    canvas: Canvas
    turns: tuple[int, ...]
    children: int
    has_own_size: bool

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


def plan(task: Task, activations: tuple[Activation, ...], settings: Settings) -> list[Band]:
    """The bands of a search, the dearest first. A limit gets a third of its band's children."""
    population, has_own_size = settings.population_size or POPULATION_SIZE, bool(settings.size)
    is_short = (settings.max_time or math.inf) < _SHORT_SEARCH
    limit = None if has_own_size or not settings.max_weights else max(int(settings.max_weights), 1)
    largest = min(limit or (_SHORT_LARGEST if is_short else _USUAL_LARGEST), _LADDER[-1])
    sizes = [*(size for size in _LADDER if size < 0.9 * largest), largest]

    def band(sizes: list[int], children: int) -> Band:
        canvas = _canvas(sizes[-1], task, activations)
        return Band(canvas, _turns(sizes, limit), children, has_own_size)

    if is_short or largest <= 2 * _SMALL or population == 1:
        return [band(sizes, population)]
    large = max(round(_LARGE_SHARE * population), 1)
    return [
        band([size for size in sizes if size > _SMALL], large),
        band([size for size in sizes if size <= _SMALL], population - large),
    ]
