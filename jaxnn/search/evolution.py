"""The genetic algorithm by itself: `ask` for candidates, judge them in any way, `tell` the result.

It runs on the host, in NumPy, and no function changes its arguments.

>>> import jax
>>> from jaxnn.search.genes import Real
>>> state = init(jax.random.key(0), {"x": Real(-5, 5)})
>>> for _ in range(20):
...     candidates, state = ask(state)
...     state = tell(state, [(c["x"] - 2) ** 2 for c in candidates])
>>> round(state.best["x"])
2
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxnn._runtime import draws
from jaxnn._runtime.records import Key
from jaxnn.core import checks
from jaxnn.search import genes as gene_kinds
from jaxnn.search import pareto
from jaxnn.search.genes import Candidate, Choice, Genes, Real

_BREEDING_TRIES = 20
_MOST_REFUSALS = 2000
_BELOW_ONE = np.nextafter(1.0, 0.0)


def tournament(key: Key, objectives: np.ndarray, count: int) -> np.ndarray:
    """Selection: `count` times, the best of a few members drawn at random.

    Half of the contests are between two, on rank and crowding. The others are between three on
    error alone, since the smallest candidates soon have nothing left to gain.
    """
    rng = draws.generator(key)
    places = rng.integers(len(objectives), size=(3, count))
    by_rank = pareto.order(objectives)[places[:2].min(axis=0)]
    by_error = np.argsort(objectives[:, 0], kind="stable")[places.min(axis=0)]
    return np.where(rng.random(count) < 0.5, by_rank, by_error)


def uniform_crossover(
    key: Key, first: np.ndarray, second: np.ndarray, chance: float = 0.25
) -> np.ndarray:
    """Crossover: with probability `chance`, a child takes each gene from either parent."""
    rng = draws.generator(key)
    crosses = rng.random((len(first), 1)) < chance
    return np.where(crosses & (rng.random(first.shape) < 0.5), second, first)


def gaussian_mutation(
    key: Key, chromosomes: np.ndarray, genes: Genes, chance: float = 0.4, step: float = 0.15
) -> np.ndarray:
    """Mutation: with probability `chance` a number takes a normal step, and half as often a
    choice is redrawn.

    In a third of the children only the reals change. They keep their parent's shape, so that one
    which inherits its weights trains on where the parent stopped.
    """
    rng, shape = draws.generator(key), chromosomes.shape
    is_choice, is_real = (
        np.array([isinstance(g, kind) for g in genes.values()]) for kind in (Choice, Real)
    )
    moved = np.where(is_choice, rng.random(shape), chromosomes + step * rng.normal(size=shape))
    may_change = is_real | (rng.random((len(chromosomes), 1)) > 1 / 3)
    changes = may_change & (rng.random(shape) < np.where(is_choice, chance / 2, chance))
    return np.where(changes, moved, chromosomes)


def elitism(objectives: np.ndarray, count: int) -> np.ndarray:
    """Survival: the best `count` of parents and children together."""
    return pareto.order(objectives)[:count]


@dataclasses.dataclass(frozen=True)
class Operators:
    """The four steps of a generation. A member's row of `objectives` is (error, log size)."""

    select: Callable[[Key, np.ndarray, int], np.ndarray] = tournament
    crossover: Callable[[Key, np.ndarray, np.ndarray], np.ndarray] = uniform_crossover
    mutate: Callable[[Key, np.ndarray, Genes], np.ndarray] = gaussian_mutation
    survive: Callable[[np.ndarray, int], np.ndarray] = elitism


OPERATORS = Operators()


@dataclasses.dataclass(frozen=True)
class State:
    """Every candidate so far.

    Attributes:
        chromosomes: one row for each candidate asked for.
        parents: for each, the row of its first parent, or -1.
        objectives: (error, log size) for each that was told; later rows are awaiting `tell`.
        survivors: the rows that make up the population.
        seeds: chromosomes for the first generation, which is otherwise random.
    """

    key: np.ndarray
    genes: Genes
    population_size: int
    generation: int
    chromosomes: np.ndarray
    parents: np.ndarray
    objectives: np.ndarray
    survivors: np.ndarray
    seeds: np.ndarray

    def candidate(self, row: int) -> Candidate:
        return gene_kinds.decode(self.genes, self.chromosomes[row])

    @property
    def best(self) -> Candidate:
        """The candidate with the lowest error; the smallest one, of equals."""
        if not np.isfinite(self.objectives[:, 0]).any():
            raise ValueError("No candidate has a finite error yet.")
        return self.candidate(np.lexsort(self.objectives.T[::-1])[0])


