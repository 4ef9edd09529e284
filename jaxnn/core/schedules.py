"""Learning-rate schedules whose numbers are traced.

An Optax schedule works wherever these do, but is a closure, so each new one compiles again and
cannot be saved. These are pytrees: the members of a population can each have their own.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from jaxnn._runtime.records import Array, record, static


@record
class Schedule:
    """`peak * shape(t)`, where t runs from 0 to 1 over `steps` steps and then stays at 1."""

    shape: Callable[[Array], Array] = static()
    peak: Any
    steps: Any

    def __call__(self, step: Array) -> Array:
        peak = jnp.asarray(self.peak)
        step, steps = jnp.asarray(step, peak.dtype), jnp.asarray(self.steps, peak.dtype)
        return peak * self.shape(jnp.minimum((step + 0.5) / steps, 1))


def _cosine(t: Array) -> Array:
    return (1 + jnp.cos(jnp.pi * t)) / 2


def _cycles(t: Array) -> Array:
    return (1 - jnp.cos(2 * jnp.pi * jnp.log2(1 + 15 * t))) / 2


def _fade(t: Array) -> Array:
    return _cosine(jnp.maximum(2 * t - 1, 0))


# Where `cycles` touches zero, so that a half-trained network can be judged fairly.
CYCLE_ENDS = (1 / 15, 3 / 15, 7 / 15, 1.0)


def cosine(peak: Any, steps: Any) -> Schedule:
    """Falls from `peak` to 0 along half a cosine.

    >>> round(float(cosine(0.1, 101)(50)), 6)
    0.05
    """
    return Schedule(_cosine, peak * 1.0, steps * 1.0)


def cycles(peak: Any, steps: Any) -> Schedule:
    """Four rises and falls, each twice as long as the last (Holzmüller et al., 2024)."""
    return Schedule(_cycles, peak * 1.0, steps * 1.0)


def fade(peak: Any, steps: Any) -> Schedule:
    """Holds `peak` for half of the steps, then falls to 0 along half a cosine."""
    return Schedule(_fade, peak * 1.0, steps * 1.0)
