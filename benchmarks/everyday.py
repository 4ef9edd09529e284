"""Every estimator of a target, with its defaults, on small tables as people have them.

The first two thirds of a table train, and the rest test. A file's name starts with `classes_` or
`regression_`. A fit is a disaster if it raises, or scores far below the worse of a linear model and
five nearest neighbours.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats
from sklearn import base, linear_model, metrics, neighbors, pipeline

from benchmarks import boosting, datasets, harness
from jaxnn import estimators

_DISASTER = {"accuracy": 0.12, "R2": 0.2}
_NOT_OF_TABLES = ("NARXRegressor", "NeocognitronClassifier")
_PEERS: dict[str, Callable[[], Any]] = {
    "LogisticRegression": lambda: linear_model.LogisticRegression(max_iter=1000),
    "Ridge": linear_model.Ridge,
    "KNeighborsClassifier": neighbors.KNeighborsClassifier,
    "KNeighborsRegressor": neighbors.KNeighborsRegressor,
}
_RIVAL = "CatBoost"
_TOOLS = [
    name
    for name in estimators.__all__
    if name.endswith(("Classifier", "Regressor")) and name not in _NOT_OF_TABLES
]


def _model(tool: str, table: datasets.Table) -> Any:
    if tool == _RIVAL:
        return boosting.CatBoost(table.is_classification)
    if tool in _PEERS:
        return pipeline.make_pipeline(datasets.encoder(), _PEERS[tool]())
    return getattr(estimators, tool)(random_state=0)


def _load(folder: str | None, case: str) -> datasets.Table:
    rows = datasets.frame(folder, case)
    if folder is None:  # scikit-learn's tables are sorted by class
        rows = rows.sample(frac=1, random_state=0)
    has_classes = case.startswith("classes_") if folder else case != "diabetes"
    x, y, cut = rows.iloc[:, :-1], rows.iloc[:, -1].to_numpy(), 2 * len(rows) // 3
    return datasets.Table(x[:cut], x[cut:], y[:cut], y[cut:], has_classes)


def measure(tool: str, cases: list[str], folder: str | None) -> harness.Row:
    """One estimator on each table of its kind, all in one process."""
    warnings.simplefilter("ignore")
    rows = []
    for case in cases:
        table = _load(folder, case)
        model = _model(tool, table)
        if tool != _RIVAL and table.is_classification != base.is_classifier(model):
            continue
        row = {"case": case, "tool": tool, "cold_s": None, "warm_s": None, "score": None}
        row["metric"] = "accuracy" if table.is_classification else "R2"
        try:
            row["cold_s"], _ = harness.timed(lambda: model.fit(table.x, table.y))  # noqa: B023
            score = metrics.accuracy_score if table.is_classification else metrics.r2_score
            row["score"] = float(score(table.y_test, model.predict(table.x_test)))
        except Exception as error:
            row["note"] = repr(error)
        rows.append(row)
    return {"rows": rows}


def _judge(rows: list[harness.Row]) -> None:
    """Adds the peers' scores and the verdicts to each row."""
    for row in rows:
        linear, nearest = (
            other["score"]
            for other in rows
            if other["case"] == row["case"] and other["tool"] in _PEERS
        )
        score = -np.inf if row["score"] is None else row["score"]
        row["linear"], row["neighbours"] = linear, nearest
        row["disaster"] = not score >= min(linear, nearest) - _DISASTER[row["metric"]]
        row["below -1"] = bool(score < -1 and linear > 0)


def _summary(tool: str, rows: list[harness.Row]) -> harness.Row:
    fits = [row for row in rows if row["tool"] == tool]
    scored = [row for row in fits if row["score"] is not None]
    return {
        "tool": tool,
        "fits": len(fits),
        "median score": float(np.median([row["score"] for row in scored])),
        "median lead on linear": float(np.median([row["score"] - row["linear"] for row in scored])),
        "median s": float(np.median([row["cold_s"] for row in scored])),
        "disasters": sum(row["disaster"] for row in fits),
        "below -1": sum(row["below -1"] for row in fits),
    }


def _mean_ranks(rows: list[harness.Row]) -> harness.Row:
    """Of the default perceptrons, the rival and the linear model, among those three; 1 is best."""
    rival = {row["case"]: row["score"] for row in rows if row["tool"] == _RIVAL}
    scores = [
        (row["score"], rival[row["case"]], row["linear"])
        for row in rows
        if row["tool"].startswith("MLP") and row["case"] in rival
    ]
    ranks = stats.rankdata(-np.array(scores, float).reshape(-1, 3), axis=1).T
    names = ("MLP*", _RIVAL, "linear")
    return {
        f"rank of {name}": float(r.mean()) for name, r in zip(names, ranks, strict=True) if len(r)
    }


def main() -> None:
    parser = harness.parser(__doc__, [], [*_TOOLS, _RIVAL])
    datasets.add_option(parser)
    options = parser.parse_args()
    cases = options.cases or datasets.names(options.data)
    rows = [
        row
        for tool in [*_PEERS, *options.tools]
        for row in harness.in_fresh_process(measure, tool, cases, options.data).get("rows", [])
    ]
    _judge(rows)
    harness.report(rows, options.json)
    harness.print_table([_summary(tool, rows) for tool in dict.fromkeys(r["tool"] for r in rows)])
    if ranks := _mean_ranks(rows):
        harness.print_table([ranks])
    ours = [row for row in rows if row["tool"] not in (*_PEERS, _RIVAL)]
    print(f"{sum(row['disaster'] for row in ours)} disasters in {len(ours)} fits.")


if __name__ == "__main__":
    main()
