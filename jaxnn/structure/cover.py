"""Minimal networks whose units are rows of the sample, and which answer rightly for every row.

They are built on the host, in float64 and in quadratic time. The results are `rbf.RBF` networks.

>>> x = np.array([[0, 1, 2, 4, 5, 9, 10]]).T
>>> classify(x, np.array([0, 0, 0, 1, 1, 0, 0])).rows.tolist()
[0, 4, 6]
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnn.core import checks
from jaxnn.networks.rbf import RBF
from jaxnn.structure import etalons, relevance
from jaxnn.structure.approximation import approximate, attainable, regress
from jaxnn.structure.etalons import Cover
from jaxnn.structure.relevance import interval_weight, nominal_scores, nominal_weight
from jaxnn.tabular import copies, metrics, targets

__all__ = [
    "Cover", "approximate", "attainable", "classify", "input_weights", "interval_weight",
    "nominal_scores", "nominal_weight", "regress",
]  # fmt: skip

_VOTE_GAIN = 0.1  # with less, `_is_noise` alone does as well


def input_weights(x: np.ndarray, labels: np.ndarray, nominal: Sequence[slice] = ()) -> np.ndarray:
    """The weight of each column of `x`. Each slice in `nominal` is one feature, coded one-hot."""
    weights = np.full(x.shape[1], np.nan)
    for columns in nominal:
        weights[columns] = nominal_weight(relevance.codes(x[:, columns]), labels)
    for column in np.flatnonzero(np.isnan(weights)):
        weights[column] = interval_weight(x[:, column], labels)
    return weights


def _survey(x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's nearest enemy, its radius, the size of its ball, and its row of the shell."""
    enemy, radii = etalons.enemies(x, lambda row, etalon: labels[row] == labels[etalon])
    sizes, shell = np.zeros((2, len(x)), int)
    for label in np.unique(labels):
        own = labels == label
        sizes[own], shell[own] = etalons.balls(x[own], radii[own], x[enemy[own]])
    return enemy, radii, sizes, shell


def _is_noise(labels: np.ndarray, enemy: np.ndarray, ball_sizes: np.ndarray) -> np.ndarray:
    """Rows that are the nearest enemy of more rows than their own ball holds."""
    shares = 1 / np.bincount(labels)[labels]
    # A lead of one row is chance, as among the four of XOR.
    noise = (np.bincount(enemy, minlength=len(enemy)) > ball_sizes + 1) & (
        np.bincount(enemy, shares, len(enemy)) > ball_sizes * shares
    )
    noise &= ball_sizes <= 2  # one with more friends about it is on its class's edge, not astray
    return noise & np.isin(labels, labels[~noise])


def _among_other_classes(x: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which of these rows their neighbours outvote, by the distance that suits the classes best."""
    one_hot = targets.as_table(labels, labels.max() + 1)
    metric, neighbours = metrics.choose(x, one_hot, None, np.arange(x.shape[1]))
    return metrics.outvoted(x if metric is None else metric(x), labels, neighbours, _VOTE_GAIN)[
        rows
    ]


def _compactness(x: np.ndarray, labels: np.ndarray, radii: np.ndarray, shell: np.ndarray) -> float:
    classes = (labels == label for label in np.unique(labels))
    sizes = (np.bincount(etalons.groups(x[own], radii[own], shell[own])) for own in classes)
    return float(sum((size**2).sum() / size.sum() for size in sizes) / len(x))


def classify(x: Any, labels: Any, *, weights: Any = None, remove_noise: bool = True) -> Cover:
    """A set of etalons that classifies every row but the noise, and of which none can be spared.

    Args:
        x: a table on a common scale, with nominal features coded one-hot.
        labels: class numbers from 0. The network's outputs are one-hot.
        weights: of each column's squared difference, such as `input_weights` gives.
        remove_noise: whether to give up on rows that lie among another class.
    """
    x, labels = etalons.checked(x, labels)
    checks.check_class_numbers(labels)
    labels, scales = labels.astype(int), None
    if weights is not None and np.any(weights):
        # No weight may be 0, or rows that differ only there could not be told apart.
        scales = np.maximum(weights, 1e-3 * np.max(weights)) ** 0.5
        x = x * scales
    rows, places = etalons.distinct(x)
    voted = copies.commonest(places, labels)
    outvoted = voted[places] != labels
    rows[places[~outvoted][::-1]] = np.flatnonzero(~outvoted)[::-1]

    enemy, radii, sizes, shell = _survey(x[rows], voted)
    compactness = _compactness(x[rows], voted, radii, shell)
    noise = _is_noise(voted, enemy, sizes) & remove_noise
    if remove_noise and metrics.may_be_mixed(x, labels):
        noise |= _among_other_classes(x, labels, rows)
        noise &= np.isin(voted, voted[~noise])
    if noise.any():
        rows, voted = rows[~noise], voted[~noise]
        _, radii, sizes, _ = _survey(x[rows], voted)
    widths, order = etalons.widths_for(radii), np.lexsort((radii, sizes))
    kept = etalons.delete(x[rows], widths, order, lambda row, etalon: voted[row] == voted[etalon])
    outputs = (np.arange(labels.max() + 1)[:, None] == voted[kept]).astype(float)
    network = RBF(x[rows[kept]], widths[kept], outputs, scales=scales, form="winner")
    given_up = np.flatnonzero(noise[places] | outvoted)
    return Cover(network, rows[kept], given_up, np.flatnonzero(outvoted), compactness)
