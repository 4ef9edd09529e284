"""Solves u'' = -pi^2 sin(pi t) with u(0) = u(1) = 0, whose answer is sin(pi t), from no data.

Adam gets the points inside and on the boundary whole, though their numbers differ.
Levenberg-Marquardt then takes each point as a row, and its residual as the output.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import backprop, marquardt, mlp

jax.config.update("jax_enable_x64", True)


def u(net: mlp.MLP, t: jax.Array) -> jax.Array:
    return mlp.apply(net, t[..., None])[..., 0]


def imbalance(net: mlp.MLP, t: jax.Array) -> jax.Array:
    """How far the equation is from holding at each point."""
    curvature = jax.vmap(jax.grad(jax.grad(u, 1), 1), (None, 0))(net, t)
    return curvature + np.pi**2 * jnp.sin(np.pi * t)


def objective(net: mlp.MLP, points: dict[str, jax.Array], key: jax.Array) -> tuple:
    terms = {
        "equation": jnp.mean(imbalance(net, points["inside"]) ** 2),
        "boundary": jnp.mean(u(net, points["boundary"]) ** 2),
    }
    return terms["equation"] + terms["boundary"], terms


def residuals(net: mlp.MLP, rows: tuple[jax.Array, jax.Array]) -> jax.Array:
    t, is_boundary = rows
    return jnp.where(is_boundary, u(net, t), imbalance(net, t))


def worst_miss(net: mlp.MLP) -> float:
    t = np.linspace(0, 1, 1001)
    return float(np.abs(u(net, t) - np.sin(np.pi * t)).max())


key = jax.random.key(0)
points = {"inside": np.linspace(0, 1, 64), "boundary": np.array([0.0, 1.0])}
net = mlp.init(key, (1, 16, 1), "tanh")
run = backprop.fit(key, objective, net, points, batch_size=None, rate=0.01, epochs=2000)
last = {name: f"{history[-1]:.1e}" for name, history in run.history.aux.items()}
print(f"Adam misses by {worst_miss(run.params):.1e}; the terms of its loss are {last}")

t = np.concatenate([points["inside"], points["boundary"]])
rows = t, np.arange(len(t)) >= len(points["inside"])
run = marquardt.fit(residuals, run.params, (rows, np.zeros(len(t))), epochs=300)
print(f"Levenberg-Marquardt misses by {worst_miss(run.params):.1e}")
