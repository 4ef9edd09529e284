"""Counter-based random draws that are the same in NumPy and in JAX.

A draw is a hash of a key and of the draw's own position, never of the array's shape, so a network
padded to a larger shape sees the numbers it would see alone. The hash is a few integer operations
that fuse into their consumer, where `jax.random` would add a loop to compile and run at each use.
"""

import math

import jax
import numpy as np

from jaxnn._runtime.arrays import namespace
from jaxnn._runtime.records import Array, Key, is_traced

_GOLDEN = np.uint32(0x9E3779B9)
_SILVER = np.uint32(0x6A09E667)
_LANES = np.array([0x243F6A88, 0x85A308D3], np.uint32)


def mix(x: Array) -> Array:
    """A bijection of 32-bit words in which every input bit moves every output bit (MurmurHash3)."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def words(key: Key) -> Array:
    """The two 32-bit words of a JAX key, as a NumPy array unless the key is traced."""
    if not hasattr(key, "dtype") or (key.dtype != np.uint32 and not is_typed(key)):
        raise TypeError(f"Expected a random key such as jax.random.key(0), but got {key!r}.")
    data = jax.random.key_data(key) if is_typed(key) else key
    return (data if is_traced(data) else np.asarray(data))[..., :2]


def is_typed(key: Key) -> bool:
    return isinstance(key, jax.Array) and jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)


def as_key(key_words: Array) -> jax.Array:
    """The typed key with these words, for code that calls `jax.random`."""
    return jax.random.wrap_key_data(key_words, impl="threefry2x32")


def from_seed(seed: int) -> np.ndarray:
    """A raw key, made without starting a JAX back end."""
    return np.array([0, seed], np.uint32)


def fold(key: Key, *counters: Array | int) -> Array:
    """The words of a new key, one for each value of the counters."""
    folded = words(key)
    for counter in counters:
        xp = namespace(folded, counter)
        salt = xp.asarray(counter).astype(np.uint32)[None] * _GOLDEN + _LANES
        folded = mix(mix(folded ^ salt) + folded[::-1] * _SILVER + salt)
    return folded


def bits(key: Key, stream: int, shape: tuple[int, int]) -> Array:
    """A table of random words, in which entry (i, j) does not depend on `shape`."""
    key = words(key)
    xp = namespace(key)
    i, j = (xp.arange(size, dtype=np.uint32) for size in shape)
    rows = mix(mix(i * _GOLDEN + key[:1]) + key[1:] + np.uint32(stream * 0x7F4A7C15 % 2**32))
    return mix(rows[:, None] + (j * _SILVER)[None, :])


def uniform(key: Key, stream: int, shape: tuple[int, int]) -> Array:
    """Like `bits`, as float32 numbers spread evenly over (-1, 1)."""
    odd = (bits(key, stream, shape) >> 8 | 1).astype(np.float32)
    return odd * np.float32(2.0**-23) - np.float32(1)


def noise(key: Key, shape: tuple[int, ...]) -> Array:
    """Like `uniform`, in any shape."""
    return uniform(key, 0, (math.prod(shape[:-1]), shape[-1] if shape else 1)).reshape(shape)


def normal(key: Key, shape: tuple[int, ...]) -> jax.Array:
    """Standard normal float32 numbers."""
    return 2**0.5 * jax.lax.erf_inv(noise(key, shape))


def generator(key: Key) -> np.random.Generator:
    """A NumPy generator fixed by `key`, for work on the host."""
    return np.random.default_rng(words(key))
