"""Is evolution worth it? The genetic search beside random search.

Both use the same trainer, space, early dropping and number of candidates. Each returns the front
that it chose on validation rows; the hypervolume is that front's, on test error and log size, as a
share of the box below a reference point fixed beforehand: the error of the best constant guess, and
100,000 weights. Evolution wins a table if its mean lead exceeds the range of either tool's seeds.
"""

import math
from typing import Any

import numpy as np

from benchmarks import datasets, harness

REFERENCE_SIZE = 100_000
SEEDS = 3


def _draw_afresh(key: Any, chromosomes: np.ndarray, genes: Any) -> np.ndarray:
    return np.random.default_rng(key).random(chromosomes.shape)


def measure(folder: str | None, case: str, tool: str, generations: int) -> harness.Row:
    import jax

    from jaxnn import genetic, losses, pareto

    table, encoder = datasets.load(folder, case), datasets.encoder()
    x, x_test = encoder.fit_transform(table.x), encoder.transform(table.x_test)
    guess = np.bincount(table.y).argmax() if table.is_classification else table.y.mean()
    reference = table.error(np.full(len(x_test), guess)), math.log(REFERENCE_SIZE)
    settings = {
        "loss": losses.cross_entropy if table.is_classification else losses.squared_error,
        "generations": generations,
    }
    if tool == "random search":
        settings |= {
            "operators": genetic.Operators(mutate=_draw_afresh),
            "space": genetic.MLPSpace(inherit=False),
        }
    volumes, times = [], []
    for seed in range(SEEDS):
        seconds, found = harness.timed(
            lambda seed=seed: genetic.search(jax.random.key(seed), (x, table.y), **settings)
        )
        points = [
            (table.error(found.predict(x_test, trial.network)), math.log(trial.size))
            for trial in found.front
        ]
        volumes.append(pareto.hypervolume(np.array(points), reference) / math.prod(reference))
        times.append(seconds)
    return {
        "cold_s": times[0],
        "warm_s": times[-1],
        "hypervolume": float(np.mean(volumes)),
        "range": float(np.ptp(volumes)),
        "seeds": volumes,
    }


def main() -> None:
    parser = harness.parser(__doc__, [], ["jaxnn", "random search"])
    datasets.add_option(parser)
    parser.add_argument("--generations", type=int, default=6)
    options = parser.parse_args()
    rows = []
    for case in options.cases or datasets.names(options.data):
        pair = [
            {"case": case, "tool": tool}
            | harness.in_fresh_process(measure, options.data, case, tool, options.generations)
            for tool in options.tools
        ]
        lead = pair[0]["hypervolume"] - pair[-1]["hypervolume"]
        pair[0] |= {"lead": lead, "wins": lead > max(row["range"] for row in pair)}
        rows += pair
    harness.report(rows, options.json)


if __name__ == "__main__":
    main()
