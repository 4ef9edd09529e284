"""Free-run RMSE of the default NARXRegressor on the official test records, over 5 seeds.

Needs --data, a folder with silverbox.npz (u, y) and cascaded_tanks_train.csv.gz and _test.csv.gz.
The first 50 test samples set the state, and are not scored.
"""

from pathlib import Path

import numpy as np

from benchmarks import datasets, harness


def measure(case: str, tool: str, folder: str) -> harness.Row:
    from jaxnn.estimators import NARXRegressor

    if case == "Silverbox":
        saved = np.load(Path(folder) / "silverbox.npz")
        whole = 1e3 * np.column_stack([saved["u"], saved["y"]])
        train = whole[40650:105712]
        tests = {"multisine, mV": whole[105712:127400], "arrow, mV": whole[100:40575]}
    else:
        train, test = (
            datasets.frame(folder, f"cascaded_tanks_{part}").to_numpy()
            for part in ("train", "test")
        )
        tests = {"tanks, V": test}
    models = []
    row, _ = harness.cold_and_warm(
        lambda: models.append(NARXRegressor(random_state=len(models)).fit(*train.T)), 4
    )
    results = []
    for name, (u, y) in ((name, test.T) for name, test in tests.items()):
        errors = [np.sqrt(np.mean((model.simulate(u, y[:50]) - y)[50:] ** 2)) for model in models]
        results.append(
            f"{name}: median {np.median(errors):.3f}, {min(errors):.3f} to {max(errors):.3f}"
        )
    return row | {"RMSE": "; ".join(results)}


def main() -> None:
    parser = harness.parser(__doc__, ["Silverbox", "Cascaded Tanks"], ["jaxnn"])
    parser.add_argument("--data", required=True)
    options = parser.parse_args()
    harness.run_all(measure, options, options.data)


if __name__ == "__main__":
    main()
