"""The genetic search chooses the delays and the width of a NARX network, by free-run error."""

from typing import Any

import jax
import numpy as np

from jaxnn import genetic, losses, narx

DEEPEST = 3
u, y = np.random.default_rng(0).normal(size=(2, 1283, 1))
for t in range(DEEPEST, len(y)):
    y[t] = 0.5 * y[t - 1] + np.tanh(2 * u[t - 2])


def init(key: jax.Array, genes: dict[str, Any]) -> narx.NARX:
    return narx.init(
        key,
        1,
        1,
        [genes["width"]],
        output_delays=genes["outputs"],
        input_delays=[genes["dead time"]],
    )


def free_runs(rows: slice) -> Any:
    """Whole segments, so that there is no filler and their weights can be left out."""
    return narx.segments([(u[rows], y[rows])], DEEPEST, length=16)[:2]


space = genetic.Space(
    genes={
        "outputs": genetic.Choice([1]),
        "dead time": genetic.Integer(1, DEEPEST),
        "width": genetic.Choice([2, 8]),
        "rate": genetic.Choice([0.03]),
    },
    init=init,
    objective=losses.supervised(narx.apply, losses.squared_error),
)
train, later = free_runs(slice(0, 1027)), free_runs(slice(1024, None))
found = genetic.search(jax.random.key(0), train, valid=later, space=space, generations=1, epochs=60)
print(found)
print("dead time:", found.smallest(0.01).input_delays[0])
