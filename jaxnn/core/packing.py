"""Splits any pytree into what is trained and what is not, and packs the former."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime.arrays import float_type, namespace
from jaxnn._runtime.records import Array, PyTree, is_array

Packed = Any  # one vector, or the parameters' own tree with None where a leaf is not trained

_TRAINED, _FROZEN = "trained", "frozen"


@dataclasses.dataclass(frozen=True)
class Layout:
    """How to rebuild parameters from their packed weights and their frozen arrays.

    Attributes:
        tree: the parameters' structure.
        roles: for each leaf, "trained", "frozen", or a 1-tuple that holds a non-array.
        shapes: of the trained leaves.
        flat: whether the weights are one vector, for which an optimiser compiles few kernels.
        dtypes: the names of the trained leaves' own types, if some is trained in another.
    """

    tree: Any
    roles: tuple[Any, ...]
    shapes: tuple[tuple[int, ...], ...]
    flat: bool
    dtypes: tuple[str, ...] | None = None

    @functools.cached_property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes]

    def _with_role(self, role: str, params: PyTree) -> list[Any]:
        leaves = self.tree.flatten_up_to(params)
        return [leaf for leaf, its in zip(leaves, self.roles, strict=True) if its == role]

    def trained(self, params: PyTree) -> list[Array]:
        return self._with_role(_TRAINED, params)

    def frozen(self, params: PyTree) -> tuple[Array, ...]:
        return tuple(self._with_role(_FROZEN, params))

    def pack(self, leaves: list[Array]) -> Packed:
        if self.flat:
            return namespace(*leaves).concatenate([leaf.ravel() for leaf in leaves])
        remaining = iter(leaves)
        return self.tree.unflatten(next(remaining) if r == _TRAINED else None for r in self.roles)

    def split(self, weights: Packed) -> list[Array]:
        """Undoes `pack`, keeping any leading axes that `vmap` added."""
        if not self.flat:
            return jax.tree.leaves(weights)
        ends = itertools.accumulate(self.sizes)
        return [
            weights[..., end - size : end].reshape(weights.shape[:-1] + shape)
            for end, size, shape in zip(ends, self.sizes, self.shapes, strict=True)
        ]

    def in_own_types(self, leaves: list[Array]) -> list[Array]:
        """The trained leaves, in the types in which they were given."""
        if self.dtypes is None:
            return leaves
        return [leaf.astype(jnp.dtype(t)) for leaf, t in zip(leaves, self.dtypes, strict=True)]

    def join(self, trained: list[Array], frozen: tuple[Array, ...]) -> PyTree:
        sources = {_TRAINED: iter(trained), _FROZEN: iter(frozen)}
        return self.tree.unflatten(
            role[0] if isinstance(role, tuple) else next(sources[role]) for role in self.roles
        )

    def unpack(self, weights: Packed, frozen: tuple[Array, ...]) -> PyTree:
        return self.join(self.split(weights), frozen)

    def spread(self, numbers: list[Any], dtype: Any) -> Packed:
        """Packs one number for each trained leaf, so that it lines up with the weights."""
        xp = namespace(*numbers)
        shapes = self.shapes if self.flat else [()] * len(numbers)
        return self.pack([xp.full(s, n, dtype) for s, n in zip(shapes, numbers, strict=True)])


def _as_weight(leaf: Any) -> Any:
    # A Python float is a weight, unless it is a setting of a model object, as in Equinox.
    return np.asarray(leaf, float_type(np.float64(0))) if type(leaf) is float else leaf


def partition(
    params: PyTree,
    frozen: PyTree | Callable[[str], bool] | None,
    flat_up_to: float,
    dtype: Any = None,
) -> tuple[Layout, Packed, tuple[Array, ...]]:
    """Gives the layout, the packed weights and the frozen arrays of `params`.

    Floating-point arrays are trained unless `frozen` says otherwise: it is a prefix of `params`
    with boolean leaves, or a function of a leaf's path as `jax.tree_util.keystr` writes it.
    They are trained in `dtype`: by default float32, or float64 if one has that type.
    """
    leaves, tree = jax.tree.flatten(params)
    if any(type(leaf) is float for leaf in leaves):
        leaves = jax.tree.leaves(jax.tree.map(_as_weight, params, is_leaf=callable))
    if frozen is None:
        held = [False] * len(leaves)
    elif callable(frozen) and jax.tree_util.all_leaves([frozen]):
        held = [frozen(jax.tree_util.keystr(path)) for path, _ in jax.tree.leaves_with_path(params)]
    else:
        held = jax.tree.leaves(jax.tree.broadcast(frozen, params))

    def role(leaf: Any, is_held: bool) -> Any:
        if not is_array(leaf):
            return (leaf,)
        return _TRAINED if not is_held and jnp.issubdtype(leaf.dtype, jnp.floating) else _FROZEN

    roles = tuple(map(role, leaves, held))
    trained = [x for x, its in zip(leaves, roles, strict=True) if its == _TRAINED]
    if not trained:
        raise ValueError("There is nothing to train: params has no unfrozen floating-point array.")
    dtype = dtype or float_type(*trained)
    given: list[Any] = [jax.dtypes.canonicalize_dtype(x.dtype) for x in trained]
    dtypes = tuple(t.name for t in given) if any(t != dtype for t in given) else None
    trained = [x if x.dtype == dtype else x.astype(dtype) for x in trained]
    flat = sum(x.size for x in trained) <= flat_up_to
    layout = Layout(tree, roles, tuple(x.shape for x in trained), flat, dtypes)
    return layout, layout.pack(trained), layout.frozen(params)


def count_weights(params: PyTree) -> int:
    """How many live weights a model has: the floating-point numbers in it that are not zero.

    Args:
        params: any pytree.

    Returns:
        The count by which a search, `max_weights` and `n_weights_` measure size.

    >>> count_weights({"weights": np.array([0.5, 0.0, -2.0]), "order": np.array([2, 1])})
    2
    """
    arrays = filter(is_array, jax.tree.leaves(params))
    floats = (np.asarray(leaf) for leaf in arrays if jnp.issubdtype(leaf.dtype, jnp.floating))
    return sum(int(np.count_nonzero(leaf)) for leaf in floats)
