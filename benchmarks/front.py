"""The best model within each size: the search, LightGBM, and one network pruned by magnitude.

"evolution" is the search with a budget in generations, and "restarts" is the same with every child
started afresh.

A network's size is its nonzero weights and biases, and a tree's is one number for each split and
each leaf. A size that a tool cannot meet counts as a constant guess. The score is the geometric
mean over tables and seeds of (test error + 0.01). A seed fixes both the split and the tool.
"""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks import datasets, front_peers, harness
from benchmarks.datasets import Table
from benchmarks.front_peers import FINE_SIZES, SIZES, Errors, constant_error

TABLES = (
    "adult", "letter", "phoneme", "segment", "sick",
    "airfoil", "california_housing", "concrete", "kin8nm",
)  # fmt: skip
SEARCH, PRUNING, BOOSTING = "jaxnn", "magnitude pruning", "LightGBM"
EVOLUTION, RESTARTS = "evolution", "restarts"
SMALL_SIZES = (25, 50, 100, 200)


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


def _afresh(key: Any, genome: Any, relevance: Any) -> Any:
    from jaxnn import genomes, variation

    return variation.mutate(key, genomes.empty(genome.canvas), relevance)


def _with_equal_steps(table: Table, seed: int, restarts: bool) -> Errors:
    """The default 20 generations. With no time limit, the seed gives both the same teacher."""
    from jaxnn import genetic

    space = genetic.SparseSpace(mutate=_afresh) if restarts else None
    return errors_of(estimator(table, seed, space=space).fit(table.x, table.y), table, FINE_SIZES)


def _smallest_beside_the_ensemble(search: Any, table: Table) -> harness.Row:
    from sklearn.metrics import roc_auc_score

    row = {"smallest_weights": search.smallest().n_weights_}
    for name, model in (("smallest", search.smallest()), ("ensemble", search)):
        row[f"{name}_error"] = table.error(model.predict(table.x_test))
        if len(getattr(model, "classes_", ())) == 2:
            row[f"{name}_auc"] = roc_auc_score(
                table.y_test, model.predict_proba(table.x_test)[:, 1]
            )
    return row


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
        rows[-1] |= _smallest_beside_the_ensemble(search, table)
    if PRUNING in tools:
        add(
            PRUNING,
            lambda: front_peers.pruned_by_magnitude(search, table, seen["lessons"].train, evolving),
        )
    if BOOSTING in tools:
        add(BOOSTING, lambda: front_peers.boosted(table, seed))
    for tool in (name for name in (EVOLUTION, RESTARTS) if name in tools):
        add(tool, functools.partial(_with_equal_steps, table, seed, restarts=tool == RESTARTS))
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


def _compare_with_restarts(rows: list[harness.Row]) -> None:
    evolved, restarted = (
        np.array([line["all"] for line in summary(own, SMALL_SIZES, "case")])
        for own in ([row for row in rows if row["tool"] == tool] for tool in (EVOLUTION, RESTARTS))
    )
    gain = 1 - np.exp(np.log(evolved / restarted).mean())
    print(
        f"Within 25 to 200 weights, evolution scores {gain:.1%} lower than restarts, "
        f"and is ahead on {(evolved < restarted).sum()} tables of {len(evolved)}."
    )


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
    parser = harness.parser(__doc__, [], [SEARCH, PRUNING, BOOSTING, EVOLUTION, RESTARTS])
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
    if EVOLUTION in curves and RESTARTS in curves:
        _compare_with_restarts(rows)
    if options.plot:
        _draw({t: curves[t] for t in (SEARCH, PRUNING, BOOSTING) if t in curves}, options.plot)


def cases(options: Any) -> list[str]:
    """Those asked for; or else the nine `TABLES` if the folder has them, and otherwise all."""
    present = datasets.names(options.data)
    return options.cases or (list(TABLES) if set(TABLES) <= set(present) else present)


if __name__ == "__main__":
    main()
