"""How accurate are the estimators on real tables, with no tuning, and how soon?

Each tool fits each table in a fresh process, with all cores. `cold_s` covers `fit` and `predict`.
The score is the geometric mean over tables of (test error + 0.01).
"""

import contextlib
import functools
import time
import warnings
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np

from benchmarks import datasets, harness
from benchmarks.boosting import CatBoost
from benchmarks.datasets import Table

OPTUNA_SECONDS = 60


def _kind(table: Table) -> str:
    return "Classifier" if table.is_classification else "Regressor"


def ours(family: str, table: Table, **settings: Any) -> Any:
    from jaxnn import estimators

    return getattr(estimators, family + _kind(table))(random_state=0, **settings)


def _prepared(table: Table, model: Any) -> Any:
    from sklearn import compose, pipeline, preprocessing

    if not table.is_classification:
        model = compose.TransformedTargetRegressor(
            model, transformer=preprocessing.StandardScaler()
        )
    return pipeline.make_pipeline(datasets.encoder(), model)


def scikit_learn(table: Table) -> Any:
    from sklearn import neural_network

    return _prepared(table, getattr(neural_network, "MLP" + _kind(table))(random_state=0))


def boosting(table: Table) -> Any:
    from sklearn import ensemble

    return _prepared(
        table, getattr(ensemble, "HistGradientBoosting" + _kind(table))(random_state=0)
    )


class RealMLP:
    """RealMLP-TD, which needs gaps in numbers filled and names marked as categories."""

    def __init__(self, table: Table) -> None:
        import pytabkit

        make = getattr(pytabkit, "RealMLP_TD_" + _kind(table))
        self.model = make(random_state=0, n_threads=harness.CORES, verbosity=0)

    def _filled(self, x: Any) -> Any:
        names = {column: "category" for column in x if column not in self.medians}
        return x.fillna(self.medians.to_dict() | dict.fromkeys(names, "missing")).astype(names)

    def fit(self, x: Any, y: np.ndarray) -> None:
        self.medians = x.median(numeric_only=True).fillna(0)
        self.model.fit(self._filled(x), y)

    def predict(self, x: Any) -> np.ndarray:
        return self.model.predict(self._filled(x))


def _tune(kind: str, split: list[np.ndarray], seed: int, deadline: float) -> tuple[float, Any]:
    """One Optuna worker. Gives the best validation error that it saw, and that model."""
    import copy

    import optuna
    from sklearn import neural_network

    x, x_valid, y, y_valid = split
    best = np.inf, None

    def objective(trial: Any) -> float:
        nonlocal best
        depth = trial.suggest_int("depth", 1, 3)
        model = getattr(neural_network, "MLP" + kind)(
            hidden_layer_sizes=[
                trial.suggest_int(f"width_{i}", 8, 256, log=True) for i in range(depth)
            ],
            activation=trial.suggest_categorical("activation", ["relu", "tanh"]),
            alpha=trial.suggest_float("alpha", 1e-6, 1e-1, log=True),
            learning_rate_init=trial.suggest_float("rate", 3e-4, 3e-2, log=True),
            random_state=np.random.RandomState(trial.number),
        )
        classes = {"classes": np.union1d(y, y_valid)} if kind == "Classifier" else {}
        lowest = np.inf
        for epoch in range(100):
            error = 1 - model.partial_fit(x, y, **classes).score(x_valid, y_valid)
            lowest = min(lowest, error)
            if error < best[0]:
                best = error, copy.deepcopy(model)
            trial.report(lowest, epoch)
            if trial.should_prune() or time.time() > deadline:
                raise optuna.TrialPruned
        return lowest

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = optuna.storages.JournalStorage(
        optuna.storages.journal.JournalFileBackend("optuna.log")
    )
    study = optuna.create_study(
        study_name="mlp",
        storage=storage,
        load_if_exists=True,
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.MedianPruner(n_warmup_steps=10),
    )
    with warnings.catch_warnings(action="ignore"):
        study.optimize(objective, timeout=deadline - time.time())
    return best


