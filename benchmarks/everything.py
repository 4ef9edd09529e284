"""Every estimator's and network's fit and predict, with default settings, beside its nearest peer.

Tables have 12 columns and 150, 2,000 or 20,000 rows. One process takes a method through the three
sizes, so only the smallest is wholly cold. A tool that takes over 5 s is timed once, and skips the
next size. The score is accuracy or R^2 on 2,000 fresh rows, where there is one. Peers differ in
what they compute: read their times beside their scores.
"""

import dataclasses
import importlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import etalons, harness, prototypes

SIZES, FRESH_ROWS, PATIENCE = (150, 2000, 20_000), 2000, 5.0


def table(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Twelve noisy readings of four causes, from 0 to 1, and a smooth target."""
    rng = np.random.default_rng(seed)
    causes = rng.uniform(-1, 1, (rows, 4))
    readings = causes @ np.random.default_rng(9).normal(size=(4, 12)) + rng.normal(
        0, 0.05, (rows, 12)
    )
    y = np.sin(3 * causes[:, 0]) + 2 * causes[:, 1] * causes[:, 2] + causes[:, 3]
    return 1 / (1 + np.exp(-readings)), y + rng.normal(0, 0.05, rows)


def classes(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = table(rows, seed)
    return x, np.digitize(y, [-0.5, 0.5])


def series(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    u = np.random.default_rng(seed).normal(size=rows)
    return u[:, None], np.convolve(np.tanh(2 * u), 0.7 ** np.arange(30))[:rows]


def curves(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    x = table(rows // 5 + 120, seed)[0]
    return x @ np.exp(-(((np.arange(400) - 30 * np.arange(1, 13)[:, None]) / 6) ** 2)), x[
        :, :4
    ] > 0.6


def strokes(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng, (down, across) = np.random.default_rng(seed), np.mgrid[-10:10, -10:10]
    turn = rng.uniform(0, np.pi, (rows, 1, 1))
    gaps = np.cos(turn) * across + np.sin(turn) * down + rng.normal(0, 2, turn.shape)
    return np.exp(-(gaps**2) / 3 - (down**2 + across**2) / 80), (turn.ravel() * 4 / np.pi).astype(
        int
    )


@dataclasses.dataclass
class Functions:
    """Gives a pair of functions the interface of an estimator."""

    train: Callable[..., Any]
    run: Callable[..., Any]

    def fit(self, x: Any, y: Any) -> "Functions":
        import jax

        self.net = jax.block_until_ready(self.train(x, y))
        return self

    def predict(self, x: Any) -> np.ndarray:
        return np.asarray(self.run(self.net, x))


def _sklearn(path: str, *arguments: Any, **settings: Any) -> Any:
    module, name = path.split(".")
    return getattr(importlib.import_module(f"sklearn.{module}"), name)(*arguments, **settings)


def _chain(*steps: Any) -> Any:
    return _sklearn("pipeline.make_pipeline", *steps)


def _scaled_mlp(kind: str) -> Any:
    return _chain(_sklearn("preprocessing.StandardScaler"), _sklearn(f"neural_network.MLP{kind}"))


def _nystroem(last: str, rows: int) -> Any:
    units = int(min(6 * rows**0.5, rows / 2, 512))
    return _chain(
        _sklearn("kernel_approximation.Nystroem", gamma=1.0, n_components=units), _sklearn(last)
    )


def _torchsom(x: np.ndarray, _: Any) -> Any:
    import torch
    from torchsom import SOM

    side, rows = 2 * round((5 * len(x) ** 0.5) ** 0.5 / 2), torch.tensor(x).float()
    net = SOM(side, side, x.shape[1], 10, 1024, sigma=3.0, learning_rate=10.0, device="cpu")
    net.fit(rows, verbose=False)
    return lambda new: net.identify_bmus(torch.tensor(new).float())


def _condensed(x: np.ndarray, y: np.ndarray) -> Any:
    kept = etalons.hart(x, y)
    return _sklearn("neighbors.KNeighborsClassifier", 1).fit(x[kept], y[kept]).predict


def _own(train: Callable[..., Any]) -> Functions:
    return Functions(train, lambda predict, x: predict(x))


def _anfis_toolbox(_: int) -> Any:
    from anfis_toolbox import ANFISRegressor

    return ANFISRegressor(n_mfs=2, rules=np.eye(12, dtype=int).tolist(), epochs=300)


# The data, and the peer for a number of rows.
ESTIMATORS: dict[str, tuple[Any, str, Any]] = {
    "MLPClassifier": (classes, "scikit-learn MLP", lambda _: _scaled_mlp("Classifier")),
    "MLPRegressor": (table, "scikit-learn MLP", lambda _: _scaled_mlp("Regressor")),
    "GeneticSearchClassifier": (classes, "", None),
    "GeneticSearchRegressor": (table, "", None),
    "CoverClassifier": (classes, "Hart's rule", lambda _: _own(_condensed)),
    "CoverRegressor": (table, "", None),
    "RBFClassifier": (
        classes,
        "Nystroem, ridge",
        lambda n: _nystroem("linear_model.RidgeClassifierCV", n),
    ),
    "RBFRegressor": (table, "Nystroem, ridge", lambda n: _nystroem("linear_model.RidgeCV", n)),
    "PNNClassifier": (
        classes,
        "5 neighbours",
        lambda _: _sklearn("neighbors.KNeighborsClassifier"),
    ),
    "GRNNRegressor": (table, "5 neighbours", lambda _: _sklearn("neighbors.KNeighborsRegressor")),
    "CascadeClassifier": (classes, "scikit-learn MLP", lambda _: _scaled_mlp("Classifier")),
    "CascadeRegressor": (table, "scikit-learn MLP", lambda _: _scaled_mlp("Regressor")),
    "CompetitiveClustering": (table, "KMeans", lambda _: _sklearn("cluster.KMeans", n_init=3)),
    "SelfOrganizingMap": (table, "torchsom", lambda _: _own(_torchsom)),
    "LVQClassifier": (classes, "sklvq", lambda _: prototypes.peer("GLVQ", 3)),
    "CounterpropagationClassifier": (classes, "", None),
    "CounterpropagationRegressor": (table, "", None),
    "ARTMAPClassifier": (classes, "artlib, C++", lambda _: prototypes.peer("ARTMAP, C++", 3)),
    "FuzzyART": (table, "", None),
    "NeocognitronClassifier": (strokes, "", None),
    "BoltzmannMachine": (
        table,
        "BernoulliRBM",
        lambda _: _sklearn("neural_network.BernoulliRBM", batch_size=32),
    ),
    "ANFISRegressor": (table, "anfis-toolbox", _anfis_toolbox),
    "NARXRegressor": (series, "", None),
    "FragmentClassifier": (curves, "scikit-learn MLP", lambda _: _scaled_mlp("Classifier")),
}


def functions() -> dict[str, Functions]:
    import jax

    import jaxnn
    from jaxnn import (
        anfis,
        art,
        backprop,
        competitive,
        hybrid,
        losses,
        lvq,
        marquardt,
        mlp,
        rbf,
        rbm,
        som,
    )

    key, objective = jax.random.key(0), losses.supervised(mlp.apply, losses.squared_error)
    net, codes = mlp.init(key, (12, 16, 1), "tanh"), lambda y: np.digitize(y, [-0.5, 0.5])
    unit = mlp.init(key, (12, 1), output_activation="step")
    elman = jaxnn.recurrent.init(key, (12, 16, 1))
    unrolled = losses.supervised(jaxnn.recurrent.apply, losses.squared_error)
    return {
        "backprop": Functions(
            lambda *data: backprop.fit(key, objective, net, data).params, mlp.apply
        ),
        "marquardt": Functions(lambda *data: marquardt.fit(mlp.apply, net, data).params, mlp.apply),
        "hybrid": Functions(lambda *data: hybrid.fit(key, data, units=64), rbf.apply),
        "cascade": Functions(lambda *data: jaxnn.cascade.fit(key, data).params, jaxnn.graph.apply),
        "competitive": Functions(
            lambda x, _: competitive.fit(key, competitive.init(key, x, 8), x), competitive.apply
        ),
        "som": Functions(lambda x, _: som.fit(key, som.init(key, x, (20, 20)), x), som.apply),
        "lvq": Functions(
            lambda x, y: lvq.fit(key, lvq.init(key, (x, codes(y)), 8), (x, codes(y))), lvq.classify
        ),
        "art": Functions(lambda x, _: art.fit(art.init(12), x)[0], art.apply),
        "perceptron": Functions(
            lambda x, y: jaxnn.perceptron.fit(key, unit, (x, y > 0), epochs=10).params, mlp.apply
        ),
        "recurrent": Functions(
            lambda x, y: (
                backprop.fit(
                    key, unrolled, elman, (x.reshape(-1, 10, 12), y.reshape(-1, 10, 1))
                ).params
            ),
            jaxnn.recurrent.apply,
        ),
        "hopfield": Functions(
            lambda x, _: jaxnn.hopfield.store(np.sign(x - 0.5), "hebb"),
            lambda memory, x: jaxnn.hopfield.recall(key, memory, x - 0.5),
        ),
        "cognitron": Functions(
            lambda x, _: jaxnn.cognitron.fit(
                jaxnn.cognitron.init((3, 4)), x.reshape(-1, 3, 4), epochs=2
            ),
            lambda sheets, x: jaxnn.cognitron.apply(sheets, x.reshape(-1, 3, 4)),
        ),
        "rbm": Functions(lambda x, _: rbm.fit(key, rbm.init(key, x, 64), x), rbm.apply),
        "anfis": Functions(
            lambda *data: anfis.fit(anfis.clusters(key, data[0], 4), data).params, anfis.apply
        ),
    }


FUNCTIONS = (
    "backprop",
    "marquardt",
    "hybrid",
    "cascade",
    "competitive",
    "som",
    "lvq",
    "art",
    "rbm",
    "anfis",
    "perceptron",
    "recurrent",
    "hopfield",
    "cognitron",
)


def _model(case: str, tool: str, rows: int) -> Any:
    if case in FUNCTIONS:
        return functions()[case]
    if tool == "peer":
        return ESTIMATORS[case][2](rows)
    home = importlib.import_module(
        "jaxnn.spectra" if case.startswith("Frag") else "jaxnn.estimators"
    )
    return getattr(home, case)(random_state=0)


def measure(case: str, tool: str, sizes: list[int]) -> harness.Row:
    warnings.simplefilter("ignore")
    make, found = ESTIMATORS[case][0] if case in ESTIMATORS else table, []
    (fresh, truth), name = make(FRESH_ROWS, 1), tool if tool == "jaxnn" else ESTIMATORS[case][1]
    for rows in sizes:
        model, data = _model(case, tool, rows), make(rows, 0)
        cold = harness.timed(lambda: model.fit(*data))[0]  # noqa: B023
        warm = harness.timed(lambda: model.fit(*data))[0] if cold < PATIENCE else cold  # noqa: B023
        predict = getattr(model, "predict", None) or model.transform
        times, predicted = harness.cold_and_warm(lambda: predict(fresh))  # noqa: B023
        row = {"case": f"{case}, {len(data[0])}", "tool": name, "cold_s": cold, "warm_s": warm}
        row |= {"predict_cold_s": times["cold_s"], "predict_warm_s": times["warm_s"]}
        if "Classifier" in case:
            row["score"] = float(np.mean(predicted == truth))
        elif "Regressor" in case:
            row["score"] = float(1 - np.mean((np.ravel(predicted) - truth) ** 2) / truth.var())
        found.append(row)
        if warm > PATIENCE:
            break
    return {"rows": found}


def main() -> None:
    parser = harness.parser(__doc__, [*ESTIMATORS, *FUNCTIONS], ["jaxnn", "peer"])
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    options, rows = parser.parse_args(), []
    for case in options.cases:
        for tool in options.tools:
            if tool == "jaxnn" or (case in ESTIMATORS and ESTIMATORS[case][2]):
                rows += harness.in_fresh_process(measure, case, tool, options.sizes).get("rows", [])
    harness.add_ratios(rows)
    harness.report(rows, options.json)


if __name__ == "__main__":
    main()
