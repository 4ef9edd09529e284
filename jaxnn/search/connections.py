"""The evolution of connections: who breeds, and who survives, at every size.

Each size on a ladder is a niche with a few survivors. A child's parent comes from its own niche or
from one beside it, so that what is found at one size spreads to the others. Selection looks only at
the transfer loss, never at the validation rows.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import Key
from jaxnn.core import packing
from jaxnn.networks.mlp import MLP
from jaxnn.search import genomes, pareto, sizes
from jaxnn.search.broods import Child
from jaxnn.search.development import Limits
from jaxnn.search.grading import Grades
from jaxnn.search.niches import Band

_SURVIVORS, _SURVIVORS_BY_OWN_SIZE = 2, 8  # in each niche
_FROM_LARGER, _FROM_SMALLER = 0.25, 0.15  # the shares of parents from the niches beside
_CROSSOVER = 0.2

_RECORD = ("generation", "parent", "mate", "niche", "size", "inputs", "units")
_GRADES = tuple(field.name for field in dataclasses.fields(Grades))


@dataclasses.dataclass(frozen=True)
class Population:
    """All that the next generation depends on.

    Attributes:
        records: a column for each fact, with a row for every child so far.
        survivors: for each niche, the rows of its members, the best first.
        networks: by row; those of the survivors and of the `champions`.
    """

    generation: int
    records: dict[str, np.ndarray]
    survivors: dict[int, list[int]]
    networks: dict[int, MLP]

    def grades(self, row: int) -> Grades:
        return Grades(*(self.records[name][row].item() for name in _GRADES))


def start() -> Population:
    return Population(0, {name: np.zeros(0) for name in (*_RECORD, *_GRADES)}, {}, {})


@dataclasses.dataclass(frozen=True)
class Rules:
    """The bands of niches, the user's own measure of size if any, and the limit on size."""

    bands: Sequence[Band]
    own_size: Callable[[MLP], float] | None
    limit: float


def champions(population: Population, rules: Rules) -> list[int]:
    """The rows within the limit whose transfer loss is lower than that of every smaller network.

    By weights, only each niche's best counts: the others are a few weights from its size.
    """
    leaders = [members[0] for members in population.survivors.values()]
    rows = np.array(sorted(population.networks if rules.own_size else leaders), int)
    rows = rows[population.records["size"][rows] <= rules.limit]
    sizes, losses = population.records["size"][rows], population.records["transfer_loss"][rows]
    return rows[pareto.staircase(sizes, losses)].tolist()


def _parent(rng: np.random.Generator, population: Population, niche: int) -> int:
    """A survivor of this niche or of the nearest above or below; -1 if there is none yet."""
    if niche not in population.survivors:
        return -1
    filled = sorted(population.survivors)
    step = rng.choice([1, -1, 0], p=[_FROM_LARGER, _FROM_SMALLER, 1 - _FROM_LARGER - _FROM_SMALLER])
    rivals = population.survivors[filled[np.clip(filled.index(niche) + step, 0, len(filled) - 1)]]
    return rivals[rng.integers(len(rivals), size=2).min()]


def _own_limits(rng: np.random.Generator, niche: int, band: Band, parent: MLP | None) -> Limits:
    """Limits on inputs and units too, drawn around the parent's: a user's size may count any."""
    room = np.array([band.canvas.slots, band.canvas.n_hidden])
    if parent is None:
        limits = room ** rng.random(2)
    else:
        has = np.array([sizes.count_inputs(parent), sum(parent.sizes[1:-1])])
        limits = has * 2 ** rng.uniform(-1, 0.5, 2) + rng.integers(2, size=2)
        limits = np.where(rng.random(2) < 0.5, has + rng.integers(-1, 2, 2), limits)
    free = rng.integers(3) == np.arange(2)  # one of the two, or neither
    counts = [niche * 2 ** rng.uniform(-0.5, 0), *np.where(free, room, limits)]
    return Limits(*np.maximum(np.round(counts), 1).astype(np.float32))


def breed(key: Key, population: Population, rules: Rules) -> list[tuple[Child, dict[str, Any]]]:
    """The next generation's children, each with the start of its record."""
    rng, networks = draws.generator(key), population.networks
    made: list[tuple[Child, dict[str, Any]]] = []
    for band in rules.bands:
        for niche in band.sizes_in(population.generation):
            parent, mate = _parent(rng, population, niche), _parent(rng, population, niche)
            if rng.random() > _CROSSOVER or mate == parent:
                mate = -1
            limits = Limits(np.float32(niche))
            if band.has_own_size:
                limits = _own_limits(rng, niche, band, networks.get(parent))
            own_key = draws.fold(key, len(made))
            child = Child(own_key, band.canvas, limits, networks.get(parent), networks.get(mate))
            made.append((child, {"parent": parent, "mate": mate, "niche": niche}))
    return made


def _fittest(rows: list[int], records: dict[str, np.ndarray], rules: Rules) -> list[int]:
    """A niche's survivors. By a user's own size they are a front, within the limit if any is."""
    sizes, losses = records["size"][rows], records["transfer_loss"][rows]
    if rules.own_size is None:
        return [rows[place] for place in np.argsort(losses, kind="stable")[:_SURVIVORS]]
    if not (fits := np.flatnonzero(sizes <= rules.limit)).size:
        return [rows[place] for place in np.lexsort([losses, sizes])[:_SURVIVORS]]
    order = pareto.order(np.column_stack([losses[fits], np.log1p(sizes[fits])]))
    return [rows[place] for place in fits[order][:_SURVIVORS_BY_OWN_SIZE]]


def select(
    population: Population, born: Sequence[tuple[Child, dict[str, Any]]], rules: Rules
) -> Population:
    """Records the children that were raised, and lets them compete with their elders."""
    networks, rivals = dict(population.networks), dict(population.survivors)
    new: list[dict[str, Any]] = []
    for child, facts in born:
        if child.outcome is None:
            continue
        (genome, grades), row = child.outcome, len(population.records["size"]) + len(new)
        net = genomes.decode(genome)
        is_sound = np.isfinite(list(vars(grades).values())).all()
        if is_sound:  # it did not diverge
            networks[row] = net
            rivals[facts["niche"]] = [*rivals.get(facts["niche"], ()), row]
        measured = {
            "generation": population.generation,
            "size": (rules.own_size or packing.count_weights)(net),
            "inputs": sizes.count_inputs(net),
            "units": sum(net.sizes[1:-1]),
        }
        new.append(
            facts | measured | (vars(grades) if is_sound else dict.fromkeys(_GRADES, math.inf))
        )

    records = {
        name: np.append(column, [record[name] for record in new])
        for name, column in population.records.items()
    }
    survivors = {niche: _fittest(rows, records, rules) for niche, rows in rivals.items()}
    everyone = Population(population.generation + 1, records, survivors, networks)
    kept = set(champions(everyone, rules)).union(*survivors.values())
    return dataclasses.replace(everyone, networks={row: networks[row] for row in sorted(kept)})
