"""Hopfield's memory: patterns of +1 and -1 are minima of the energy -s . W s / 2.

>>> patterns = np.array([[1, 1, 1, 1, -1, -1, -1, -1], [1, -1, 1, -1, 1, -1, 1, -1]])
>>> damaged = [1, 1, np.nan, 1, -1, -1, -1, 1]
>>> recall(jax.random.key(0), store(patterns), damaged).tolist()
[1.0, 1.0, 1.0, 1.0, -1.0, -1.0, -1.0, -1.0]
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching, draws
from jaxnn._runtime.arrays import as_floats, as_jax_floats, namespace, product
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, is_traced, record
from jaxnn.core import checks

MOST_UNITS = 2**15
_TIE = 1e-6  # a field that is only rounding leaves its unit as it is


@record
class Memory:
    """Symmetric weights with a zero diagonal."""

    weights: Array


def store(patterns: Any, rule: str = "projection") -> Memory:
    """A memory of `patterns`, shaped (count, units).

    The "hebb" rule, W = X'X / units, holds about 0.138 random patterns for each unit. The
    "projection" rule, W = pinv(X) X, makes any independent patterns stable, however alike.
    """
    checks.check_choice(rule, "rule", ("hebb", "projection"))
    (x,) = as_floats(patterns)
    if x.ndim != 2 or not (is_traced(x) or np.isin(x, (-1, 1)).all()):
        raise ValueError("patterns must be a table of +1 and -1, with one pattern in each row.")
    checks.check_size(x.shape[1], MOST_UNITS, "units", "Memory grows as their square.")
    xp = namespace(x)
    weights = product(x.T / x.shape[1] if rule == "hebb" else xp.linalg.pinv(x, rtol=1e-5), x)
    return Memory(xp.where(xp.eye(len(weights), dtype=bool), 0, (weights + weights.T) / 2))


def energy(net: Memory, states: Any) -> Array:
    """The energy of states `(..., units)`."""
    s, weights = as_floats(states, net.weights)
    return -(product(s, weights) * s).sum(axis=-1) / 2


def _decided(fields: Array, s: Array) -> Array:
    return jnp.where(jnp.abs(fields) > _TIE, jnp.sign(fields), jnp.where(s == 0, 1, s))


def step(
    key: Key, net: Memory, states: Any, *, temperature: Any = 0.0, simultaneous: bool = False
) -> tuple[Array, Array]:
    """Updates every unit once: one at a time in a random order, or all together.

    A unit becomes +1 with the probability logistic(2 field / temperature). NaN or 0 is unknown.
    Gives the new states, and how many units of each have changed.
    """
    states, weights = as_jax_floats(states, net.weights)
    s = jnp.where(jnp.isnan(states), 0, states).reshape(-1, len(weights)).T
    noise = temperature * jnp.arctanh(
        jnp.asarray(draws.noise(draws.fold(key, 1), s.shape), s.dtype)
    )

    def update(s: Array, unit: Array) -> tuple[Array, None]:
        return s.at[unit].set(_decided(product(weights[unit], s) + noise[unit], s[unit])), None

    if simultaneous:
        s = _decided(product(weights, s) + noise, s)
    else:
        s = jax.lax.scan(update, s, batching.shuffled(key, len(s), len(s)))[0]
    later = s.T.reshape(states.shape)
    return later, (later != states).sum(axis=-1)


@BoundedJit
def _recall(
    key: Array, net: Memory, s: Array, sweeps: Any, temperature: Any, *, simultaneous: bool
) -> Array:
    def sweep(carry: Any) -> Any:
        s, count, _ = carry
        later, changed = step(
            draws.fold(key, count), net, s, temperature=temperature, simultaneous=simultaneous
        )
        return later, count + 1, jnp.any(changed > 0) | (temperature > 0)

    return jax.lax.while_loop(lambda carry: carry[2] & (carry[1] < sweeps), sweep, (s, 0, True))[0]


def recall(
    key: Key,
    net: Memory,
    probes: Any,
    *,
    sweeps: Any = 50,
    temperature: Any = 0.0,
    simultaneous: bool = False,
) -> Array:
    """Repeats `step` from `probes` until nothing changes, or `sweeps` times."""
    probes, weights = as_floats(probes, net.weights)
    if probes.shape[-1] != len(weights):
        raise ValueError(
            f"The probes have {probes.shape[-1]} units, but the memory {len(weights)}."
        )
    return _recall(
        draws.words(key), Memory(weights), probes, sweeps, temperature, simultaneous=simultaneous
    )
