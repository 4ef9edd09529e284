"""`jit` with a bounded memory."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from jaxnn.core.records import PyTree

KEPT_PROGRAMS = 64


def dtype_in_jax(leaf: Any) -> Any:
    return jax.dtypes.canonicalize_dtype(
        getattr(leaf, "dtype", type(leaf)), allow_extended_dtype=True
    )


def signature(tree: PyTree) -> Hashable:
    """All that a compiled program depends on in its arguments."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((np.shape(leaf), dtype_in_jax(leaf)) for leaf in leaves)


def bounded_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `jax.jit`, but only the latest programs are kept, where JAX would keep thousands."""

    @functools.lru_cache(maxsize=KEPT_PROGRAMS)
    def program(_: Hashable) -> Callable[..., Any]:
        # JAX's caches hold functions weakly, so they let go of this copy when this cache does.
        return jax.jit(functools.wraps(function)(lambda *arguments: function(*arguments)))

    @functools.wraps(function)
    def call(*arguments: PyTree) -> Any:
        return program(signature(arguments))(*arguments)

    return call
