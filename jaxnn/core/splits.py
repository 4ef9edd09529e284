"""Holds rows out for validation without leaking copies or losing rare classes."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn.core import draws
from jaxnn.core.records import Key, PyTree

_FEWEST_DISTINCT_ROWS = 24  # with fewer, every row is needed, as XOR's four are
_RARE_CLASS = 2
_HASH_BLOCK = 2**22


class Split(NamedTuple):
    """The numbers of the rows to train on, and of those to validate on."""

    train: np.ndarray
    valid: Any  # None for no validation

    @property
    def holds_out(self) -> bool:
        """Whether the validation rows are other rows than the training rows of the same data."""
        return self.valid is not None and self.valid[0] not in self.train


def distinct_rows(inputs: PyTree) -> np.ndarray:
    """Numbers the rows from 0, giving copies the same number."""
    tables = [leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(inputs)]
    rng, hashes = np.random.default_rng(0), np.zeros(len(tables[0]), np.uint64)
    for table in tables:
        factors = rng.integers(2**63, size=table.shape[1], dtype=np.uint64) * 2 + 1
        block = _HASH_BLOCK // max(table.shape[1], 1) + 1
        for start in range(0, len(table), block):
            # Adding zero makes -0.0 and 0.0 alike.
            bits = (table[start : start + block].astype(np.float64) + 0.0).view(np.uint64)
            hashes[start : start + block] += ((bits ^ (bits >> 29)) * factors).sum(axis=1)
    return np.unique(hashes, return_inverse=True)[1]


def _copies(inputs: PyTree, targets: PyTree) -> np.ndarray:
    """A number for each row, shared by those that must stay together."""
    units = distinct_rows(inputs)
    kinds = units.max() + 1
    # Inputs that take few values, or that are measured again and again, will recur in new rows too.
    # Holding one of them out whole would ask for what cannot be learnt.
    if kinds < len(units) / 20 or (
        kinds < len(units) / 5 and distinct_rows((inputs, targets)).max() > 1.1 * kinds
    ):
        return np.arange(len(units))
    return units


def _deal(key: Key, units: np.ndarray, labels: np.ndarray, parts: int) -> np.ndarray:
    """Deals whole units out to the parts, class by class, and gives each row's part."""
    first_rows = np.unique(units, return_index=True)[1]
    order = draws.generator(key).permutation(np.argsort(first_rows))
    order = order[np.argsort(labels[first_rows][order], kind="stable")]
    dealt = np.empty(len(order), np.int32)
    dealt[order] = np.arange(len(order)) % min(parts, len(order))
    return dealt[units]


def split(
    key: Key,
    inputs: PyTree,
    count: int,
    fraction: float,
    *,
    targets: PyTree = None,
    labels: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> list[Split]:
    """Makes `count` splits that each hold out about `fraction` of the rows, different ones in turn.

    The rows of a group stay together, and without `groups` so do copies of a row. Class numbers in
    `labels` are spread evenly; a class too rare to share stays in training. Rows of no weight are
    left out. Where nothing can be spared, the training rows are the validation rows.
    """
    units = (
        _copies(inputs, targets) if groups is None else np.unique(groups, return_inverse=True)[1]
    )
    rows = (
        np.arange(len(units), dtype=np.int32)
        if weights is None
        else np.flatnonzero(weights).astype(np.int32)
    )
    units = np.unique(units[rows], return_inverse=True)[1]
    labels = np.zeros(len(rows), int) if labels is None else labels[rows]
    enough = units.max() + 1 >= (_FEWEST_DISTINCT_ROWS if groups is None else 2)
    if not enough or not fraction:
        return [Split(rows, rows)] * count

    # A large fraction is several parts out of twenty.
    parts, share = (
        (round(1 / fraction), 1) if fraction <= 0.25 else (20, min(round(20 * fraction), 19))
    )
    part = _deal(key, units, labels, parts)
    parts = part.max() + 1
    sizes, made = np.bincount(labels), []
    for number in range(min(count, parts)):
        held = (part - number * share) % parts < min(share, parts - 1)
        needed = (sizes <= _RARE_CLASS) | (np.bincount(labels[~held], minlength=len(sizes)) == 0)
        held &= ~np.isin(units, units[needed[labels]])
        made.append(Split(rows[~held], rows[held]) if held.any() else Split(rows, rows))
    return [made[number % len(made)] for number in range(count)]
