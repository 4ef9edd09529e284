"""How many etalons does a cover keep beside Hart's condensed rule, and how well do they predict?

Hart's rule gets the same columns, each scaled to span 1. Tables are split 75/25, up to 20,000 rows.
"""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import datasets, harness


def hart(x: np.ndarray, y: np.ndarray) -> list[int]:
    """Sweeps the rows, keeping each that those kept so far get wrong."""
    nearest, guesses, kept, row = np.full(len(x), np.inf), np.full(len(x), -1), [], 0
    while len(wrong := np.flatnonzero((guesses != y) & (nearest > 0))):
        kept.append(row := wrong[np.searchsorted(wrong, row) % len(wrong)])
        squared = ((x - x[row]) ** 2).sum(axis=1)
        guesses = np.where(squared < nearest, y[row], guesses)
        nearest = np.minimum(squared, nearest)
    return kept


def measure(case: str, tool: str, folder: str | None) -> harness.Row:
    from sklearn.preprocessing import MinMaxScaler

    from jaxnn.estimators import CoverClassifier

    table = datasets.load(folder, case, most_rows=20_000)
    if tool == "jaxnn":
        seconds, model = harness.timed(lambda: CoverClassifier().fit(table.x, table.y))
        wrong = np.flatnonzero(model.predict(table.x) != table.y)
        row = {
            "etalons": model.n_centers_,
            "error": table.error(model.predict(table.x_test)),
            "noise": len(model.noise_indices_),
            "other_training_errors": len(np.setdiff1d(wrong, model.noise_indices_)),
        }
        if case == "letter":
            whole = datasets.frame(folder, case)
            row["all_rows_s"] = harness.timed(
                lambda: model.fit(whole.iloc[:, :-1], whole.iloc[:, -1])
            )[0]
    else:
        encoder = datasets.encoder().set_params(pipeline__standardscaler=MinMaxScaler())
        x = encoder.fit_transform(table.x)
        seconds, kept = harness.timed(lambda: hart(x, table.y))
        model = KNeighborsClassifier(1).fit(x[kept], table.y[kept])
        row = {
            "etalons": len(kept),
            "error": table.error(model.predict(encoder.transform(table.x_test))),
        }
    return {"cold_s": seconds, "warm_s": seconds} | row


def main() -> None:
    parser = harness.parser(__doc__, [], ["jaxnn", "Hart"])
    datasets.add_option(parser)
    options = parser.parse_args()
    names = [name for name in datasets.names(options.data) if not name.startswith("monks")]
    options.cases = options.cases or [
        name
        for name in names
        if name != "wine_quality" and datasets.load(options.data, name).is_classification
    ]
    rows = harness.run_all(measure, options, options.data)
    if len(options.tools) == 2:
        ours, harts = (np.array([(r["etalons"], r["error"]) for r in rows[i::2]]).T for i in (0, 1))
        print(f"Mean ratio of etalons {np.mean(ours[0] / harts[0]):.2f}.", end=" ")
        print(f"Mean test errors {ours[1].mean():.4f} and {harts[1].mean():.4f}.")


if __name__ == "__main__":
    main()
