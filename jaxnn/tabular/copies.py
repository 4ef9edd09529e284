"""Finds the rows that repeat an input, which must never judge what was learnt from each other."""

import jax
import numpy as np

from jaxnn._runtime.records import PyTree
from jaxnn.core import samples

FEW_LEVELS = 32  # a column with more values is taken for a measurement
_HASH_BLOCK = 2**16
_INSPECTED_INPUTS = 8192


def _tables(inputs: PyTree) -> list[np.ndarray]:
    return [leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(inputs)]


def distinct_rows(inputs: PyTree) -> np.ndarray:
    """Numbers the rows from 0, giving equal rows the same number."""
    tables = _tables(inputs)
    rng, hashes = np.random.default_rng(0), np.zeros(len(tables[0]), np.uint64)
    for table in tables:
        factors = rng.integers(2**63, size=table.shape[1], dtype=np.uint64) * 2 + 1
        block = _HASH_BLOCK // max(table.shape[1], 1) + 1
        for start in range(0, len(table), block):
            # Adding zero makes -0.0 and 0.0 alike.
            bits = (table[start : start + block].astype(np.float64) + 0.0).view(np.uint64)
            hashes[start : start + block] += ((bits ^ (bits >> 29)) * factors).sum(axis=1)
    return np.unique(hashes, return_inverse=True)[1]


def first_rows(numbers: np.ndarray) -> np.ndarray:
    """For each of the numbers 0, 1, ..., the first row that has it."""
    return np.unique(numbers, return_index=True)[1]


def commonest(numbers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each of the numbers 0, 1, ..., the class number that most of its rows have."""
    n_classes = int(labels.max()) + 1
    pairs, counts = np.unique(numbers.astype(np.int64) * n_classes + labels, return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    return pairs[first_rows(pairs // n_classes)] % n_classes


def _will_recur(inputs: PyTree, targets: PyTree, numbers: np.ndarray) -> bool:
    """Whether new rows will have the same inputs again, as they have the same shops or doses."""
    n_distinct = numbers.max() + 1
    if n_distinct > len(numbers) / 2:
        return False
    if n_distinct <= FEW_LEVELS:
        return True
    firsts = samples.take(first_rows(numbers), _INSPECTED_INPUTS)
    distinct = np.sort(np.hstack([table[firsts] for table in _tables(inputs)]), axis=0)
    is_step = distinct[1:] != distinct[:-1]
    levels = 1 + is_step.sum(axis=0)
    is_discrete = levels.max() <= FEW_LEVELS
    # A category that one input alone holds cannot be learnt from the other inputs.
    own_categories = np.count_nonzero((levels == 2) & is_step[-1])
    if own_categories > len(firsts) / 2:
        return is_discrete or distinct_rows((inputs, targets)).max() > 1.1 * n_distinct
    return is_discrete and n_distinct < len(numbers) / 20


def observations(inputs: PyTree, targets: PyTree = None) -> np.ndarray:
    """A number for each row, shared by the rows that count as one when a model is judged.

    Those are the rows with equal inputs. But inputs that will recur are judged row by row, since
    leaving one of them out whole would ask for what cannot be learnt and is never needed.
    """
    numbers = distinct_rows(inputs)
    return np.arange(len(numbers)) if _will_recur(inputs, targets, numbers) else numbers


def merged(x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> list[np.ndarray]:
    """One row for each of the `observations`, with the mean of its targets and their weight.

    Least squares finds the same fit on these, and cross-validation is honest on them. Rows of
    weight 0 are left out, and the weights come back with a mean of 1.

    >>> x = np.array([[0.0], [1.0], [0.0]])
    >>> [part.tolist() for part in merged(x, np.array([[1.0], [5.0], [3.0]]), np.array([1, 4, 3]))]
    [[[0.0], [1.0]], [[2.5], [5.0]], [1.0, 1.0]]
    """
    weights = np.ones(len(x), x.dtype) if weights is None else weights.astype(x.dtype)
    if not weights.all():
        x, y, weights = (part[weights > 0] for part in (x, y, weights))
    numbers = observations(x, y)
    if numbers.max() + 1 < len(x):
        firsts = first_rows(numbers)
        totals, sums = np.bincount(numbers, weights), np.zeros((len(firsts), y.shape[1]))
        np.add.at(sums, numbers, weights[:, None] * y)
        order = np.argsort(firsts)
        x, y, weights = x[firsts[order]], (sums / totals[:, None])[order], totals[order]
    return [x, y.astype(x.dtype, copy=False), (weights / weights.mean()).astype(x.dtype)]