class Optuna:
    """TPE with median pruning over scikit-learn's MLP: one study, one process for each core."""

    def __init__(self, table: Table) -> None:
        self.kind, self.encoder = _kind(table), datasets.encoder()

    def fit(self, x: Any, y: np.ndarray) -> None:
        from sklearn.model_selection import train_test_split

        deadline = time.time() + OPTUNA_SECONDS
        self.center, self.spread = (y.mean(), y.std()) if self.kind == "Regressor" else (0, 1)
        y = np.float32((y - self.center) / self.spread)
        split = train_test_split(
            np.float32(self.encoder.fit_transform(x)), y, test_size=0.2, random_state=0
        )
        tasks = (
            joblib.delayed(_tune)(self.kind, split, seed, deadline) for seed in range(harness.CORES)
        )
        self.model = min(joblib.Parallel(harness.CORES)(tasks), key=lambda found: found[0])[1]

    def predict(self, x: Any) -> np.ndarray:
        return self.model.predict(np.float32(self.encoder.transform(x))) * self.spread + self.center


TOOLS: dict[str, Callable[[Table], Any]] = {
    "jaxnn": functools.partial(ours, "MLP"),
    "jaxnn search 12 s": functools.partial(ours, "GeneticSearch", max_time=12),
    "jaxnn search 60 s": functools.partial(ours, "GeneticSearch", max_time=60),
    "scikit-learn": scikit_learn,
    "HistGradientBoosting": boosting,
    "CatBoost": lambda table: CatBoost(table.is_classification),
    "RealMLP-TD": RealMLP,
    "Optuna 60 s": Optuna,
}


def _weights(model: Any) -> int | None:
    last = model[-1] if hasattr(model, "steps") else model
    last = getattr(last, "regressor_", last)
    if hasattr(last, "coefs_"):
        return sum(array.size for array in last.coefs_ + last.intercepts_)
    return getattr(last, "n_weights_", None)


def measure(folder: str | None, case: str, tool: str, seed: int) -> harness.Row:
    import tempfile

    from sklearn.metrics import log_loss

    table = datasets.load(folder, case, seed)
    model = TOOLS[tool](table)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        fitting, _ = harness.timed(lambda: model.fit(table.x, table.y))
        predicting, predictions = harness.timed(lambda: model.predict(table.x_test))
    row = {
        "cold_s": fitting + predicting,
        "warm_s": None,
        "error": table.error(predictions),
        "weights": _weights(model),
    }
    if table.is_classification and hasattr(model, "predict_proba"):
        row["log_loss"] = log_loss(
            table.y_test, model.predict_proba(table.x_test), labels=model.classes_
        )
    if hasattr(model, "smallest"):
        small = model.smallest(0.01)
        row |= {
            "fit_s": fitting,
            "smallest_weights": small.n_weights_,
            "smallest_error": table.error(small.predict(table.x_test)),
        }
    return row


def summary(rows: list[harness.Row]) -> list[harness.Row]:
    """One row for each tool, over all tables."""
    plain_weights = {
        row["case"]: row.get("weights") for row in rows if row["tool"] == "scikit-learn"
    }
    made = []
    for tool in dict.fromkeys(row["tool"] for row in rows if "error" in row):
        own = [row for row in rows if row["tool"] == tool]
        line = {
            "tool": tool,
            "score": datasets.score([row["error"] for row in own]),
            "total_s": sum(row["cold_s"] for row in own),
        }
        if losses := [row["log_loss"] for row in own if "log_loss" in row]:
            line["mean_log_loss"] = float(np.mean(losses))
        if "smallest_error" in own[0]:
            line["longest_fit_s"] = max(row["fit_s"] for row in own)
            line["smallest_score"] = datasets.score([row["smallest_error"] for row in own])
            if plain_weights:
                line["smallest_fewer_weights"] = float(
                    np.median([plain_weights[row["case"]] / row["smallest_weights"] for row in own])
                )
        made.append(line)
    return made


def main() -> None:
    parser = harness.parser(__doc__, [], TOOLS)
    datasets.add_split_options(parser)
    options = parser.parse_args()
    rows = [
        {"case": case, "tool": tool}
        | harness.in_fresh_process(measure, options.data, case, tool, options.split)
        for case in options.cases or datasets.names(options.data)
        for tool in options.tools
    ]
    harness.report(rows, options.json)
    harness.print_table(summary(rows))


if __name__ == "__main__":
    main()
