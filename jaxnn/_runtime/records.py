"""Frozen dataclasses that are pytrees, and the wrapper that carries non-arrays through `jit`."""

import dataclasses
from typing import Any, dataclass_transform

import jax
import numpy as np

PyTree = Any
Array = Any  # JAX's, or NumPy's on the host
Key = Any  # typed, or the raw words of one


def static(**options: Any) -> Any:
    """Marks a record's field as part of its structure, so that changing it compiles again."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
def record[T](cls: type[T]) -> type[T]:
    """Makes `cls` a frozen dataclass whose fields, `static` ones aside, are pytree children."""
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))


@record
class Static:
    """A pytree with no leaves that holds one hashable value."""

    value: Any = static()


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def is_traced(tree: PyTree) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def hide(tree: PyTree) -> PyTree:
    """Wraps in `Static` every leaf that is neither an array nor a float."""
    return jax.tree.map(lambda x: x if isinstance(x, float) or is_array(x) else Static(x), tree)


def reveal(tree: PyTree) -> PyTree:
    """Undoes `hide`."""
    return jax.tree.map(
        lambda x: x.value if isinstance(x, Static) else x,
        tree,
        is_leaf=lambda x: isinstance(x, Static),
    )
