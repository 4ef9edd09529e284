"""Do 90% intervals hold 90% of the test targets, and how wide are they?

The width is the mean over test rows, in units of the target's deviation. The interval score adds
20 times the distance by which a target lies outside (Gneiting and Raftery, 2007). Tables of classes
are passed over.
"""

import functools

import numpy as np

from benchmarks import boosting, datasets, harness, tables

COVERAGE = 0.9
TOOLS = {
    "jaxnn": functools.partial(tables.ours, "MLP"),
    "jaxnn search 12 s": functools.partial(tables.ours, "GeneticSearch", max_time=12),
    "conformal LightGBM": lambda table: boosting.ConformalLightGBM(COVERAGE),
}


def measure(folder: str | None, case: str, tool: str, seed: int) -> harness.Row:
    table = datasets.load(folder, case, seed)
    model, y = TOOLS[tool](table), table.y_test
    seconds, bounds = harness.timed(
        lambda: model.fit(table.x, table.y).predict_interval(table.x_test)
    )
    low, high = bounds.T
    outside = np.maximum(np.maximum(low - y, y - high), 0)
    return {
        "cold_s": seconds,
        "warm_s": None,
        "coverage": float(np.mean(outside == 0)),
        "width": float(np.mean(high - low) / y.std()),
        "interval_score": float(np.mean(high - low + 2 / (1 - COVERAGE) * outside) / y.std()),
    }


def main() -> None:
    parser = harness.parser(__doc__, [], TOOLS)
    datasets.add_split_options(parser)
    options = parser.parse_args()
    rows = [
        {"case": case, "tool": tool}
        | harness.in_fresh_process(measure, options.data, case, tool, options.split)
        for case in datasets.regressions(options)
        for tool in options.tools
    ]
    harness.report(rows, options.json)
    harness.print_table(
        [
            {"tool": tool}
            | {
                f"mean {name}": float(np.mean([row[name] for row in rows if row["tool"] == tool]))
                for name in ("coverage", "width", "interval_score")
            }
            for tool in dict.fromkeys(row["tool"] for row in rows if "width" in row)
        ]
    )


if __name__ == "__main__":
    main()
