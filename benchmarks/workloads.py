"""The networks and data on which training speed is measured."""

import dataclasses

import numpy as np

RATE = 1e-3


@dataclasses.dataclass(frozen=True)
class Workload:
    """ReLU networks with Glorot's start, trained by Adam on a cross-entropy, in float32."""

    hidden: list[tuple[int, ...]]
    rows: int
    columns: int
    classes: int
    batch_size: int
    epochs: int

    @property
    def sizes(self) -> list[tuple[int, ...]]:
        return [(self.columns, *hidden, self.classes) for hidden in self.hidden]

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Normal inputs, labelled by a random tanh network."""
        rng = np.random.default_rng(0)
        x = rng.normal(size=(self.rows, self.columns)).astype(np.float32)
        hidden = np.tanh(x @ rng.normal(size=(self.columns, 32)) * 1.5 / self.columns**0.5)
        return x, (hidden @ rng.normal(size=(32, self.classes))).argmax(axis=1).astype(np.int32)

    def sample(self, count: int) -> list[int]:
        """One network at random from each of `count` equal bands of size, to keep scaling fair."""
        weights = [np.dot(sizes[:-1], sizes[1:]) for sizes in self.sizes]
        bands = np.array_split(np.argsort(weights, kind="stable"), min(count, len(weights)))
        rng = np.random.default_rng(1)
        return [int(rng.choice(band)) for band in bands]


def _random_layers(count: int, narrowest: int, widest: int) -> list[tuple[int, ...]]:
    """One to three layers, with log-uniform widths."""
    rng = np.random.default_rng(0)
    widths = np.exp(rng.uniform(np.log(narrowest), np.log(widest), (count, 3))).round().astype(int)
    return [
        tuple(row[:depth].tolist())
        for row, depth in zip(widths, rng.integers(1, 4, count), strict=True)
    ]


WORKLOADS = {
    "many small": Workload(_random_layers(1024, 2, 32), 2048, 8, 3, 32, 50),
    "mixed widths": Workload(_random_layers(256, 8, 256), 8192, 16, 10, 128, 20),
    "16-64-64-10": Workload([(64, 64)], 8192, 16, 10, 128, 20),
    "784-256-128-10": Workload([(256, 128)], 8192, 784, 10, 128, 10),
}
