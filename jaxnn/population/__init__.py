"""Trains many networks at once, on every core and device.

The arguments of `fit` are those of `backprop.fit`, except that a list gives each member its own
value. Members may differ in seed, rate, rows, activation, depth and widths; given the same key,
each trains as it would alone. This runs on the host: inside `jit`, vmap `backprop.fit` instead.

>>> import jax, numpy as np
>>> from jaxnn import losses, mlp
>>> key = jax.random.key(0)
>>> x = np.linspace(-3, 3, 64)[:, None]
>>> nets = [mlp.init(key, sizes, "tanh") for sizes in [(1, 1, 1), (1, 16, 8, 1)]]
>>> objective = losses.supervised(mlp.apply, losses.squared_error)
>>> small, large = fit(key, objective, nets, (x, np.sin(x)), rate=[0.03, 0.01], epochs=200)
>>> bool(large.best.score < small.best.score / 5)
True
"""

from jaxnn.population.executor import Executor, Interrupted
from jaxnn.population.fitting import fit, resume, start
from jaxnn.population.jobs import Job
from jaxnn.population.members import columns, unstack
from jaxnn.population.solvers import Backprop, Marquardt, Solver

__all__ = [
    "Backprop", "Executor", "Interrupted", "Job", "Marquardt", "Solver", "columns", "fit", "resume",
    "start", "unstack",
]  # fmt: skip
