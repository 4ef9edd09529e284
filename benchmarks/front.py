"""The best model within each size: the search, LightGBM, and one network pruned by magnitude.

A network's size is its nonzero weights and biases, and a tree's is one number for each split and
each leaf. A size that a tool cannot meet counts as a constant guess. The score is the geometric
mean over tables and seeds of (test error + 0.01). A seed fixes both the split and the tool.
"""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import datasets, harness
from benchmarks.datasets import Table

TABLES = (
    "adult", "letter", "phoneme", "segment", "sick",
    "airfoil", "california_housing", "concrete", "kin8nm",
)  # fmt: skip
SIZES = (25, 50, 100, 200, 400, 800, 1600)
FINE_SIZES = sorted({*SIZES, 35, 71, 141, 283, 566, 1131})
SEARCH, PRUNING, BOOSTING = "jaxnn", "magnitude pruning", "LightGBM"

Errors = dict[int, float]


def constant_error(table: Table) -> float:
    guess = np.bincount(table.y).argmax() if table.is_classification else table.y.mean()
    return table.error(np.full(len(table.y_test), guess))


def estimator(table: Table, seed: int, **settings: Any) -> Any:
    from jaxnn.estimators import GeneticSearchClassifier, GeneticSearchRegressor

    kind = GeneticSearchClassifier if table.is_classification else GeneticSearchRegressor
    return kind(random_state=seed, **settings)


def errors_of(search: Any, table: Table, sizes: Any) -> Errors:
    """The test error of a fitted search's best network within each size."""
    errors = dict.fromkeys(sizes, constant_error(table))
    for size in sizes:
        if search.search_.front[0].size <= size:
            small = search.best_within(size)
            assert small.n_weights_ <= size
            errors[size] = table.error(small.predict(table.x_test))
    return errors


@contextlib.contextmanager
def _watching_the_transfer_set() -> Iterator[dict[str, Any]]:
    """Catches a search's transfer set, and the time at which it was ready."""
    from jaxnn.search import transfer

    seen, make = {}, transfer.make

    def watched(*arguments: Any) -> Any:
        seen.update(lessons=make(*arguments), ready=time.perf_counter())
        return seen["lessons"]

    with mock.patch.object(transfer, "make", watched):
        yield seen


def _cut_to(net: Any, size: int) -> Any:
    """The largest weights and biases of a dense network, not counting those of dead units."""
    from jaxnn import mlp

    blocks = [np.column_stack([layer.bias, layer.weights]) for layer in net.layers]
    ranked = np.sort(np.abs(np.concatenate([block.ravel() for block in blocks])))[::-1]

    def above(threshold: float) -> list[np.ndarray]:
        cut = [np.where(np.abs(block) > threshold, block, 0) for block in blocks]
        for before, after in itertools.pairwise(cut):
            after[:, 1:] *= before.any(axis=1)
        for after, before in itertools.pairwise(reversed(cut)):
            before *= after[:, 1:].any(axis=0)[:, None]
        return cut

    low, high = min(size, len(ranked) - 1), len(ranked) - 1
    while low < high:  # the lowest threshold at which the live weights are within the size
        middle = (low + high + 1) // 2
        fits = sum(map(np.count_nonzero, above(ranked[middle]))) <= size
        low, high = (middle, high) if fits else (low, middle - 1)
    for number, block in enumerate(above(ranked[low])):
        net = mlp.with_layer(net, number, bias=block[:, 0], weights=block[:, 1:])
    return net


def _pruned_by_magnitude(search: Any, table: Table, train: Any, seconds: float) -> Errors:
    """One network of 64 and 32 tanh units learns the transfer set, and is pruned step by step."""
    import dataclasses

    import jax

    from jaxnn import backprop, losses, mlp, schedules

    deadline, key = time.perf_counter() + seconds, jax.random.key(0)
    data = tuple(
        part.swapaxes(1, 2).reshape(-1, part.shape[1]) for part in (train.x, train.targets)
    )
    loss = losses.cross_entropy if table.is_classification else losses.squared_error
    objective, batches = losses.supervised(mlp.apply, loss), len(data[0]) // 128
    net = mlp.init(key, (data[0].shape[1], 64, 32, data[1].shape[1]), "tanh")
    net = dataclasses.replace(jax.tree.map(lambda w: w + 1e-6, net), sparse=True)

    def trained(net: Any, until: float) -> Any:
        """Cycles of two epochs, each with a falling rate, for as long as there is time."""
        for cycle in itertools.count():
            if cycle and time.perf_counter() > until:
                return net
            rate = schedules.cosine(0.01, 2 * batches)
            own_key = jax.random.fold_in(key, cycle)
            run = backprop.fit(own_key, objective, net, data, rate=rate, batch_size=128, epochs=2)
            net = jax.device_get(run.state.params)

    stops = [round(SIZES[-1] * 2 ** (step / 4)) for step in range(4, -25, -1)]
    net, errors = trained(net, time.perf_counter() + seconds / 8), {}
    for number, size in enumerate(stops):
        share = (deadline - time.perf_counter()) / (len(stops) - number)
        net = trained(_cut_to(net, size), time.perf_counter() + share)
        errors[size] = net
    x = search.encoder_.transform(table.x_test)
    return {
        size: table.error(search.target_.decode(np.asarray(mlp.apply(errors[size], x))))
        for size in FINE_SIZES
    }


