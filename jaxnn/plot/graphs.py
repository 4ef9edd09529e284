"""A network drawn as a weighted graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from jaxnn.core import activations
from jaxnn.io import pipelines
from jaxnn.networks.mlp import MLP, Layer
from jaxnn.plot.common import BLUE, ORANGE, axes, literal

_MOST_EDGES = 2000  # for each layer
_MOST_NAMES, _MOST_NAMED_UNITS = 40, 16
_BULGE = 0.05


def _input_names(net: MLP, names: Sequence[Any] | None) -> list[str]:
    given = [f"x{i + 1}" for i in range(net.sizes[0])] if names is None else list(map(str, names))
    if len(given) != net.sizes[0]:
        raise ValueError(f"Got {len(given)} input names for {net.sizes[0]} inputs.")
    if net.features is None:
        return [given[number] for number in net.used_inputs]
    waved = given[: net.features.columns]
    return given + [f"wave {i + 1} of {name}" for i in range(net.features.waves) for name in waved]


def _line(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """A straight line, or for a shortcut an arc, so that it does not seem to touch a unit."""
    if end[0] - start[0] == 1:
        return np.array([start, end])
    along = np.linspace(0, 1, 16)[:, None]
    bulge = np.array([[0, np.copysign(_BULGE, start[1] + end[1])]])
    return start + along * (end - start) + 4 * along * (1 - along) * bulge


def _draw_weights(ax: Axes, weights: np.ndarray, sources: np.ndarray, units: np.ndarray) -> None:
    """One layer's live weights, between the points of its `sources` and of its `units`."""
    drawn = np.argsort(np.abs(weights), axis=None)[-_MOST_EDGES:]
    drawn = drawn[weights.flat[drawn] != 0]
    strength = np.abs(weights).flat[drawn] / (np.abs(weights).max(initial=0) or 1)
    lines = [_line(sources[j], units[i]) for i, j in (divmod(n, len(sources)) for n in drawn)]
    colors = np.where(weights.flat[drawn] > 0, BLUE, ORANGE).tolist()
    widths = (3 if len(drawn) < 200 else 1) * strength
    if len(drawn) < weights.size:  # in a sparse network, every line matters
        widths = np.maximum(widths, 0.5 if len(drawn) < 200 else 0)
    ax.add_collection(LineCollection(lines, colors=colors, linewidths=widths, alpha=0.7))


def _name_activations(ax: Axes, layer: Layer, units: np.ndarray) -> None:
    for activation, point in zip(layer.unit_activations, units, strict=True):
        ax.annotate(
            literal(activations.name(activation)),
            point,
            (0, 9),
            textcoords="offset points",
            ha="center",
            fontsize=7,
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5},
        )


def network(
    model: Any,
    input_names: Sequence[Any] | None = None,
    output_names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Units as circles, and weights as lines whose width is their size within their layer.

    `model` is an `mlp.MLP` or a fitted estimator, whose first member is drawn with the names it was
    fitted on. Of a layer with more than 2,000 weights, the largest are drawn. An evolved network
    shows only the inputs that it reads, its shortcuts as arcs, and each unit's activation.
    """
    net = model = pipelines.folded(model)
    ax = axes(ax)
    if hasattr(model, "network_"):
        net = model.network_[0]
        input_names = model.encoder_.output_names if input_names is None else input_names
        output_names = getattr(model, "classes_", None) if output_names is None else output_names
    inputs = _input_names(net, input_names)
    sizes = [len(inputs), *net.sizes[1:]]
    heights = [((size - 1) / 2 - np.arange(size)) / (size * max(sizes)) ** 0.5 for size in sizes]

    points = [np.column_stack([np.full(len(ys), place), ys]) for place, ys in enumerate(heights)]
    for place, layer in enumerate(net.layers):
        sources, units = (
            np.vstack(points[0 if net.shortcuts else place : place + 1]),
            points[place + 1],
        )
        _draw_weights(ax, np.asarray(layer.weights), sources, units)
        if isinstance(layer.activation, tuple) and len(units) <= _MOST_NAMED_UNITS:
            _name_activations(ax, layer, units)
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
    kinds = [
        "inputs",
        *("hidden" if isinstance(f, tuple) else activations.name(f) for f in net.activations),
    ]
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
