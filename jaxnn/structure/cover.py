"""Minimal networks whose units are rows of the sample, and which answer rightly for every row.

They are built on the host, in float64 and in quadratic time. The results are `rbf.RBF` networks.

>>> x = np.array([[0, 1, 2, 4, 5, 9, 10]]).T
>>> classify(x, np.array([0, 0, 0, 1, 1, 0, 0])).rows.tolist()
[0, 4, 6]
>>> import jax
>>> x = np.linspace(0, 6, 100)[:, None]
>>> found = approximate(jax.random.key(0), x, np.sin(x), epsilon=0.01)
>>> len(found.rows) < 6 and bool(abs(rbf.apply(found.network, x) - np.sin(x)).max() <= 0.01)
True
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnn.core import checks, draws
from jaxnn.core.records import Key
from jaxnn.networks import rbf
from jaxnn.networks.rbf import RBF
from jaxnn.structure import etalons, refit, relevance
from jaxnn.structure.relevance import interval_weight, nominal_scores, nominal_weight

__all__ = [
    "Cover", "approximate", "attainable", "classify", "input_weights", "interval_weight",
    "nominal_scores", "nominal_weight",
]  # fmt: skip

MOST_ROWS = 100_000
FORMS = ("auto", "etalon", "refit")


@dataclasses.dataclass(frozen=True)
class Cover:
    """A network whose centres are rows of the sample.

    Attributes:
        rows: the numbers of those rows.
        noise: the numbers of the rows that a classifier need not get right.
        conflicts: those of `noise` that were outvoted by equal rows with another label.
        compactness: 1 if each class is one connected group, and near 0 if all are scattered.
    """

    network: RBF
    rows: np.ndarray
    noise: Any = ()
    conflicts: Any = ()
    compactness: float | None = None


def check_rows(count: int) -> None:
    checks.check_size(count, MOST_ROWS, "rows", "A cover takes quadratic time: use a sample.")


def _checked(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    (x, y), count = checks.host_data((x, y), "(x, y)")
    check_rows(count)
    return x.reshape(count, -1).astype(float), y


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
    x, labels = _checked(x, labels)
    scales = None
    if weights is not None and np.any(weights):
        # No weight may be 0, or rows that differ only there could not be told apart.
        scales = np.maximum(weights, 1e-3 * np.max(weights)) ** 0.5
        x = x * scales
    rows, places = etalons.distinct(x)
    votes = np.zeros((len(rows), labels.max() + 1), np.int32)
    np.add.at(votes, (places, labels), 1)
    voted = votes.argmax(axis=1)
    outvoted = voted[places] != labels
    rows[places[~outvoted][::-1]] = np.flatnonzero(~outvoted)[::-1]

    enemy, radii, sizes, shell = _survey(x[rows], voted)
    compactness = _compactness(x[rows], voted, radii, shell)
    noise = _is_noise(voted, enemy, sizes) & remove_noise
    if noise.any():
        rows, voted = rows[~noise], voted[~noise]
        _, radii, sizes, _ = _survey(x[rows], voted)
    widths, order = etalons.widths_for(radii), np.lexsort((radii, sizes))
    kept = etalons.delete(x[rows], widths, order, lambda row, etalon: voted[row] == voted[etalon])
    outputs = (np.arange(votes.shape[1])[:, None] == voted[kept]).astype(float)
    network = RBF(x[rows[kept]], widths[kept], outputs, scales=scales, form="winner")
    given_up = np.flatnonzero(noise[places] | outvoted)
    return Cover(network, rows[kept], given_up, np.flatnonzero(outvoted), compactness)


def _merged(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct rows, and the least and greatest targets of each."""
    rows, places = etalons.distinct(x)
    low, high = y[rows], y[rows]
    np.minimum.at(low, places, y)
    np.maximum.at(high, places, y)
    return rows, low, high


def _miss(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.maximum(values - low, high - values).max(axis=-1)


def attainable(x: Any, y: Any) -> float:
    """The least maximal error: half the widest spread of the targets of equal rows."""
    x, y = _checked(x, y)
    _, low, high = _merged(x, y.reshape(len(y), -1).astype(float))
    return float(_miss((low + high) / 2, low, high).max())


def approximate(key: Key, x: Any, y: Any, epsilon: float, *, form: str = "auto") -> Cover:
    """A network on few rows whose error is at most `epsilon` at every row and output.

    Args:
        key: fixes the candidate units of the "refit" form.
        x: a table on a common scale.
        y: one or several targets for each row.
        epsilon: in the units of `y`.
        form: "etalon" answers with the target of the winning etalon. "refit" is a smooth sum of
            Gaussians with fitted widths and weights. "auto" is the one with fewer centres.

    Raises:
        ValueError: if `epsilon` cannot be met. It gives the best that can.
    """
    checks.check_choice(form, "form", FORMS)
    checks.check_number(epsilon, "epsilon")
    x, y = _checked(x, y)
    y = y.reshape(len(y), -1).astype(float)
    rows, low, high = _merged(x, y)
    middle = (low + high) / 2
    slack = epsilon - _miss(middle, low, high)
    if slack.min() < 0:
        raise ValueError(
            f"epsilon={epsilon:g} cannot be met: row {rows[slack.argmin()]} occurs again with "
            f"another target. The best attainable is {attainable(x, y)!r}."
        )

    def suits(row: np.ndarray, etalon: np.ndarray) -> np.ndarray:
        return _miss(middle[etalon], low[row], high[row]) <= epsilon

    found = []
    if form != "refit":
        radii = etalons.enemies(x[rows], suits)[1]
        widths = etalons.widths_for(radii)
        kept = etalons.delete(x[rows], widths, np.argsort(radii, kind="stable"), suits)
        network = RBF(x[rows[kept]], widths[kept], middle[kept].T, form="winner")
        found.append(Cover(network, rows[kept]))
    if form != "etalon" and slack.min() > 0:
        most = 2 * len(found[0].rows if found else rows) + 8
        smooth = refit.fit(draws.generator(key), x[rows], middle, slack, most)
        found[:0] = [Cover(smooth[0], rows[smooth[1]])] if smooth else []
    misses = [np.abs(rbf.apply(cover.network, x) - y).max() for cover in found]
    found = [cover for cover, miss in zip(found, misses, strict=True) if miss <= epsilon]
    if not found:
        advice = f"use form='auto', whose best attainable is {attainable(x, y)!r}"
        if form != "refit":
            advice = f"merge rows that differ only by rounding; the best found is {min(misses)!r}"
        raise ValueError(f"No network met epsilon={epsilon:g}. Raise it, or {advice}.")
    return min(found, key=lambda cover: len(cover.rows))
