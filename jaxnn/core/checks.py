"""Checks on values, for the entry points that run on the host."""

import numbers
from collections.abc import Hashable, Iterable
from typing import Any

import jax
import numpy as np

from jaxnn._runtime import batching
from jaxnn._runtime.records import PyTree
from jaxnn.core.losses import Supervised


def check_finite(values: np.ndarray, name: str) -> None:
    """Raises a `ValueError` that says where the first NaN or infinity is."""
    if values.dtype.kind in "OUS":
        raise ValueError(f"{name} holds text or objects; encode them as numbers first.")
    if (
        not jax.dtypes.issubdtype(values.dtype, np.floating)
        or np.isfinite([values.min(initial=0), values.max(initial=0)]).all()
    ):
        return
    place = np.argwhere(~np.isfinite(values))[0]
    where = f"row {place[0]}" + (f", column {place[1]}" if len(place) > 1 else "")
    raise ValueError(f"{name} holds {values[tuple(place)]} at {where}; remove or replace it.")


def check_sample_weights(weights: np.ndarray, name: str) -> None:
    check_finite(weights, name)
    if weights.min() < 0 or not weights.any():
        raise ValueError(f"{name} must have no negative weight, and at least one that is not zero.")


def check_leaves(data: PyTree, name: str) -> None:
    """`check_finite` for each array of a pytree."""
    for path, leaf in jax.tree.leaves_with_path(data):
        check_finite(np.atleast_1d(leaf), name + jax.tree_util.keystr(path))


def host_data(data: PyTree, name: str, objective: Any = None) -> tuple[PyTree, int]:
    """`data` as finite NumPy arrays of one length, and that length."""
    data, count = batching.as_data(data, name)
    data = jax.tree.map(np.asarray, data)
    check_leaves(data, name)
    if isinstance(objective, Supervised) and objective.has_weights(data):
        check_sample_weights(data[2], f"The sample weights in {name}")
    return data, count


def check_class_numbers(labels: np.ndarray, n_classes: int | None = None) -> None:
    """Refuses labels other than 0, 1, ...; and given `n_classes`, a class without a row."""
    advice = "Number them from 0, as np.unique(labels, return_inverse=True)[1] does."
    if labels.dtype.kind not in "biuf" or labels.min() < 0 or (labels % 1).any():
        raise ValueError(f"The labels must be class numbers, but are {np.unique(labels)}. {advice}")
    if n_classes and not np.array_equal(np.unique(labels), np.arange(n_classes)):
        raise ValueError(
            f"Each of {n_classes} classes needs a row, but the labels are {np.unique(labels)}. "
            + advice
        )


def check_count(value: Any, name: str, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, but is {value!r}.")


def check_choice(value: Any, name: str, options: Iterable[Any]) -> None:
    if not isinstance(value, Hashable) or value not in options:
        raise ValueError(f"{name} must be one of {tuple(options)}, but is {value!r}.")


def check_size(found: int, most: int, what: str, way_out: str) -> None:
    """Refuses work that grows faster than its input, before any of it is done."""
    if found > most:
        raise ValueError(f"{found:,} {what} are beyond the limit of {most:,}. {way_out}")


def check_number(value: Any, name: str, *, positive: bool = False, below: float = np.inf) -> None:
    if (
        not isinstance(value, numbers.Real)
        or not 0 <= float(value) < below
        or (positive and not value)
    ):
        bounds = ("above 0" if positive else "at least 0") + (
            f" and below {below}" if below < np.inf else ""
        )
        raise ValueError(f"{name} must be a number {bounds}, but is {value!r}.")
