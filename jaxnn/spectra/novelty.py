"""Tells when a spectrum is unlike those that a model has learnt from."""

import dataclasses

import numpy as np

from jaxnn._runtime import blocks
from jaxnn._runtime.records import Key
from jaxnn.core import distances
from jaxnn.core.splits import Split
from jaxnn.networks import competitive
from jaxnn.spectra import preprocessing

_MOST_PROTOTYPES = 256
_FEWEST_AVERAGED = 3
_USUAL_SHARE = 0.99


@dataclasses.dataclass(frozen=True)
class Familiar:
    """Prototypes of the training spectra, and how unlike them a new compound may usually be."""

    prototypes: np.ndarray
    is_peaks: bool
    limit: float = 1.0

    def __call__(self, table: np.ndarray) -> np.ndarray:
        """1 less the best correlation with a prototype, where measured; over the limit."""

        def unlikeness(rows: np.ndarray) -> np.ndarray:
            shapes, known = _shapes(rows, self.is_peaks), (~np.isnan(rows)).astype(np.float32)
            variances = known @ self.prototypes.T**2 - (known @ self.prototypes.T) ** 2 / known.sum(
                axis=1, keepdims=True
            )
            return 1 - (shapes @ self.prototypes.T / np.sqrt(np.maximum(variances, 1e-9))).max(
                axis=1
            )

        return blocks.over_rows(unlikeness, table, 2048) / self.limit


def _shapes(table: np.ndarray, is_peaks: bool) -> np.ndarray:
    roots = np.sqrt(preprocessing.normalized(table, is_peaks))
    centred = np.nan_to_num(roots - np.nanmean(roots, axis=1, keepdims=True))
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-30)


def _averages(key: Key, shapes: np.ndarray) -> np.ndarray:
    """The means of clusters that each hold several different spectra, so that none is stored."""
    shapes = shapes[np.sort(np.unique(shapes.round(3), axis=0, return_index=True)[1])]
    count = int(np.clip(len(shapes) // 2, 1, _MOST_PROTOTYPES))
    squares = distances.squared(shapes, competitive.centers(key, shapes, count))
    clusters = squares.argmin(axis=1)
    while True:
        numbers, sizes = np.unique(clusters, return_counts=True)
        if sizes.min() >= min(_FEWEST_AVERAGED, len(shapes)):
            return np.array([shapes[clusters == number].mean(axis=0) for number in numbers])
        smallest = numbers[sizes.argmin()]
        rows, others = clusters == smallest, numbers[numbers != smallest]
        clusters[rows] = others[squares[np.ix_(rows, others)].argmin(axis=1)]


def fit(key: Key, table: np.ndarray, is_peaks: bool, split: Split) -> Familiar:
    """Sets the limit so that 1 in 100 of the held-out compounds passes it."""
    shapes = _shapes(table, is_peaks)

    def of(rows: np.ndarray) -> Familiar:
        return Familiar(_averages(key, shapes[rows]), is_peaks)

    usual = np.quantile(of(split.train)(table[split.valid]), _USUAL_SHARE, method="higher")
    return dataclasses.replace(of(np.arange(len(table))), limit=float(np.clip(usual, 0.02, 0.9)))
