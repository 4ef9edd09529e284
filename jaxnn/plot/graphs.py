"""A network drawn as a weighted graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from jaxnn.core import activations
from jaxnn.networks.mlp import MLP
from jaxnn.plot.common import BLUE, ORANGE, axes, literal

_MOST_EDGES = 2000  # for each layer
_MOST_NAMES = 40


def _input_names(net: MLP, names: Sequence[Any] | None) -> list[str]:
    given = [f"x{i + 1}" for i in range(net.sizes[0])] if names is None else list(map(str, names))
    if len(given) != net.sizes[0]:
        raise ValueError(f"Got {len(given)} input names for {net.sizes[0]} inputs.")
    if net.features is None:
        return given
    waved = given[: net.features.columns]
    return given + [f"wave {i + 1} of {name}" for i in range(net.features.waves) for name in waved]


def network(
    model: Any,
    input_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Units as circles, and weights as lines whose width is their size within their layer.

    `model` is an `mlp.MLP` or a fitted estimator, whose first member is drawn with the names it was
    fitted on. Of a layer with more than 2,000 weights, the largest are drawn.
    """
    net, ax = model, axes(ax)
    if hasattr(model, "network_"):
        net = model.network_[0]
        input_names = model.encoder_.output_names if input_names is None else input_names
        output_names = getattr(model, "classes_", None) if output_names is None else output_names
    inputs = _input_names(net, input_names)
    sizes = [len(inputs), *net.sizes[1:]]
    heights = [((size - 1) / 2 - np.arange(size)) / (size * max(sizes)) ** 0.5 for size in sizes]

    for place, layer in enumerate(net.layers):
        weights = np.asarray(layer.weights)
        drawn = np.argsort(np.abs(weights), axis=None)[-_MOST_EDGES:]
        strength = np.abs(weights).flat[drawn] / (np.abs(weights).max() or 1)
        lines = [
            [(place, heights[place][j]), (place + 1, heights[place + 1][i])]
            for i, j in zip(*np.unravel_index(drawn, weights.shape), strict=True)
        ]
        colors = np.where(weights.flat[drawn] > 0, BLUE, ORANGE).tolist()
        width = 3 if len(drawn) < 200 else 1
        ax.add_collection(
            LineCollection(lines, colors=colors, linewidths=width * strength, alpha=0.7)
        )
    for place, ys in enumerate(heights):
        ax.scatter(
            np.full(len(ys), place),
            ys,
            s=min(200, 40000 / max(sizes) ** 2 + 6),
            color="white",
            edgecolor="black",
            linewidth=0.8,
            zorder=3,
        )

    outputs = () if output_names is None else output_names
    for place, names, side, shift in (
        (0, inputs, "right", -10),
        (len(sizes) - 1, outputs, "left", 10),
    ):
        for name, y in (
            zip(names, heights[place], strict=False) if len(names) <= _MOST_NAMES else ()
        ):
            ax.annotate(
                literal(name),
                (place, y),
                (shift, 0),
                textcoords="offset points",
                ha=side,
                va="center",
                fontsize=8,
            )
    kinds = ["inputs", *map(activations.name, net.activations)]
    ax.set_xticks(
        range(len(sizes)),
        [f"{size} {literal(kind)}" for size, kind in zip(sizes, kinds, strict=True)],
    )
    ax.set_yticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    keys = [Line2D([], [], color=color) for color in (BLUE, ORANGE)]
    ax.legend(
        keys,
        ["positive", "negative"],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        frameon=False,
    )
    return ax
