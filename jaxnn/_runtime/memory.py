"""How much memory a function needs, read from its trace, so that finding out compiles nothing."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.extend

from jaxnn._runtime.compiling import KEPT_PROGRAMS, signature
from jaxnn._runtime.records import PyTree


def _bytes(variables: Iterable[Any]) -> int:
    return sum(math.prod(v.aval.shape) * v.aval.dtype.itemsize for v in variables)


def _inner_jaxprs(equation: Any) -> Iterator[Any]:
    for value in equation.params.values():
        for inner in value if isinstance(value, tuple) else (value,):
            if hasattr(inner, "eqns"):
                yield getattr(inner, "jaxpr", inner)


def _peak(jaxpr: Any) -> int:
    """Walks backwards, so that an array lives from its last use to where it is made."""

    def variables(atoms: Iterable[Any]) -> set[Any]:
        return {atom for atom in atoms if isinstance(atom, jax.extend.core.Var)}

    given = {*jaxpr.invars, *jaxpr.constvars}
    alive, peak = variables(jaxpr.outvars) - given, 0
    for equation in reversed(jaxpr.eqns):
        alive |= variables(equation.invars) - given
        within = max(map(_peak, _inner_jaxprs(equation)), default=0)
        peak = max(peak, _bytes(alive | set(equation.outvars)) + within)
        alive -= set(equation.outvars)
    return peak


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _peak_for(function: Callable[..., Any], arguments: Any) -> int:
    structure, leaves = arguments
    shapes = structure.unflatten(jax.ShapeDtypeStruct(*leaf) for leaf in leaves)
    return _peak(jax.make_jaxpr(function)(*shapes).jaxpr)


def peak_bytes(function: Callable[..., Any], arguments: PyTree) -> int:
    """The most that the results and intermediate arrays of `function(*arguments)` take at once."""
    return _peak_for(function, signature(arguments))
