"""Pictures of what a model has learnt, over one or two numeric inputs."""

from typing import Any

import matplotlib
import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from jaxnn.networks import mlp
from jaxnn.plot.common import BLUE, GREY, axes, literal

_GRID = 300


def _numbers(table: Any, columns: int, who: str) -> tuple[np.ndarray, list[str]]:
    x = np.asarray(table, float)
    x = x.reshape(len(x), -1)
    if x.shape[1] != columns:
        raise ValueError(
            f"{who} draws a model of {columns} numeric input(s), but X has {x.shape[1]}."
        )
    return x, [
        literal(name) for name in getattr(table, "columns", ["x1", "x2"] if columns > 1 else ["x"])
    ]


def _predict(model: Any, grid: np.ndarray, like: Any) -> np.ndarray:
    if isinstance(model, mlp.MLP):
        return np.asarray(mlp.apply(model, grid))
    if nw.dependencies.is_into_dataframe(like):
        columns = dict(zip(like.columns, grid.T, strict=True))
        grid = nw.from_dict(columns, backend=nw.get_native_namespace(like)).to_native()
    return np.asarray(getattr(model, "predict", model)(grid))


def _span(values: np.ndarray) -> np.ndarray:
    low, high = np.nanmin(values), np.nanmax(values)
    margin = (high - low) / 20 or 1
    return np.linspace(low - margin, high + margin, _GRID)


def decision_regions(model: Any, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Colours the plane of two inputs by the predicted class, under the rows of `X`.

    `model` is an `mlp.MLP`, a function of a table, or anything with `predict`. A network's outputs
    stand for the sorted classes of `y`; a single output picks the second class when positive.
    """
    (x, names), y, ax = _numbers(X, 2, "decision_regions"), np.ravel(y), axes(ax)
    across, up = _span(x[:, 0]), _span(x[:, 1])
    predicted = _predict(model, np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2), X)
    classes = np.unique(y)
    regions: np.ndarray
    if predicted.ndim == 1:
        classes = np.union1d(classes, predicted)
        regions = np.searchsorted(classes, predicted)
    else:
        regions = predicted.argmax(axis=1) if predicted.shape[1] > 1 else predicted[:, 0] > 0
    count = len(classes)
    colors = (
        matplotlib.colormaps["tab10"](np.arange(count))
        if count <= 10
        else matplotlib.colormaps["turbo"](np.linspace(0, 1, count))
    )
    ax.pcolormesh(
        across,
        up,
        regions.reshape(_GRID, _GRID),
        cmap=ListedColormap(colors),
        vmin=-0.5,
        vmax=count - 0.5,
        alpha=0.25,
        rasterized=True,
    )
    dots = [
        ax.scatter(
            x[y == label, 0], x[y == label, 1], s=18, color=color, edgecolor="white", linewidth=0.4
        )
        for label, color in zip(classes, colors, strict=True)
    ]
    ax.set(xlabel=names[0], ylabel=names[1])
    # A legend would leave out a class whose name starts with an underscore.
    legend = ax.legend(dots, ["class"] * count, loc="upper left", bbox_to_anchor=(1, 1))
    for text, label in zip(legend.get_texts(), classes, strict=True):
        text.set_text(literal(label))
    return ax


def fitted_curve(model: Any, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """The predictions of a model of one input, over the rows of `X`. `model` is as above."""
    (x, names), ax = _numbers(X, 1, "fitted_curve"), axes(ax)
    grid = _span(x)
    dots = ax.plot(x, np.asarray(y), ".", color=GREY)
    curves = ax.plot(grid, _predict(model, grid[:, None], X), color=BLUE)
    ax.set(xlabel=names[0], ylabel=literal(getattr(y, "name", None) or "y"))
    ax.legend([dots[0], curves[0]], ["data", "model"], loc="best")
    return ax
