"""What a compiled loop needs to run on a mesh: under `jax.set_mesh`, or inside `shard_map`."""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from jaxnn._runtime.records import PyTree


def _varying_axes(types: PyTree) -> frozenset[Any]:
    return frozenset().union(*(each.manual_axis_type.varying for each in types))


def _varying_over(axes: frozenset[Any], tree: PyTree) -> PyTree:
    def cast(leaf: Any) -> Any:
        missing = axes - _varying_axes([jax.typeof(leaf)])
        return jax.lax.pcast(leaf, tuple(missing), to="varying") if missing else leaf

    return jax.tree.map(cast, tree) if axes else tree


def varying_like(tree: PyTree, example: Any) -> PyTree:
    """`tree`, marked as differing between the shards between which `example` does."""
    return _varying_over(_varying_axes([jax.typeof(example)]), tree)


def varying_with(carry: PyTree, results: Callable[[], PyTree]) -> PyTree:
    """A loop's `carry`, marked as differing between shards wherever a leaf or `results()` does."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return carry
    types = [*map(jax.typeof, jax.tree.leaves(carry)), *jax.make_jaxpr(results)().out_avals]
    return _varying_over(_varying_axes(types), carry)


def with_auto_axes(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """`function(*arguments)`, for which the compiler lays out any explicitly sharded arrays."""
    meshes = (jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(arguments))
    mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
    if mesh is None:
        return function(*arguments)
    with jax.sharding.use_abstract_mesh(mesh):
        replicated = NamedSharding(mesh, PartitionSpec())
        return jax.sharding.auto_axes(function, out_sharding=replicated)(*arguments)
