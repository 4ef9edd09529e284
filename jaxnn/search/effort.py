"""How much training a candidate gets.

These figures decide results, so they are the search's own. The scheduler's costs decide only speed,
and can be tuned to a machine without changing what a key gives.
"""

import jax
import numpy as np

from jaxnn._runtime.arrays import next_power_of_two
from jaxnn._runtime.records import PyTree
from jaxnn.population import grouping

_MOST_EPOCH_ROWS, _MOST_EPOCH_NUMBERS = 2**15, 2**20
_LAYER, _MULTIPLY_ADD, _ELEMENT = 9.25e-6, 1e-11, 6e-10  # nominal seconds of one CPU core


def step_seconds(params: PyTree, batch_size: int) -> float:
    """The nominal cost of one step, counted from the shapes of the weights."""
    layers, weights, units = grouping.count_any([np.shape(w) for w in jax.tree.leaves(params)])
    products, elements = 3 * batch_size * weights, weights + batch_size * units
    return float(_LAYER * layers + _MULTIPLY_ADD * products + _ELEMENT * elements)


def most_rows(data: PyTree) -> int:
    """The most rows that an epoch, or a validation, takes from `data`: fewer if they are wide."""
    leaves = jax.tree.leaves(data)
    numbers_in_row = max(sum(leaf.size for leaf in leaves) // len(leaves[0]), 1)
    affordable = next_power_of_two(_MOST_EPOCH_NUMBERS // numbers_in_row)
    return int(np.clip(affordable, 1024, _MOST_EPOCH_ROWS))
