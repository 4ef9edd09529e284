"""The rules for number types, and for working in NumPy where JAX would have to compile."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime.records import Array


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any argument is a JAX array, and NumPy otherwise."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def float_type(*arrays: Array) -> np.dtype:
    """float64 if x64 is on and some argument has that type; float32 otherwise."""
    wide = any(array.dtype == np.float64 for array in arrays)
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64 if wide else np.float32))


def product(a: Array, b: Array) -> Array:
    """`a @ b` at full precision, where an accelerator would round the factors by default."""
    return a @ b if namespace(a, b) is np else jnp.matmul(a, b, precision="highest")


def as_floats(*values: Any) -> list[Array]:
    """Arrays of one floating-point type: all JAX's if any is, and otherwise all NumPy's."""
    arrays = [as_array(value) for value in values]
    xp = namespace(*arrays)
    wide = xp is np and any(array.dtype == np.float64 for array in arrays)
    return [xp.asarray(array, np.float64 if wide else float_type(*arrays)) for array in arrays]


def as_jax_floats(*values: Any) -> list[jax.Array]:
    """Like `as_floats`, but always JAX's arrays."""
    arrays = [as_array(value) for value in values]
    return [jnp.asarray(array, float_type(*arrays)) for array in arrays]


def as_tables(data: Any, convert: Any = as_floats) -> list[Array]:
    """`(x, y[, weights])` as two tables and a weight for each row, all of one type."""
    x, y, weights = convert(*data, *[np.ones(len(data[1]), np.float32)] * (len(data) < 3))
    return [x.reshape(len(x), -1), y.reshape(len(y), -1), weights]


def as_array(values: Any) -> Array:
    """Leaves JAX arrays where they are, and turns lists and frames into NumPy arrays."""
    if isinstance(values, jax.Array):
        return values
    array = keeping_types(values, np.asarray(values))
    # A frame of booleans and floats arrives as objects.
    return array.astype(float) if array.dtype == object and array.ndim == 2 else array


def keeping_types(values: Any, array: np.ndarray) -> np.ndarray:
    """`array`, unless NumPy made text of a list that may have held numbers or gaps too."""
    is_suspect = isinstance(values, list | tuple) and array.dtype.kind == "U"
    return np.array(values, object) if is_suspect else array


def pad_rows(array: np.ndarray, rows: int) -> np.ndarray:
    """Appends zero rows until there are `rows`."""
    if len(array) == rows:
        return array
    padded = np.zeros((rows, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def next_power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()
