"""Competitive learning, GLVQ and ARTMAP beside their peers, on columns scaled to [0, 1].

A case is METHOD/TABLE. A classifier's time is that of fitting 75% and predicting the rest.
"""

import importlib
from typing import Any

import numpy as np
from sklearn.preprocessing import MinMaxScaler

from benchmarks import datasets, harness

METHODS = {
    "10 clusters": "KMeans",
    "100 clusters": "KMeans",
    "GLVQ": "sklvq",
    "ARTMAP": "artlib",
    "ARTMAP, C++": "artlib's C++ back end",
}


def ours(method: str) -> Any:
    from jaxnn import estimators

    if method == "GLVQ":
        return estimators.LVQClassifier(4, random_state=0)
    if method.startswith("ARTMAP"):
        return estimators.ARTMAPClassifier(shuffle=False)
    return estimators.CompetitiveClustering(int(method.split()[0]), random_state=0)


def peer(method: str, classes: int) -> Any:
    from sklearn import cluster, pipeline, preprocessing, utils

    if method == "GLVQ":
        from sklvq import GLVQ

        # It calls scikit-learn in two ways that have since been removed.
        importlib.import_module("sklvq.models._base").check_array = lambda x, **_: x
        GLVQ._validate_data = lambda self, x, y, **_: utils.validation.validate_data(self, x, y)
        return GLVQ(
            activation_type="swish",
            activation_params={"beta": 2},
            solver_type="lbfgs",
            prototype_n_per_class=np.full(classes, 4),
            random_state=0,
        )
    if method.startswith("ARTMAP"):
        from artlib.optimized.FuzzyARTMAPFactory import FuzzyARTMAPFactory

        backend = "c++" if method.endswith("C++") else "python"
        coded = preprocessing.FunctionTransformer(lambda x: np.hstack([x, 1 - x]))
        return pipeline.make_pipeline(coded, FuzzyARTMAPFactory(0.75, 1e-3, 1.0, backend=backend))
    return cluster.KMeans(int(method.split()[0]), n_init=3, random_state=0)


def measure(case: str, tool: str, folder: str | None) -> harness.Row:
    method, name = case.split("/")
    table, scaler = datasets.load(folder, name, most_rows=20_000), MinMaxScaler(clip=True)
    x, x_test = scaler.fit_transform(table.x), scaler.transform(table.x_test)
    model = ours(method) if tool == "jaxnn" else peer(method, table.y.max() + 1)
    row: harness.Row = {} if tool == "jaxnn" else {"peer": METHODS[method]}
    if "clusters" in method:
        row |= harness.cold_and_warm(lambda: model.fit(np.vstack([x, x_test])))[0]
        dead = model.n_clusters - len(np.unique(model.labels_))
        return row | {"distortion": model.inertia_ / len(model.labels_), "dead": dead}
    repeats = 3 if tool == "jaxnn" else 1
    times, predictions = harness.cold_and_warm(
        lambda: model.fit(x, table.y).predict(x_test), repeats
    )
    return row | times | {"error": table.error(predictions)}


def main() -> None:
    parser = harness.parser(__doc__, [], ["jaxnn", "peer"])
    datasets.add_option(parser)
    options = parser.parse_args()
    name = "pendigits" if options.data else "digits"
    options.cases = options.cases or [f"{method}/{name}" for method in METHODS]
    harness.run_all(measure, options, options.data)


if __name__ == "__main__":
    main()