def _boosted(table: Table, seed: int) -> Errors:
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


def measure(folder: str | None, case: str, seed: int, tools: list[str], seconds: float) -> Any:
    """A row for each tool. The search goes first, so that it is cold."""
    table, rows = datasets.load(folder, case, seed), []

    def add(tool: str, work: Callable[[], Errors], cold_s: float | None = None) -> None:
        taken, errors = harness.timed(work)
        row = {"case": case, "tool": tool, "seed": seed, "cold_s": cold_s or taken, "warm_s": None}
        rows.append(row | {str(size): error for size, error in errors.items()})

    if SEARCH in tools or PRUNING in tools:
        search = estimator(table, seed, max_time=seconds)
        with _watching_the_transfer_set() as seen:
            cold_s, _ = harness.timed(lambda: search.fit(table.x, table.y))
        evolving = time.perf_counter() - seen["ready"]
        add(SEARCH, lambda: errors_of(search, table, FINE_SIZES), cold_s)
    if PRUNING in tools:
        add(PRUNING, lambda: _pruned_by_magnitude(search, table, seen["lessons"].train, evolving))
    if BOOSTING in tools:
        add(BOOSTING, lambda: _boosted(table, seed))
    return {"rows": rows}


def scores(rows: list[harness.Row], sizes: Any) -> dict[int, float]:
    return {size: datasets.score([row[str(size)] for row in rows]) for size in sizes}


def summary(rows: list[harness.Row], sizes: Any, *by: str) -> list[harness.Row]:
    """The scores of each group of rows that share the fields `by`."""
    made = []
    for group in dict.fromkeys(tuple(row[name] for name in by) for row in rows):
        own = [row for row in rows if tuple(row[name] for name in by) == group]
        each = {str(size): score for size, score in scores(own, sizes).items()}
        overall = datasets.score([row[str(size)] for row in own for size in sizes])
        longest = max(row["cold_s"] for row in own)
        made.append(dict(zip(by, group, strict=True)) | each | {"all": overall, "most_s": longest})
    return made


def _draw(curves: dict[str, dict[int, float]], path: Path) -> None:
    from matplotlib import pyplot, ticker

    figure, ax = pyplot.subplots(figsize=(5.5, 4), layout="constrained")
    for (tool, curve), color in zip(
        curves.items(), ("#0072b2", "#a0a0a0", "#d55e00"), strict=False
    ):
        ax.loglog(list(curve), list(curve.values()), "o-", color=color, markersize=4, label=tool)
    ax.set_xticks(SIZES, map(str, SIZES))
    ax.xaxis.set_minor_locator(ticker.NullLocator())
    ax.yaxis.set_major_locator(ticker.MultipleLocator(0.05))
    ax.yaxis.set_major_formatter("{x:.2f}")
    ax.yaxis.set_minor_locator(ticker.NullLocator())
    ax.set(xlabel="weights, or splits and leaves", ylabel="test score (lower is better)")
    ax.grid(alpha=0.25)
    ax.legend(loc="upper right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = harness.parser(__doc__, [], [SEARCH, PRUNING, BOOSTING])
    datasets.add_option(parser)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--max-time", type=float, default=30)
    parser.add_argument("--plot", type=Path, help="also draw the scores in this file")
    options = parser.parse_args()
    rows = []
    for case, seed in itertools.product(cases(options), range(options.seeds)):
        arguments = options.data, case, seed, options.tools, options.max_time
        measured = harness.in_fresh_process(measure, *arguments)
        rows += measured.get("rows", [])
    harness.report(rows, options.json)
    harness.print_table(summary(rows, SIZES, "case", "tool"))
    harness.print_table(summary(rows, SIZES, "tool"))

    tools = dict.fromkeys(row["tool"] for row in rows)
    curves = {t: scores([row for row in rows if row["tool"] == t], FINE_SIZES) for t in tools}
    if SEARCH in curves and BOOSTING in curves:
        goal = curves[BOOSTING][SIZES[-1]]
        needed = next((size for size, score in curves[SEARCH].items() if score <= goal), None)
        print(f"Weights for LightGBM's score at {SIZES[-1]}, {goal:.3f}: {needed}")
    if options.plot:
        _draw(curves, options.plot)


def cases(options: Any) -> list[str]:
    """Those asked for; or else the nine `TABLES` if the folder has them, and otherwise all."""
    present = datasets.names(options.data)
    return options.cases or (list(TABLES) if set(TABLES) <= set(present) else present)


if __name__ == "__main__":
    main()
