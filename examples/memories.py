"""How much a Hopfield memory holds, and a Boltzmann machine that completes digits."""

import jax
import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits

from jaxnn import hopfield
from jaxnn.estimators import BoltzmannMachine

figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 3.2), layout="constrained")

loads, overlaps = np.arange(0.08, 0.225, 0.01), []
for load in loads:
    patterns = np.random.default_rng(0).choice(np.float32([-1, 1]), (round(1000 * load), 1000))
    recalled = hopfield.recall(jax.random.key(0), hopfield.store(patterns, "hebb"), patterns[:32])
    overlaps.append(np.mean(np.asarray(recalled) * patterns[:32]))
left.plot(loads, overlaps, "o-")
left.axvline(0.138, color="grey", linestyle=":")
left.set(xlabel="patterns for each unit", ylabel="overlap with the stored pattern")

digits = (load_digits().data > 7).astype(float)
halves = np.where(np.arange(64) < 32, digits[:10], np.nan)
filled = BoltzmannMachine(64, n_iter=100, random_state=0).fit(digits[10:]).fill(halves)
right.imshow(
    np.block([list(rows.reshape(10, 8, 8)) for rows in (digits[:10], halves, filled)]),
    cmap="cividis",
)
right.set(xticks=[], yticks=[4, 12, 20], yticklabels=["true", "given", "filled"])

figure.savefig("memories.png", dpi=70)
print(f"overlap {overlaps[2]:.2f} at a load of 0.10 and {overlaps[-1]:.2f} at 0.22")
