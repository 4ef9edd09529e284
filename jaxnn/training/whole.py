"""Data that is no table of rows, or no data at all, as the one row of a table.

A physics-informed loss has so many points inside its domain and so many on the boundary. Each step
gets them all, and the loops over rows and batches need know nothing of it.
"""

from typing import Any

import jax
import numpy as np

from jaxnn._runtime import batching
from jaxnn._runtime.records import Key, PyTree, record, static
from jaxnn.core.losses import Supervised


@record
class OnOneRow:
    """An objective of the whole data, for a batch from `as_one_row`."""

    objective: Any
    has_data: bool = static()

    def __call__(self, params: PyTree, batch: PyTree, key: Key) -> Any:
        data = jax.tree.map(lambda leaf: leaf[0], batch) if self.has_data else None
        return self.objective(params, data, key)


def is_needed(objective: Any, data: PyTree, is_full_batch: bool) -> bool:
    """Whether each step is to get `data` as it is."""
    if isinstance(objective, Supervised):
        return False
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(batching.as_arrays(data))}
    return data is None or (is_full_batch and (len(lengths) > 1 or lengths == {()}))


def as_one_row(data: PyTree) -> PyTree:
    if data is None:
        return np.zeros(1, np.float32)
    return jax.tree.map(lambda leaf: leaf[None], batching.as_arrays(data))
