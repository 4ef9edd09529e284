"""Fragments from mass spectra, and fat from near-infrared spectra. Needs --data, a folder with
ms_ei_massbank_nc.npz and nir_tecator.npz, whose `split` says which rows are for testing.

For Tecator, the numbers of principal components, hidden units and PLS components are chosen by
five-fold cross-validation on the 172 training rows.
"""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn import (
    cross_decomposition,
    decomposition,
    metrics,
    model_selection,
    neural_network,
    pipeline,
)

from benchmarks import harness


def fragments(tool: str, folder: Path) -> harness.Row:
    from jaxnn.spectra import FragmentClassifier

    saved = np.load(folder / "ms_ei_massbank_nc.npz")
    x = saved["x"].astype("f")
    y = saved["y"]
    train = saved["split"] == "train"
    test = saved["split"] == "test"
    model: Any = (
        FragmentClassifier(random_state=0)
        if tool == "jaxnn"
        else neural_network.MLPClassifier(random_state=0)
    )
    groups = [saved["compound"][train]] if tool == "jaxnn" else []
    seconds, predicted = harness.timed(
        lambda: model.fit(x[train], y[train], *groups).predict(x[test])
    )
    scores = (
        f"{kind} F1 {metrics.f1_score(y[test], predicted, average=kind):.3f}"
        for kind in ("macro", "micro")
    )
    flagged = f", {model.is_unfamiliar(x[test]).mean():.1%} flagged" if tool == "jaxnn" else ""
    return {"cold_s": seconds, "warm_s": None, "result": ", ".join(scores) + flagged}


def fat(tool: str, folder: Path) -> harness.Row:
    from jaxnn.estimators import MLPRegressor

    saved = np.load(folder / "nir_tecator.npz")
    x = saved["x"]
    y = saved["y"][:, 1]
    train = np.isin(saved["split"], ["train", "valid"])
    test = saved["split"] == "test"
    if tool == "jaxnn":
        model = pipeline.make_pipeline(
            decomposition.PCA(), MLPRegressor(solver="bayesian", random_state=0)
        )
        grid = {
            "pca__n_components": [10, 12, 15, 20],
            "mlpregressor__hidden_layer_sizes": [2, 3, 5, 8],
        }
    else:
        model, grid = cross_decomposition.PLSRegression(), {"n_components": range(1, 26)}
    search = model_selection.GridSearchCV(
        model,
        grid,
        scoring="neg_mean_squared_error",
        cv=model_selection.KFold(5, shuffle=True, random_state=0),
    )
    seconds, predicted = harness.timed(lambda: search.fit(x[train], y[train]).predict(x[test]))
    error = metrics.root_mean_squared_error(y[test], predicted)
    return {
        "cold_s": seconds,
        "warm_s": None,
        "result": f"RMSE {error:.3f} with {search.best_params_}",
    }


def measure(case: str, tool: str, folder: str) -> harness.Row:
    return (fragments if case == "MassBank" else fat)(tool, Path(folder))


def main() -> None:
    parser = harness.parser(__doc__, ["MassBank", "Tecator"], ["jaxnn", "scikit-learn"])
    parser.add_argument("--data", required=True)
    options = parser.parse_args()
    harness.run_all(measure, options, options.data)


if __name__ == "__main__":
    main()
