"""Which rows make an epoch, in what order, and the loop over their batches."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import draws, meshes
from jaxnn._runtime.arrays import as_array, round_up
from jaxnn._runtime.records import Array, Key, PyTree, record, static

_SHUFFLE_ROUNDS = 8


@record
class Rows:
    """Some rows of a data set, cut into batches.

    Attributes:
        index: the rows' numbers, with any filler after the first `count`; None for 0, 1, 2, ...
        count: how many rows there are.
        batches: how many batches make an epoch. Fewer than the rows need make it a random sample.
            None is as many as `slots` hold.
        batch_size: rows in a batch.
        slots: the room in an epoch. `count` and `batches` can vary within it without compiling.
    """

    index: Array | None
    count: Array
    batches: Any
    batch_size: int = static()
    slots: int = static()

    def numbers(self, positions: Array) -> Array:
        """The numbers of the rows at these positions; positions past the end repeat the last."""
        positions = jnp.minimum(positions, self.count - 1)
        return positions if self.index is None else take(self.index, positions)


def first_rows(
    count: int, batch_size: int | None, slots: int | None = None, index: Array | None = None
) -> Rows:
    """The first `count` rows, or entries of `index`. A `batch_size` of None is all."""
    slots = slots or count
    batch_size = min(batch_size or slots, slots)
    batches = round_up(min(count, slots), batch_size) // batch_size
    return Rows(index, np.int32(count), np.int32(batches), batch_size, slots)


def as_arrays(data: PyTree) -> PyTree:
    """Turns the numbers, and the lists of numbers, in `data` into arrays."""

    def is_numbers(node: PyTree) -> bool:
        return (
            isinstance(node, list)
            and node is not data
            and (not node or np.isscalar(node[0]) or is_numbers(node[0]))
        )

    return jax.tree.map(as_array, data, is_leaf=is_numbers)


def as_data(data: PyTree, name: str = "data") -> tuple[PyTree, int]:
    """`as_arrays(data)`, and the number of rows that they share."""
    data = as_arrays(data)
    shapes = [leaf.shape for leaf in jax.tree.leaves(data)]
    lengths = {shape[0] if shape else None for shape in shapes}
    if len(lengths) != 1 or None in lengths:
        raise ValueError(
            f"The arrays in {name} must have equal lengths, but have shapes {shapes}. Only an "
            "objective of your own, with batch_size=None, takes them whole."
        )
    if lengths == {0}:
        raise ValueError(f"{name} has no rows.")
    return data, shapes[0][0]


def take(data: PyTree, rows: Array) -> PyTree:
    """Gathers rows that are known to exist."""
    return jax.tree.map(
        lambda x: (
            jnp.asarray(x).at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        ),
        data,
    )


def sample(key: Key, data: PyTree, size: int) -> PyTree:
    """`size` rows, drawn with replacement."""
    count = len(jax.tree.leaves(data)[0])
    return take(data, (draws.bits(key, 0, (1, size))[0] % np.uint32(count)).astype(np.int32))


def shuffled(key: Key, count: Array, slots: int) -> Array:
    """The first `slots` entries of a random order of `count` things; later entries are filler.

    This is the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012). Unlike a sort it takes linear
    time, lets `count` be traced, and gives the same order whatever `slots` is.

    >>> sorted(shuffled(jax.random.key(0), 5, 8)[:5].tolist())
    [0, 1, 2, 3, 4]
    """
    count = jnp.asarray(count, np.int32)
    secrets = jnp.asarray(draws.bits(key, 0, (1, _SHUFFLE_ROUNDS)))[0]
    pivots = jax.lax.rem((secrets >> 1).astype(np.int32), count)

    def swap_or_not(x: Array, turn: tuple[Array, Array]) -> tuple[Array, None]:
        secret, pivot = turn
        partner = jnp.where(x > pivot, pivot - x + count, pivot - x)
        coin = draws.mix(jnp.maximum(x, partner).astype(np.uint32) ^ secret)
        return jnp.where(coin >> 31 == 1, partner, x), None

    start = meshes.varying_like(jnp.minimum(jnp.arange(slots, dtype=np.int32), count - 1), pivots)
    return jax.lax.scan(swap_or_not, start, (secrets, pivots), unroll=True)[0]


def sweep[Carry](
    visit: Callable[[Carry, PyTree, Array | None], Carry],
    carry: Carry,
    data: PyTree,
    rows: Rows,
    key: Key | None,
    *,
    masked: bool,
) -> Carry:
    """Folds `visit(carry, batch, real)` over one epoch, shuffled if there is a `key`.

    If `masked`, the last batch is filled up and `real` says how many of a batch's rows count, so
    that one compiled step serves any row count. Otherwise the last batch is shorter, `real` is
    None, and `rows.count` must be at least `rows.slots`.
    """
    size = rows.batch_size
    if key is None and rows.index is None and size == len(jax.tree.leaves(data)[0]):
        return visit(carry, data, rows.count if masked else None)  # with no copy, and still sharded
    slots = round_up(rows.slots, size)
    if key is None:
        order = rows.numbers(jnp.arange(slots, dtype=np.int32))
    else:
        order = shuffled(key, rows.count, slots)
        order = order if rows.index is None else take(rows.index, order)

    def visit_batch(number: Array, carry: Carry) -> Carry:
        start = number * size
        batch = take(
            data, jax.lax.dynamic_slice_in_dim(order, start, size, allow_negative_indices=False)
        )
        return visit(carry, batch, jnp.minimum(rows.count - start, size) if masked else None)

    whole, left = divmod(rows.slots, size)
    batches = rows.batches
    if batches is None or not masked:
        batches = np.int32(slots // size if masked else whole)
    carry = jax.lax.fori_loop(np.int32(0), batches, visit_batch, carry)
    if left and not masked:
        carry = visit(carry, take(data, order[whole * size : rows.slots]), None)
    return carry
