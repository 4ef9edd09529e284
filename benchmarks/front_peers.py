"""The rivals in `benchmarks.front`. Each gives its test error within every size."""

import bisect
import dataclasses
import itertools
import time
from typing import Any

import numpy as np

from benchmarks.datasets import Table

SIZES = (25, 50, 100, 200, 400, 800, 1600)
FINE_SIZES = sorted({*SIZES, 35, 71, 141, 283, 566, 1131})

Errors = dict[int, float]


def constant_error(table: Table) -> float:
    guess = np.bincount(table.y).argmax() if table.is_classification else table.y.mean()
    return table.error(np.full(len(table.y_test), guess))


def _cut_to(genome: Any, size: int) -> Any:
    """Keeps the largest weights and biases, not counting those of units that this leaves dead."""
    from jaxnn import genomes

    magnitudes = np.abs(genome.weights)
    ranked = np.sort(magnitudes, axis=None)[::-1]

    def largest(count: int) -> Any:
        return genomes.keep(genome, magnitudes > ranked[count])

    too_many = bisect.bisect(range(len(ranked)), size, key=lambda n: largest(n).connected.sum())
    return largest(too_many - 1)


def pruned_by_magnitude(search: Any, table: Table, train: Any, seconds: float) -> Errors:
    """One network learns the transfer set, and is pruned step by step.

    It starts with 48 and 24 units, and has the shortcuts and activations of the evolved networks.
    """
    import jax

    from jaxnn import backprop, genomes, losses, schedules, variation

    deadline, key = time.perf_counter() + seconds, jax.random.key(0)
    data = tuple(
        part.swapaxes(1, 2).reshape(-1, part.shape[1]) for part in (train.x, train.targets)
    )
    (n_inputs, n_outputs), batches = (part.shape[1] for part in data), len(data[0]) // 128
    canvas = genomes.Canvas(n_inputs, n_inputs, (48, 24), n_outputs)

    def apply(genome: Any, x: Any) -> Any:
        weights = jax.numpy.where(genome.connected, genome.weights, 0)
        return genomes.apply(dataclasses.replace(genome, weights=weights), x)

    loss = losses.cross_entropy if table.is_classification else losses.squared_error
    objective, rate = losses.supervised(apply, loss), schedules.cosine(0.01, 2 * batches)

    def trained(net: Any, until: float) -> Any:
        """Cycles of two epochs, each with a falling rate, for as long as there is time."""
        for cycle in itertools.count():
            if cycle and time.perf_counter() > until:
                return net
            own_key = jax.random.fold_in(key, cycle)
            run = backprop.fit(own_key, objective, net, data, rate=rate, batch_size=128, epochs=2)
            net = jax.device_get(run.state.params)

    stops = [round(SIZES[-1] * 2 ** (step / 4)) for step in range(4, -25, -1)]
    net = variation.mutate(key, genomes.empty(canvas), np.ones(n_inputs, np.float32))
    net, pruned = trained(net, time.perf_counter() + seconds / 8), {}
    for number, size in enumerate(stops):
        share = (deadline - time.perf_counter()) / (len(stops) - number)
        net = pruned[size] = trained(_cut_to(net, size), time.perf_counter() + share)
    x = search.encoder_.transform(table.x_test)
    return {
        size: table.error(search.target_.decode(np.asarray(genomes.apply(pruned[size], x))))
        for size in FINE_SIZES
    }


def boosted(table: Table, seed: int) -> Errors:
    """LightGBM: the best of 15 settings, and of its numbers of rounds, on a fifth of the rows."""
    import lightgbm
    from sklearn.model_selection import train_test_split

    names = dict.fromkeys(table.x.select_dtypes(exclude="number"), "category")
    x, x_test = table.x.astype(names), table.x_test.astype(names)
    x, x_valid, y, y_valid = train_test_split(x, table.y, test_size=0.2, random_state=seed)
    valid = Table(x, x_valid, y, y_valid, table.is_classification)
    kind = lightgbm.LGBMClassifier if table.is_classification else lightgbm.LGBMRegressor
    best = dict.fromkeys(FINE_SIZES, (np.inf, constant_error(table)))
    for leaves, rate in itertools.product((2, 4, 8, 16, 32), (0.1, 0.3, 0.8)):
        rounds = SIZES[-1] // (2 * leaves - 1)
        model = kind(num_leaves=leaves, learning_rate=rate, n_estimators=rounds, random_state=seed)
        booster = model.set_params(verbose=-1).fit(x, y).booster_
        numbers = [2 * tree["num_leaves"] - 1 for tree in booster.dump_model()["tree_info"]]
        totals = np.reshape(numbers, (-1, booster.num_model_per_iteration())).sum(axis=1).cumsum()
        for fitting in FINE_SIZES:
            if kept := int((totals <= fitting).sum()):
                judged = valid.error(model.predict(x_valid, num_iteration=kept))
                tested = table.error(model.predict(x_test, num_iteration=kept))
                for size in (size for size in FINE_SIZES if size >= fitting):
                    best[size] = min(best[size], (judged, tested), key=lambda pair: pair[0])
    return {size: tested for size, (_, tested) in best.items()}
