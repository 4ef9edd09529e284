"""Joins the outputs of several networks, and calibrates those of classifiers."""

from collections.abc import Sequence

import numpy as np

from jaxnn._runtime.records import PyTree
from jaxnn.core import samples
from jaxnn.core.splits import Split
from jaxnn.networks.mlp import MLP
from jaxnn.population import committee
from jaxnn.tabular import recipe
from jaxnn.tabular.recipe import Task

_CALIBRATION_ROWS = 1024  # for each member


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def mean_class_probabilities(logits: np.ndarray) -> np.ndarray:
    """The members' mean softmax, from logits shaped (members, rows, classes)."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True), dtype=float)
    return (odds / odds.sum(axis=-1, keepdims=True)).mean(axis=0)


def mean_label_probabilities(logits: np.ndarray) -> np.ndarray:
    """The members' mean logistic function, from logits shaped (members, rows, labels)."""
    return np.exp(-np.logaddexp(0, -logits.astype(float))).mean(axis=0)


def average(outputs: np.ndarray, task: Task) -> np.ndarray:
    """An ensemble's probabilities, or else its mean outputs."""
    if task.has_classes:
        return mean_class_probabilities(outputs)
    return mean_label_probabilities(outputs) if task.is_classification else outputs.mean(axis=0)


def held_rows(held: Sequence[np.ndarray], most: int) -> np.ndarray:
    """At most so many of the rows that some member held out."""
    return samples.take(np.unique(np.concatenate(held)), most)


def out_of_fold(
    nets: Sequence[MLP], held: Sequence[np.ndarray], x: np.ndarray, rows: np.ndarray, task: Task
) -> np.ndarray:
    """For these rows of `x`, the `average` of the members that held each out; of all, if none."""
    outputs = committee.gather(nets).outputs(x[rows, : nets[0].sizes[0]])
    is_held = np.array([np.isin(rows, own) for own in held])
    is_held |= ~is_held.any(axis=0)
    each = np.array([average(own[None], task) for own in outputs], float)
    return np.where(is_held[..., None], each, 0).sum(axis=0) / is_held.sum(axis=0)[:, None]


def inverse_temperature(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The factor on held-out logits that minimises their log loss (temperature scaling)."""
    from scipy import optimize  # slow to import, and needed only here

    n_classes = logits.shape[1]
    doubt = 1 / (len(labels) + 2)  # as in Platt's scaling, so that no error does not mean certainty
    targets = (1 - doubt) * (labels[:, None] == np.arange(n_classes)) + doubt / n_classes

    def log_loss(factor: float) -> float:
        return np.average(-(targets * _log_softmax(factor * logits)).sum(axis=1), weights=weights)

    return float(optimize.minimize_scalar(log_loss, bounds=(0.25, 4), options={"xatol": 0.01}).x)


def calibrated(
    nets: Sequence[MLP], splits: Sequence[Split], data: PyTree, valid: PyTree, task: Task
) -> tuple[MLP, ...]:
    """Rescales classifiers alike, so that their probabilities fit the rows each one held out."""
    if not task.has_classes or not (valid or all(split.holds_out for split in splits)):
        return tuple(nets)
    data = valid or data
    held = [samples.take(rows, _CALIBRATION_ROWS) for _, rows in splits]
    rows, places = np.unique(np.concatenate(held), return_inverse=True)
    members = np.repeat(np.arange(len(nets)), list(map(len, held)))
    x = data[0][rows, : nets[0].sizes[0]]  # without any spare columns
    logits = committee.gather(nets).outputs(x)[members, places]
    factor = inverse_temperature(logits, *(part[rows][places] for part in data[1:]))
    return tuple(recipe.rescale_outputs(net, factor) for net in nets)
