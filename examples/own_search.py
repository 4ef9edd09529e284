"""The genetic search over your own model and genes: how many sine waves make this signal?"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn import genetic, losses


def init(key: jax.Array, genes: dict[str, Any]) -> dict[str, jax.Array]:
    return {"amplitudes": jax.random.normal(key, (genes["harmonics"],)) / 10}


def apply(params: dict[str, jax.Array], t: jax.Array) -> jax.Array:
    multiples = jnp.arange(1.0, len(params["amplitudes"]) + 1)
    return jnp.sin(jnp.outer(t, multiples)) @ params["amplitudes"]


space = genetic.Space(
    genes={"harmonics": genetic.Integer(1, 6), "rate": genetic.Real(1e-3, 0.1, log=True)},
    init=init,
    objective=losses.supervised(apply, losses.squared_error),
)
t = np.linspace(0, 2 * np.pi, 500)
signal = np.sin(t) - 0.5 * np.sin(3 * t) + np.random.default_rng(0).normal(0, 0.1, 500)

found = genetic.search(jax.random.key(0), (t, signal), space=space, generations=3, folds=1)
print(found)
print("harmonics needed:", len(found.smallest(0.01)["amplitudes"]))
