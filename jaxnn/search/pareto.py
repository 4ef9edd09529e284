"""Ranks points on several objectives at once, all to be minimised (NSGA-II; Deb et al., 2002)."""

import numpy as np
from numpy.typing import ArrayLike


def ranks(objectives: np.ndarray) -> np.ndarray:
    """0 for points that no other beats on every objective, 1 for those only they beat, and so on.

    Points with a value that is not finite come after all others.

    >>> ranks(np.array([[1, 4], [2, 2], [3, 3], [np.nan, 0]])).tolist()
    [0, 0, 1, 2]
    """
    finite = np.isfinite(objectives).all(axis=1)
    rank = np.full(len(objectives), -1)
    for point in np.lexsort(objectives.T[::-1]):  # whatever beats a point comes before it
        if finite[point]:
            beats = (objectives <= objectives[point]).all(axis=1) & (
                objectives < objectives[point]
            ).any(axis=1)
            rank[point] = rank[beats].max(initial=-1) + 1
    return np.where(finite, rank, rank.max(initial=-1) + 1)


def crowding(objectives: np.ndarray) -> np.ndarray:
    """How much room each point of one front has; infinite at the ends."""
    room = np.zeros(len(objectives))
    for values in objectives.T:
        order = np.argsort(values, kind="stable")
        if 0 < (span := np.ptp(values)) < np.inf:
            room[order[1:-1]] += (values[order[2:]] - values[order[:-2]]) / span
            room[order[[0, -1]]] = np.inf
    return room


def order(objectives: np.ndarray) -> np.ndarray:
    """The points from best to worst: by rank, then room, then the first objective."""
    objectives = np.where(np.isfinite(objectives), objectives, np.nan)
    rank, room = ranks(objectives), np.zeros(len(objectives))
    for front in np.unique(rank):
        room[rank == front] = crowding(objectives[rank == front])
    return np.lexsort([objectives[:, 0], -room, rank])


def staircase(sizes: ArrayLike, *losses: ArrayLike) -> np.ndarray:
    """The points with a lower loss than every smaller one, by rising size.

    Further `losses` break the ties between points of one size.

    >>> staircase([30, 10, 20, 40], [0.2, 0.5, 0.6, 0.2]).tolist()
    [1, 0]
    """
    order = np.lexsort(np.array([*reversed(losses), sizes], float))
    ranked = np.asarray(losses[0], float)[order]
    return order[ranked < np.fmin.accumulate(np.r_[np.inf, ranked])[:-1]]


def hypervolume(objectives: np.ndarray, reference: tuple[float, float]) -> float:
    """The area that points on two objectives dominate, up to `reference`.

    >>> hypervolume(np.array([[1.0, 2.0], [2.0, 1.0]]), (3, 3))
    3.0
    """
    points = objectives[(objectives < np.array(reference)).all(axis=1)]
    first, second = points[np.argsort(points[:, 0])].T
    return float(
        np.diff(first, append=reference[0]) @ (reference[1] - np.minimum.accumulate(second))
    )
