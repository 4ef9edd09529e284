"""Operations written in the form that XLA runs fastest on a CPU."""

from typing import Any

import jax

from jaxnn._runtime.records import Array


def is_smallest(table: Array) -> Array:
    """Marks the smallest entries of each column, of which there is one at least unless it has NaN.

    Without the barrier, XLA may compute `table` once for the minimum and again for the comparison,
    with multiplications and additions fused otherwise, so that no entry equals the minimum.
    """
    table = jax.lax.optimization_barrier(table)
    return table == table.min(axis=0, keepdims=True)


@jax.custom_jvp
def layer_product(weights: Array, h: Array) -> Array:
    """`weights @ h`, for a layer's weights and its inputs laid out as (inputs, rows).

    It is for the padded networks of a population: `jax.experimental.jet` fails on its custom rule.
    """
    return weights @ h


@layer_product.defjvp
def _layer_product_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> Any:
    # XLA's fast CPU kernels cannot transpose their left operand. The barrier makes the backward
    # pass copy the weights instead, which speeds up populations of small networks by a fifth.
    (weights, h), (d_weights, d_h) = primals, tangents
    transposed = jax.lax.optimization_barrier(weights.T)
    return weights @ h, d_weights @ h + jax.lax.dot_general(
        transposed, d_h, (((0,), (0,)), ((), ()))
    )
