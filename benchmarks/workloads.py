"""The networks and data on which training speed is measured."""

import dataclasses
from typing import Any

import numpy as np

RATE = 1e-3


@dataclasses.dataclass(frozen=True)
class Workload:
    """Networks with Glorot's start, trained by Adam in float32.

    Attributes:
        classes: for a cross-entropy; 1 is a regression, on the squared error.
        activations: the members take them in turn.
        valid_rows: more rows, scored after each epoch so that the best weights are kept.
    """

    hidden: list[tuple[int, ...]]
    rows: int
    columns: int
    classes: int
    batch_size: int
    epochs: int
    activations: tuple[str, ...] = ("relu",)
    dropout: float = 0.0
    valid_rows: int = 0

    @property
    def is_plain(self) -> bool:
        """Whether it is ReLU classifiers and no more, which every peer can train."""
        has_extras = self.dropout or self.valid_rows or self.activations != ("relu",)
        return self.classes > 1 and not has_extras

    def activation(self, member: int) -> str:
        return self.activations[member % len(self.activations)]

    @property
    def sizes(self) -> list[tuple[int, ...]]:
        return [(self.columns, *hidden, self.classes) for hidden in self.hidden]

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Normal inputs, labelled by a random tanh network. The validation rows come last."""
        rng = np.random.default_rng(0)
        x = rng.normal(size=(self.rows + self.valid_rows, self.columns)).astype(np.float32)
        hidden = np.tanh(x @ rng.normal(size=(self.columns, 32)) * 1.5 / self.columns**0.5)
        outputs = hidden @ rng.normal(size=(32, self.classes))
        if self.classes == 1:
            return x, (outputs[:, 0] / outputs.std()).astype(np.float32)
        return x, outputs.argmax(axis=1).astype(np.int32)

    def split(self, data: Any) -> tuple[Any, Any]:
        """The training rows, and the validation rows or None."""
        train, valid = zip(*(np.split(part, [self.rows]) for part in data), strict=True)
        return train, valid if self.valid_rows else None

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
    "validated": Workload(
        _random_layers(240, 6, 96), 4096, 20, 5, 64, 25, ("relu", "tanh", "silu"), 0.1, 1024
    ),
    "wide regression": Workload(_random_layers(96, 8, 128), 4096, 500, 1, 64, 20),
    "16-64-64-10": Workload([(64, 64)], 8192, 16, 10, 128, 20),
    "784-256-128-10": Workload([(256, 128)], 8192, 784, 10, 128, 10),
}
