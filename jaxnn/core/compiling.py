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


class BoundedJit:
    """Like `jax.jit`, but only the latest programs are kept, where JAX would keep thousands.

    Arguments passed by keyword are static.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        def new_program(_: Hashable, **static: Hashable) -> Callable[..., Any]:
            # JAX's caches hold functions weakly, so they let go of this copy when ours does.
            @functools.wraps(function)
            def program(*arguments: PyTree) -> Any:
                return function(*arguments, **static)

            return jax.jit(program)

        self._programs = functools.lru_cache(maxsize=KEPT_PROGRAMS)(new_program)

    def program_for(self, *arguments: PyTree, **static: Hashable) -> Any:
        """The jitted function for arguments like these, for a caller that will use it often."""
        return self._programs(signature(arguments), **static)

    def __call__(self, *arguments: PyTree, **static: Hashable) -> Any:
        return self.program_for(*arguments, **static)(*arguments)
