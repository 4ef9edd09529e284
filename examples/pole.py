"""Many actor-critic agents learn at once to balance a pole, from nothing but its falls."""

import jax
import numpy as np
from matplotlib import pyplot

from jaxnn import Status, reinforcement


def train(key: jax.Array) -> reinforcement.Run:
    actor, critic = (np.zeros((outputs, reinforcement.BOXES), "f") for outputs in (2, 1))
    applies = reinforcement.table, reinforcement.table
    return reinforcement.actor_critic(
        key, applies, (actor, critic), reinforcement.pole, survival=10_000, steps=100_000
    )


runs = jax.vmap(train)(jax.random.split(jax.random.key(0), 32))
falls = np.sort(np.asarray(runs.episodes)[np.asarray(runs.status) == Status.TARGET_REACHED])

figure, ax = pyplot.subplots(figsize=(6, 3), layout="constrained")
ax.step(falls, np.arange(len(falls)) + 1, where="post")
ax.set(xlabel="falls", ylabel="agents that lasted 10,000 steps", ylim=(0, 32))
figure.savefig("pole.png", dpi=70)
print(f"{len(falls)} of 32 balanced, after a median of {np.median(falls):.0f} falls")
