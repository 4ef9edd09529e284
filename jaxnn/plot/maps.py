"""Pictures of Kohonen maps. `model` is a `som.Map` or a fitted `SelfOrganizingMap`.

The second may end a `Pipeline`.
"""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from jaxnn.io import pipelines
from jaxnn.networks import som
from jaxnn.plot.common import axes, grid, literal


def _map(model: Any) -> som.Map:
    net = getattr(pipelines.last_step(model), "network_", model)
    if not isinstance(net, som.Map):
        raise TypeError("Expected a som.Map, or a SelfOrganizingMap after its fit.")
    return net


def _winners(model: Any, table: Any) -> np.ndarray:
    return np.asarray(som.apply(model, table) if model is _map(model) else model.predict(table))


def _cells(model: Any, ax: Axes, **style: Any) -> PolyCollection:
    """Draws each unit as a square or a hexagon that meets its neighbours."""
    lattice = _map(model).lattice
    sides = 6 if lattice.is_hexagonal else 4
    angles = (2 * np.arange(sides) + 1) * np.pi / sides
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.cos(np.pi / sides))
    cells = PolyCollection(lattice.positions[:, None] + outline, edgecolors="face", **style)
    ax.add_collection(cells)
    ax.autoscale_view()
    ax.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
    ax.yaxis.set_inverted(True)
    return cells


def _shaded(model: Any, values: Any, title: str, colors: str, ax: Axes | None) -> Axes:
    ax = axes(ax)
    ax.figure.colorbar(_cells(model, ax, array=np.ravel(values), cmap=colors), ax=ax, shrink=0.7)
    ax.set_title(literal(title))
    return ax


def u_matrix(model: Any, ax: Axes | None = None) -> Axes:
    """Each unit's mean distance to its neighbours: dark ridges part the clusters."""
    values = som.u_matrix(model) if model is _map(model) else pipelines.last_step(model).u_matrix_
    return _shaded(model, values, "distance to neighbours", "Greys", ax)


def hits(model: Any, X: Any, ax: Axes | None = None) -> Axes:
    """How many rows of `X` each unit wins."""
    counts = np.bincount(_winners(model, X), minlength=len(_map(model).flat))
    return _shaded(model, counts, "rows won", "Blues", ax)


def component_planes(model: Any, columns: Any = None, ax: Any = None) -> list[Axes]:
    """The weight of each unit on each of `columns`, by name or number; by default the first 16.

    `ax` is one axes for each, or None.
    """
    model = pipelines.folded(model)
    weights = np.asarray(model.prototypes if model is _map(model) else model.prototypes_)
    numbered = [f"x{i + 1}" for i in range(weights.shape[-1])]
    names = model.encoder_.output_names if hasattr(model, "encoder_") else numbered
    wanted: Any = (
        range(min(len(names), 16)) if columns is None else np.atleast_1d(np.array(columns, object))
    )
    if unknown := [c for c in wanted if c not in names and c not in range(len(names))]:
        raise ValueError(f"The map has no columns {unknown}; it has {names}.")
    places = [names.index(c) if c in names else c for c in wanted]
    panels = zip(places, grid(ax, len(places)), strict=True)
    return [_shaded(model, weights[..., i], names[i], "viridis", one) for i, one in panels]


def map_labels(model: Any, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Marks each unit with the commonest label among the rows that it wins."""
    (classes, numbers), net, ax = np.unique(np.ravel(y), return_inverse=True), _map(model), axes(ax)
    votes = np.zeros((len(net.flat), len(classes)), int)
    np.add.at(votes, (_winners(model, X), numbers), 1)
    colors = matplotlib.colormaps["tab10"](votes.argmax(axis=1) % 10, alpha=0.55)
    _cells(model, ax, facecolors=np.where(votes.sum(axis=1)[:, None], colors, 0), linewidths=0)
    size = min(10, 100 / max(net.prototypes.shape[:2]))
    for unit in np.flatnonzero(votes.any(axis=1)):
        text, (across, down) = literal(classes[votes[unit].argmax()]), net.lattice.positions[unit]
        ax.text(across, down, text, ha="center", va="center", fontsize=size)
    return ax
