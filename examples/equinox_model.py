"""An Equinox model through `backprop.fit`, with its first layer frozen."""

import equinox as eqx
import jax
import numpy as np

from jaxnn import backprop, losses

x = np.linspace(-3, 3, 200)[:, None]
model = eqx.nn.MLP(1, 1, width_size=32, depth=2, activation=jax.nn.tanh, key=jax.random.key(0))

objective = losses.supervised(lambda model, x: jax.vmap(model)(x), losses.squared_error)
run = backprop.fit(
    jax.random.key(1),
    objective,
    model,
    (x, np.sin(x)),
    rate=0.003,
    frozen=lambda path: "layers[0]" in path,
)

trained = run.params  # an eqx.nn.MLP again
print(f"loss {run.history.loss[-1]:.4f}")
print("first layer unchanged:", eqx.tree_equal(trained.layers[0], model.layers[0]))