def init(
    key: Key, genes: Genes, population_size: int = 16, seeds: Sequence[Candidate] = ()
) -> State:
    """A search that has not begun. `seeds` are known good candidates to try first."""
    gene_kinds.check(genes)
    checks.check_count(population_size, "population_size")
    first = np.array([gene_kinds.encode(genes, seed) for seed in seeds]).reshape(
        len(seeds), len(genes)
    )
    nobody = np.zeros(0, int)
    return State(
        draws.words(key),
        dict(genes),
        population_size,
        0,
        first[:0],
        nobody,
        np.zeros((0, 2)),
        nobody,
        first,
    )


def _proposals(state: State, operators: Operators) -> Iterator[tuple[np.ndarray, int]]:
    """Chromosomes with their parents, from ever wider sources, until the space is spent."""
    count, key = state.population_size, draws.fold(state.key, state.generation)
    if not state.generation:
        yield from zip(state.seeds, itertools.repeat(-1))
    for attempt in range(_BREEDING_TRIES if len(state.survivors) else 0):
        select_key, crossover_key, mutation_key = (draws.fold(key, attempt, i) for i in range(3))
        chosen = operators.select(select_key, state.objectives[state.survivors], 2 * count)
        first, second = state.survivors[np.asarray(chosen)].reshape(2, count)
        children = operators.crossover(
            crossover_key, state.chromosomes[first], state.chromosomes[second]
        )
        children = operators.mutate(mutation_key, children, state.genes)
        yield from zip(np.clip(np.asarray(children, float), 0, _BELOW_ONE), first, strict=True)
    at_random = draws.generator(key).random((_BREEDING_TRIES * count, len(state.genes)))
    yield from zip(
        itertools.chain(at_random, gene_kinds.enumerate_all(state.genes)), itertools.repeat(-1)
    )


def ask(
    state: State,
    operators: Operators = OPERATORS,
    accept: Callable[[Candidate], bool] | None = None,
) -> tuple[list[Candidate], State]:
    """The next generation. None was asked for before, so it is empty once the space is spent.

    With `accept`, it has only candidates that pass this test, out of at most 2,000 that are tried.
    """
    told, refused = len(state.objectives), 0
    seen = {gene_kinds.identity(state.genes, chromosome) for chromosome in state.chromosomes[:told]}
    chromosomes, parents = list(state.chromosomes[:told]), list(state.parents[:told])
    for chromosome, parent in _proposals(state, operators):
        if (identity := gene_kinds.identity(state.genes, chromosome)) not in seen:
            seen.add(identity)
            if accept is None or accept(gene_kinds.decode(state.genes, chromosome)):
                chromosomes.append(chromosome)
                parents.append(parent)
            else:
                refused += 1
            if len(parents) == told + state.population_size or refused == _MOST_REFUSALS:
                break
    state = dataclasses.replace(state, chromosomes=np.array(chromosomes), parents=np.array(parents))
    return [state.candidate(row) for row in range(told, len(parents))], state


def tell(
    state: State, errors: ArrayLike, sizes: ArrayLike = 1, operators: Operators = OPERATORS
) -> State:
    """Takes the errors of the candidates last asked for, and their sizes if those matter too.

    An error that is not finite ranks last.
    """
    errors = np.asarray(errors, float)
    waiting = np.arange(len(state.objectives), len(state.chromosomes))
    if errors.shape != waiting.shape:
        raise ValueError(
            f"{len(waiting)} candidates await their errors, but got shape {errors.shape}."
        )
    sizes = np.broadcast_to(np.asarray(sizes, float), errors.shape)
    if not (sizes > 0).all():
        raise ValueError(f"Sizes must be positive, but one is {sizes.min()}.")
    told = np.column_stack([np.where(np.isfinite(errors), errors, np.inf), np.log(sizes)])
    objectives = np.vstack([state.objectives, told])
    rivals = np.concatenate([state.survivors, waiting])
    survivors = rivals[np.asarray(operators.survive(objectives[rivals], state.population_size))]
    return dataclasses.replace(
        state, generation=state.generation + 1, objectives=objectives, survivors=survivors
    )
