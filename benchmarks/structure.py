"""Growing and pruning: cascade-correlation on the two spirals, and Surgeon on the MONK's problems.

The MONK's cases need --data, a folder with monks1_train.csv.gz, monks1_test.csv.gz and so on. The
weight decay is the strongest that does best in cross-validation on the training rows. Of
the restarts, which retrain under a tenth to a thousandth of it, the one is chosen that prunes
furthest with its training accuracy kept.
"""

from typing import Any

import numpy as np

from benchmarks import datasets, harness

RESTARTS = 96
MONKS = {"monks1": 3, "monks2": 2, "monks3": 2}  # hidden units
DECAYS = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)


def two_spirals() -> tuple[np.ndarray, np.ndarray]:
    i = np.arange(97)
    arm = 6.5 * (104 - i) / 104 * np.array([np.sin(i * np.pi / 16), np.cos(i * np.pi / 16)])
    return np.vstack([arm.T, -arm.T]), np.repeat([0, 1], 97)


def grow() -> harness.Row:
    from jaxnn.estimators import CascadeClassifier

    (x, y), models = two_spirals(), []
    row, _ = harness.cold_and_warm(
        lambda: models.append(CascadeClassifier(random_state=len(models)).fit(x, y)), 19
    )
    units = [model.n_units_ for model in models]
    solved = sum(model.score(x, y) == 1 for model in models)
    return row | {"result": f"{solved} of 20 solved; units: {sorted(units)}"}


def prune(case: str, folder: str) -> harness.Row:
    import jax
    import pandas as pd

    from jaxnn import count_weights, marquardt, mlp, pruning

    jax.config.update("jax_enable_x64", True)
    frames = [datasets.frame(folder, f"{case}_{part}") for part in ("train", "test")]
    train, test = (
        (pd.get_dummies(f.iloc[:, :-1].astype(str)).to_numpy(float), f.iloc[:, -1].to_numpy(float))
        for f in frames
    )

    def trained(seed: int, decay: float, rows: np.ndarray) -> Any:
        key, sizes = np.array([0, seed], np.uint32), (17, MONKS[case], 1)
        net = mlp.init(key, sizes, "tanh", output_activation="logistic")
        return marquardt.fit(mlp.apply, net, (*train, rows), decay=decay)

    def cross_validated(decay: float) -> float:
        folds, right = np.arange(len(train[1])) % 8, 0
        for fold in range(8):
            runs = [trained(seed, decay, folds != fold) for seed in range(4)]
            net = min(runs, key=lambda run: run.history.loss[-1]).params
            right += np.sum(
                (np.asarray(mlp.apply(net, train[0]))[:, 0] > 0.5) == train[1], where=folds == fold
            )
        return right

    decay = max(DECAYS, key=cross_validated)

    def accuracy(net: Any, data: Any) -> float:
        return float(np.mean((np.asarray(mlp.apply(net, data[0]))[:, 0] > 0.5) == data[1]))

    def restart(seed: int) -> tuple[Any, Any]:
        net = trained(seed, decay, np.ones(len(train[1]), bool)).params
        least = accuracy(net, train)
        return net, pruning.weights(
            mlp.apply,
            net,
            train,
            accept=lambda w: accuracy(w, train) >= least,
            retrain=15,
            decay=decay / 10 ** (1 + seed % 3),
        )

    seconds, tries = harness.timed(lambda: [restart(seed) for seed in range(RESTARTS)])
    net, pruned = min(tries, key=lambda pair: (-accuracy(pair[0], train), pair[1].n_kept))
    before, after = (
        f"{accuracy(w, train):.1%} / {accuracy(w, test):.1%}" for w in (net, pruned.params)
    )
    result = f"decay {decay:g}: {count_weights(net)} to {pruned.n_kept} weights; "
    result += f"train / test {before} to {after}"
    return {"cold_s": seconds, "warm_s": None, "result": result}


def measure(case: str, tool: str, folder: str) -> harness.Row:
    return grow() if case == "spirals" else prune(case, folder)


def main() -> None:
    parser = harness.parser(__doc__, ["spirals", *MONKS], ["jaxnn"])
    datasets.add_option(parser)
    options = parser.parse_args()
    options.cases = [case for case in options.cases if options.data or case == "spirals"]
    harness.run_all(measure, options, options.data)


if __name__ == "__main__":
    main()
