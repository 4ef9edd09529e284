"""A jaxnn network inside your own Optax loop: solving y' = -y, y(0) = 1."""

import jax
import jax.numpy as jnp
import optax

from jaxnn import mlp

times = jnp.linspace(0, 2, 64)[:, None]
optimizer = optax.adam(0.01)


def loss(net: mlp.MLP) -> jax.Array:
    y, slope = jax.jvp(lambda t: mlp.apply(net, t), (times,), (jnp.ones_like(times),))
    return jnp.mean((slope + y) ** 2) + (y[0, 0] - 1) ** 2


@jax.jit
def step(net: mlp.MLP, state: optax.OptState) -> tuple[mlp.MLP, optax.OptState]:
    updates, state = optimizer.update(jax.grad(loss)(net), state)
    return optax.apply_updates(net, updates), state


net = mlp.init(jax.random.key(0), (1, 16, 1), "tanh")
state = optimizer.init(net)
for _ in range(2000):
    net, state = step(net, state)
print(f"largest error {jnp.abs(mlp.apply(net, times) - jnp.exp(-times)).max():.3f}")
