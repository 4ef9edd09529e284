"""Every pair of a seed and a learning rate, trained in one compiled call."""

import jax
import jax.numpy as jnp

from jaxnn import backprop, losses, mlp

x = jnp.linspace(-3, 3, 128)[:, None]
objective = losses.supervised(mlp.apply, losses.squared_error)


def final_loss(key: jax.Array, rate: jax.Array) -> jax.Array:
    init_key, fit_key = jax.random.split(key)
    net = mlp.init(init_key, (1, 16, 1), "tanh")
    return backprop.fit(fit_key, objective, net, (x, jnp.sin(x)), rate=rate).history.loss[-1]


keys, rates = jax.random.split(jax.random.key(0), 8), jnp.array([1e-4, 1e-3, 1e-2])
table = jax.jit(jax.vmap(jax.vmap(final_loss, (0, None)), (None, 0)))(keys, rates)
for rate, row in zip(rates, table, strict=True):
    print(f"rate {rate:.4f}: median loss {jnp.median(row):.3f}")
