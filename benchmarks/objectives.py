"""How small is the mean absolute error, when that is the loss?

Tables of classes are passed over. LightGBM gets a date as a name, which suits it badly.
"""

import functools

import numpy as np

from benchmarks import boosting, datasets, harness, tables

TOOLS = {
    "jaxnn": functools.partial(tables.ours, "MLP", loss="absolute_error"),
    "jaxnn, squared loss": functools.partial(tables.ours, "MLP"),
    "LightGBM": lambda table: boosting.LightGBM(objective="l1"),
}


def measure(folder: str | None, case: str, tool: str, seed: int, rows: int) -> harness.Row:
    table = datasets.load(folder, case, seed, rows)
    model = TOOLS[tool](table)
    seconds, predictions = harness.timed(lambda: model.fit(table.x, table.y).predict(table.x_test))
    return {
        "cold_s": seconds,
        "warm_s": None,
        "MAE": float(np.abs(predictions - table.y_test).mean()),
    }


def main() -> None:
    parser = harness.parser(__doc__, [], TOOLS)
    datasets.add_split_options(parser)
    parser.add_argument("--rows", type=int, default=datasets.MOST_ROWS, help="the most to use")
    options = parser.parse_args()
    rows = [
        {"case": case, "tool": tool}
        | harness.in_fresh_process(measure, options.data, case, tool, options.split, options.rows)
        for case in datasets.regressions(options)
        for tool in options.tools
    ]
    harness.report(rows, options.json)


if __name__ == "__main__":
    main()
