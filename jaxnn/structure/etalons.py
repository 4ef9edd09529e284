"""Sequential deletion: from all rows of a sample down to etalons that answer for the rest.

An etalon's radius R is the distance to its nearest enemy, which is a row that it must not answer
for, and the etalon with the least distance / R wins (Ignatyev and Madrakhimov).
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxnn._runtime import blocks, draws
from jaxnn.core import checks, distances
from jaxnn.networks import rbf
from jaxnn.networks.rbf import RBF
from jaxnn.tabular import copies

MOST_ROWS = 100_000
_CANDIDATES = 256  # are judged against the other etalons with one product
_INSIDE = 1 - 1e-9  # a row on the surface of a ball is outside, however it was rounded

# Whether each of some rows may be answered by its etalon. The arrays of row numbers broadcast.
Suits = Callable[[np.ndarray, np.ndarray], np.ndarray]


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


def checked(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    (x, y), count = checks.host_data((x, y), "(x, y)")
    check_rows(count)
    return x.reshape(count, -1).astype(float), y


def distinct(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, and each row's place among those."""
    # Rows closer than this cannot be told apart by a distance that is computed from a product.
    grain = 1e-7 * np.ptp(x, axis=0).max() or 1
    kinds = copies.distinct_rows(np.round((x - x.min(axis=0)) / grain))
    firsts = copies.first_rows(kinds)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[kinds]


def enemies(x: np.ndarray, suits: Suits) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest enemy, and its distance: beyond the whole sample if there is none."""
    every, far = np.arange(len(x)), 4 * (np.ptp(x, axis=0) ** 2).sum() or 1

    def look(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        table = distances.squared(x[rows], x)
        np.putmask(table, suits(every[None], rows[:, None]), far)
        enemy = table.argmin(axis=1)
        exact = ((x[rows] - x[enemy]) ** 2).sum(axis=1)
        return enemy, np.where(suits(enemy, rows), far, exact) ** 0.5

    return blocks.over_rows(look, every, blocks.rows_for(len(x)))


def balls(x: np.ndarray, radii: np.ndarray, enemy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the rows of one class: how many lie in each one's ball, and which is nearest its enemy.

    The latter make up the class's shell. `enemy` holds the enemies' coordinates.
    """

    def look(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inside = distances.squared(x[rows], x) < _INSIDE * radii[rows, None] ** 2
        inside[np.arange(len(rows)), rows] = True
        to_enemy = np.where(inside, distances.squared(enemy[rows], x), np.inf)
        return inside.sum(axis=1), to_enemy.argmin(axis=1)

    return blocks.over_rows(look, np.arange(len(x)), blocks.rows_for(len(x)))


def groups(x: np.ndarray, radii: np.ndarray, shell: np.ndarray) -> np.ndarray:
    """Numbers the groups of one class. Rows are linked if their balls share a row of the shell."""
    members, own = np.unique(shell, return_inverse=True)
    group, size = np.arange(len(members)), blocks.rows_for(len(members))
    for start in range(0, len(x), size):
        rows = slice(start, start + size)
        inside = distances.squared(x[rows], x[members]) < _INSIDE * radii[rows, None] ** 2
        row, member = np.nonzero(inside & (group[own[rows], None] != group[None]))
        if len(row):
            links = np.ones(len(row), bool), (group[own[rows][row]], group[member])
            graph = sparse.coo_array(links, (len(members), len(members)))
            group = csgraph.connected_components(graph, directed=False)[1][group]
    return group[own]


def widths_for(radii: np.ndarray) -> np.ndarray:
    """The radii, each shrunk by its own trifle: rounding must not be what settles a tie."""
    trifles = draws.uniform(draws.from_seed(0), 0, (1, len(radii)))[0].astype(float)
    return radii * (1 - 5e-5 * (2 + trifles))


def delete(x: np.ndarray, widths: np.ndarray, order: np.ndarray, suits: Suits) -> np.ndarray:
    """Tries the rows in `order`, pass after pass, and gives those that cannot be deleted."""
    alive, owners = np.ones(len(x), bool), np.arange(len(x))

    def best_of(rivals: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not len(rivals):
            return np.full(len(rows), np.inf), np.zeros(len(rows), int)
        centers, scales = x[rivals], widths[rivals]

        def look(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            table = rbf.depths(centers, scales, x[rows])
            best = table.argmin(axis=1)
            return table[np.arange(len(rows)), best], rivals[best]

        return blocks.over_rows(look, rows, blocks.rows_for(len(rivals)))

    def try_deleting(batch: np.ndarray) -> None:
        rows = np.flatnonzero(np.isin(owners, batch))
        outside = alive.copy()
        outside[batch] = False
        depth, heir = best_of(np.flatnonzero(outside), rows)
        table = np.column_stack([rbf.depths(x[batch], widths[batch], x[rows]), depth])
        owner, barred = owners[rows], np.zeros(len(batch) + 1)
        for place, candidate in enumerate(batch):
            own = np.flatnonzero(owner == candidate)
            barred[place] = np.inf
            choices = table[own] + barred
            best = choices.argmin(axis=1)
            heirs = np.where(best < len(batch), batch[best % len(batch)], heir[own])
            if np.isfinite(choices.min(axis=1)).all() and suits(rows[own], heirs).all():
                owner[own], alive[candidate] = heirs, False
            else:
                barred[place] = 0
        owners[rows] = owner

    while True:
        left = order[alive[order]]
        for start in range(0, len(left), _CANDIDATES):
            try_deleting(left[start : start + _CANDIDATES])
        if alive.sum() == len(left):
            return np.flatnonzero(alive)
