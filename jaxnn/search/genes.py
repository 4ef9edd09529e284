"""The kinds of gene, and how a chromosome is read.

A chromosome is a vector with one number in [0, 1) for each gene, so that the operators need know
nothing of what the genes mean. A candidate is the dict of their values.

>>> genes = {"depth": Integer(1, 2), "second": Choice(["a", "b"], needs=("depth", (2,)))}
>>> decode(genes, np.array([0.9, 0.9])), decode(genes, np.array([0.1, 0.9]))
({'depth': 2, 'second': 'b'}, {'depth': 1})
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

Candidate = dict[str, Any]
Needs = tuple[str, tuple[Any, ...]] | None


def _check_range(low: float, high: float, log: bool) -> None:
    if not (math.isfinite(low) and low <= high < math.inf) or (log and low <= 0):
        raise ValueError(
            f"A gene needs low <= high, and 0 < low on a log scale, but got {low} and {high}."
        )


def _are_equal(a: Any, b: Any, same_types: bool) -> bool:
    """`a == b` for containers and arrays too. With `same_types`, 1, 1.0 and True all differ."""
    if a is b:
        return True
    trees: list[Any] = [jax.tree.structure(a), jax.tree.structure(b)]
    return trees[0] == trees[1] and all(
        (not same_types or type(x) is type(y)) and (x is y or np.array_equal(x, y))
        for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
    )


@dataclasses.dataclass(frozen=True)
class Real:
    """A number from `low` to `high`.

    Any gene with `needs=(name, values)` counts only while that earlier gene has one of the values.
    """

    low: float
    high: float
    log: bool = False
    needs: Needs = None

    def __post_init__(self) -> None:
        _check_range(self.low, self.high, self.log)

    def decode(self, unit: float) -> float:
        if self.log:
            return float(self.low * (self.high / self.low) ** unit)
        return float(self.low + (self.high - self.low) * unit)

    def encode(self, value: float) -> float:
        warp = math.log if self.log else float
        span = warp(self.high) - warp(self.low)
        return (warp(min(max(value, self.low), self.high)) - warp(self.low)) / span if span else 0.5

    def values(self) -> Sequence[Any] | None:
        return (self.low,) if self.low == self.high else None


@dataclasses.dataclass(frozen=True)
class Integer:
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int
    log: bool = False
    needs: Needs = None

    def __post_init__(self) -> None:
        _check_range(self.low, self.high, self.log)
        if self.low % 1 or self.high % 1:
            raise ValueError(f"An Integer needs whole bounds, but got {self.low} and {self.high}.")
        object.__setattr__(self, "low", int(self.low))
        object.__setattr__(self, "high", int(self.high))

    def decode(self, unit: float) -> int:
        return min(math.floor(Real(self.low, self.high + 1, self.log).decode(unit)), self.high)

    def encode(self, value: int) -> float:
        return Real(self.low, self.high + 1, self.log).encode(
            min(max(value, self.low), self.high) + 0.5
        )

    def values(self) -> Sequence[Any] | None:
        return range(self.low, self.high + 1)


@dataclasses.dataclass(frozen=True)
class Choice:
    """One of some `options`, which have no order. 1, 1.0 and True are three options."""

    options: Sequence[Any]
    needs: Needs = None

    def __post_init__(self) -> None:
        if isinstance(self.options, str) or not len(self.options):
            raise ValueError(f"A Choice needs a list of options, but got {self.options!r}.")
        object.__setattr__(self, "options", tuple(self.options))

    def decode(self, unit: float) -> Any:
        return self.options[min(int(unit * len(self.options)), len(self.options) - 1)]

    def place(self, value: Any) -> int | None:
        """The number of the first option that equals `value`, in type too if any does."""
        for same_types in (True, False):
            for number, option in enumerate(self.options):
                if _are_equal(option, value, same_types):
                    return number
        return None

    def encode(self, value: Any) -> float:
        return ((self.place(value) or 0) + 0.5) / len(self.options)

    def values(self) -> Sequence[Any] | None:
        return self.options


Gene = Real | Integer | Choice
Genes = Mapping[str, Gene]


def _counts(genes: Genes, gene: Gene, candidate: Candidate) -> bool:
    if gene.needs is None:
        return True
    name, values = gene.needs
    if name not in candidate:
        return False
    needed, values = genes[name], (values,) if isinstance(values, str) else values
    if isinstance(needed, Choice):
        return needed.place(candidate[name]) in map(needed.place, values)
    return candidate[name] in values


def check(genes: Genes) -> None:
    for number, (name, gene) in enumerate(genes.items()):
        if not isinstance(gene, Gene):
            raise TypeError(
                f"The gene {name!r} must be an Integer, a Real or a Choice, but is {gene!r}."
            )
        if gene.needs is not None and gene.needs[0] not in list(genes)[:number]:
            raise ValueError(
                f"The gene {name!r} needs {gene.needs[0]!r}, which must come before it."
            )


def decode(genes: Genes, chromosome: np.ndarray) -> Candidate:
    """The value of each gene that counts."""
    candidate: Candidate = {}
    for (name, gene), unit in zip(genes.items(), chromosome, strict=True):
        if _counts(genes, gene, candidate):
            candidate[name] = gene.decode(unit)
    return candidate


def encode(genes: Genes, candidate: Candidate) -> np.ndarray:
    """The chromosome nearest to `candidate`; genes that it leaves out take their middle value."""
    return np.array(
        [gene.encode(candidate[name]) if name in candidate else 0.5 for name, gene in genes.items()]
    )


def identity(genes: Genes, chromosome: np.ndarray) -> bytes:
    """Equal for chromosomes that decode to the same candidate."""
    return encode(genes, decode(genes, chromosome)).tobytes()


def enumerate_all(genes: Genes) -> Iterator[np.ndarray]:
    """A chromosome for each candidate of a finite space. A real gene stays at its middle value."""

    def extend(candidate: Candidate, rest: list[tuple[str, Gene]]) -> Iterator[Candidate]:
        if not rest:
            return iter([candidate])
        name, gene = rest[0]
        if not _counts(genes, gene, candidate):
            return extend(candidate, rest[1:])
        values = gene.values() or [gene.decode(0.5)]
        return itertools.chain.from_iterable(
            extend(candidate | {name: v}, rest[1:]) for v in values
        )

    return (encode(genes, candidate) for candidate in extend({}, list(genes.items())))
