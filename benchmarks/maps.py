"""Kohonen maps beside torchsom and MiniSom. Needs --data, a folder with letter.csv.gz, and --mnist.

Letter is standardised and MNIST divided by 255. Every tool's map is judged by the same code, on the
first 10,000 rows. The peers run 10 epochs, from a PCA start. MiniSom is timed on at most 4,000 rows
of MNIST and scaled up, so its errors there are not comparable and are left out.
"""

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances

from benchmarks import datasets, harness

SIDES = {"letter": 30, "letter, online": 30, "MNIST": 40}
EPOCHS = 10
# On MNIST the radius is the one at which the map is as smooth as torchsom's.
SETTINGS = {
    "letter": {},
    "letter, online": {"algorithm": "online", "max_iter": EPOCHS},
    "MNIST": {"final_radius": 1.15, "max_iter": 3},
}


def with_jaxnn(x: np.ndarray, side: int, case: str) -> np.ndarray:
    from jaxnn.estimators import SelfOrganizingMap

    return SelfOrganizingMap((side, side), random_state=0, **SETTINGS[case]).fit(x).prototypes_


def with_torchsom(x: np.ndarray, side: int, case: str) -> np.ndarray:
    import torch
    from torchsom import SOM

    net = SOM(side, side, x.shape[1], EPOCHS, 1024, sigma=3.0, learning_rate=50.0, device="cpu")
    net.initialize_weights(torch.from_numpy(x), mode="pca")
    net.fit(torch.from_numpy(x), verbose=False)
    return net.weights.detach().numpy()


def with_minisom(x: np.ndarray, side: int, case: str) -> np.ndarray:
    from minisom import MiniSom

    net = MiniSom(side, side, x.shape[1], sigma=3.0, learning_rate=0.5, random_seed=0)
    net.pca_weights_init(x[:10_000])
    net.train(x, 4000 if case == "MNIST" else EPOCHS * len(x), random_order=True)
    return net.get_weights()


TOOLS = {
    "jaxnn": ("jaxnn.estimators", with_jaxnn),
    "torchsom": ("torchsom", with_torchsom),
    "MiniSom": ("minisom", with_minisom),
}


def errors(prototypes: np.ndarray, x: np.ndarray) -> harness.Row:
    table = pairwise_distances(x, prototypes.reshape(-1, x.shape[1]))
    places = np.array(np.divmod(np.argpartition(table, 1)[:, :2], len(prototypes)))
    apart = np.abs(places[..., 0] - places[..., 1]).max(axis=0) > 1
    return {"quantization": float(table.min(axis=1).mean()), "topographic": float(apart.mean())}


def rows_of(case: str, folder: str, mnist: str) -> np.ndarray:
    if case == "MNIST":
        return np.load(mnist)["x_train"].reshape(-1, 784).astype(np.float32) / 255
    x = datasets.frame(folder, "letter").iloc[:, :-1].to_numpy(np.float32)
    return np.ascontiguousarray((x - x.mean(axis=0)) / x.std(axis=0))


def measure(case: str, tool: str, folder: str, mnist: str) -> harness.Row:
    if (case, tool) == ("letter, online", "torchsom"):
        return {"cold_s": None, "warm_s": None, "note": "has no online rule"}
    (module, train), x = TOOLS[tool], rows_of(case, folder, mnist)
    __import__(module)

    def work() -> Any:
        return train(x, SIDES[case], case)

    if tool == "jaxnn" or (case, tool) == ("letter", "torchsom"):
        row, prototypes = harness.cold_and_warm(work)
        return row | errors(prototypes, x[:10_000])
    seconds, prototypes = harness.timed(work)
    if (case, tool) == ("MNIST", "MiniSom"):
        return dict.fromkeys(("cold_s", "warm_s"), seconds * EPOCHS * len(x) / 4000)
    return {"cold_s": seconds, "warm_s": seconds} | errors(prototypes, x[:10_000])


def main() -> None:
    parser = harness.parser(__doc__, SIDES, TOOLS)
    datasets.add_option(parser)
    parser.add_argument("--mnist", help="an .npz file with x_train, y_train, x_test and y_test")
    options = parser.parse_args()
    options.cases = [
        case for case in options.cases if (options.mnist if case == "MNIST" else options.data)
    ]
    harness.run_all(measure, options, options.data, options.mnist)


if __name__ == "__main__":
    main()
