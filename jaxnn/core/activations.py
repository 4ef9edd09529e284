"""Activation functions by name, each with the weight variance that suits it.

Wherever an activation is asked for, a name from `NAMES` or any function of an array will do.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime.records import Array, PyTree

Activation = str | Callable[[Array], Array]


def identity(z: Array) -> Array:
    return z


def step(z: Array) -> Array:
    """The threshold unit: 1 where `z >= 0`, else 0."""
    return (z >= 0).astype(z.dtype)


# JAX's own `relu` and `softplus` have custom derivatives, on which `jax.experimental.jet` fails.
def _relu(z: Array) -> Array:
    return jnp.where(z <= 0, 0, z)


def _softplus(z: Array) -> Array:
    return _relu(z) + jnp.log1p(jnp.exp(jnp.where(z <= 0, z, -z)))


def _mish(z: Array) -> Array:
    return z * jnp.tanh(_softplus(z))


def _exponential_linear(z: Array, alpha: float, scale: float) -> Array:
    # As `jax.nn.elu`, but `exp` costs a CPU half as much as `expm1`.
    return scale * jnp.where(z > 0, z, alpha * (jnp.exp(jnp.where(z > 0, 0, z)) - 1))


def gaussian(z: Array) -> Array:
    """The bump exp(-z^2)."""
    return jnp.exp(-z * z)


def cycle(t: Array) -> Array:
    """A cubic spline within 0.02 of cos(2 pi t), at a small part of the cost."""
    s = 2 * jnp.abs(t - jnp.round(t))
    return 1 + s * s * (4 * s - 6)


def wave(z: Array) -> Array:
    """The periodic unit, within 0.02 of cos(z)."""
    return cycle(z * (0.5 / np.pi))


# A gain g asks for weights of variance g / fan-in (He); None asks for Glorot's rule.
_TABLE: dict[str, tuple[Callable[[Array], Array], float | None]] = {
    "identity": (identity, None),
    "step": (step, None),
    "logistic": (jax.nn.sigmoid, None),
    "tanh": (jnp.tanh, None),
    "relu": (_relu, 2.0),
    "leaky_relu": (jax.nn.leaky_relu, 2.0),
    "elu": (functools.partial(_exponential_linear, alpha=1.0, scale=1.0), 1.55),
    "selu": (
        functools.partial(_exponential_linear, alpha=1.6732632423543772, scale=1.0507009873554805),
        1.0,
    ),
    "gelu": (jax.nn.gelu, 2.2),
    "silu": (jax.nn.silu, 2.5),
    "mish": (_mish, 2.1),
    "softplus": (_softplus, 1.5),
    "abs": (jnp.abs, 1.0),
    "gaussian": (gaussian, None),
    "wave": (wave, None),
}
NAMES = tuple(_TABLE)


def get(activation: Activation) -> Callable[[Array], Array]:
    """The function that `activation` names or is.

    >>> float(get("relu")(-2.0))
    0.0
    """
    if callable(activation):
        return activation
    if activation not in _TABLE:
        raise ValueError(f"Unknown activation {activation!r}: pass a function or one of {NAMES}.")
    return _TABLE[activation][0]


def name(activation: Activation | tuple[Activation, ...]) -> str:
    """A name to show, such as "tanh", or "abs/tanh" for a layer whose units differ."""
    if isinstance(activation, tuple):
        return "/".join(sorted(set(map(name, activation))))
    return activation if isinstance(activation, str) else getattr(activation, "__name__", "custom")


def gain(activation: Activation) -> float | None:
    """Fan-in times the weight variance that keeps a rectifier's signal level; None for others."""
    return _TABLE[activation][1] if isinstance(activation, str) else None


@functools.lru_cache(maxsize=128)
def acts_on_each_unit(activation: Activation) -> bool:
    """Whether a unit's output ignores the other units, as a softmax's does not."""
    if isinstance(activation, str):
        return True
    z = np.array([[0.3, -1.1, 2.3, 0.7]], np.float32)
    try:
        return np.allclose(activation(z[:, :2]), np.asarray(activation(z))[:, :2])
    except (TypeError, ValueError):  # it is tied to one layer's width
        return False


def evaluate(activation: Activation | tuple[Activation, ...], z: Array) -> Array:
    """Applies `activation`, or one for each unit, to net inputs laid out as (units, rows)."""
    if isinstance(activation, tuple):
        options = tuple(dict.fromkeys(activation))
        choices = np.array([options.index(f) for f in activation], np.int32)
        return _switch(choices, [functools.partial(evaluate, f) for f in options], z)
    # A user's function expects units on the last axis.
    return activation(z.T).T if callable(activation) else get(activation)(z)


def _switch(choice: Array, branches: list[Callable[[Array], PyTree]], z: Array) -> PyTree:
    if not jnp.ndim(choice):
        return jax.lax.switch(choice, branches, z)
    choices = jnp.broadcast_to(choice[:, None], z.shape)
    results = [branch(z) for branch in branches]
    return jax.tree.map(lambda *cases: jax.lax.select_n(choices, *cases), *results)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def choose(options: tuple[Activation, ...], choice: Array, z: Array) -> Array:
    """Evaluates `options[choice]`, where `choice` is traced: one number, or one for each unit."""
    return _switch(choice, [functools.partial(evaluate, f) for f in options], z)


@choose.defjvp
def _choose_jvp(
    options: tuple[Activation, ...], primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    # Autodiff of a switch would store the residuals of every branch; one slope is enough.
    def value_and_slope(activation: Activation, z: Array) -> tuple[Array, Array]:
        return jax.jvp(functools.partial(evaluate, activation), (z,), (jnp.ones_like(z),))

    choice, z = primals
    value, slope = _switch(choice, [functools.partial(value_and_slope, f) for f in options], z)
    return value, slope * tangents[1]
