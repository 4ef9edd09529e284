"""Pictures of what a model has learnt, over one or two numeric inputs."""

from typing import Any

import matplotlib
import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from jaxnn.networks import graph, mlp, rbf
from jaxnn.plot.common import BLUE, GREY, axes, literal

_GRID = 300
_APPLY: dict[type, Any] = {mlp.MLP: mlp.apply, graph.Graph: graph.apply, rbf.RBF: rbf.apply}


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
    if type(model) in _APPLY:
        return np.asarray(_APPLY[type(model)](model, grid))
    if nw.dependencies.is_into_dataframe(like):
        columns = dict(zip(like.columns, grid.T, strict=True))
        grid = nw.from_dict(columns, backend=nw.get_native_namespace(like)).to_native()
    return np.asarray(getattr(model, "predict", model)(grid))


def _span(values: np.ndarray) -> np.ndarray:
    low, high = np.nanmin(values), np.nanmax(values)
    margin = (high - low) / 20 or 1
    return np.linspace(low - margin, high + margin, _GRID)


def _boundaries(on_plane: np.ndarray, on_rows: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Where a single output passes from one of the sorted classes of `y` to the next."""
    classes, numbers = np.unique(y, return_inverse=True)
    codes = [classes.astype(float)] if classes.dtype.kind in "iuf" else []
    for code in [*codes, np.arange(len(classes))] if len(classes) > 1 else []:
        if np.mean((on_rows - code[numbers]) ** 2) < np.diff(code).min() ** 2 / 4:
            return (code[1:] + code[:-1]) / 2  # it was fitted to these numbers
    return np.array([0.5 if on_plane.min() >= 0 and on_plane.max() <= 1 else 0.0])


def decision_regions(model: Any, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Colours the plane of two inputs by the predicted class, under the rows of `X`.

    Args:
        model: an `mlp.MLP`, `graph.Graph` or `rbf.RBF`, a function of a table, or anything with
            `predict`. Several outputs stand for the sorted classes of `y`. A single one picks the
            nearest class if it fits the labels or their numbers. Otherwise it picks the second
            above 0.5 if it stays from 0 to 1, and else above 0.
        X, y: the rows and their labels.
        ax: where to draw; by default on new axes.

    Returns:
        The axes.

    >>> ax = matplotlib.figure.Figure().subplots()
    >>> decision_regions(lambda x: x[:, 0], [[-1, 0], [1, 1]], ["no", "yes"], ax).get_xlabel()
    'x1'
    """
    (x, names), y, ax = _numbers(X, 2, "decision_regions"), np.ravel(y), axes(ax)
    across, up = _span(x[:, 0]), _span(x[:, 1])
    predicted = _predict(model, np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2), X)
    classes = np.unique(y)
    regions: np.ndarray
    gives_labels = hasattr(model, "classes_") or predicted.dtype.kind not in "bf"
    if predicted.ndim == 1 and gives_labels:
        classes = np.union1d(classes, predicted)
        regions = np.searchsorted(classes, predicted)
    elif predicted.size > len(predicted):
        regions = predicted.argmax(axis=1)
    else:
        on_rows = _predict(model, np.nan_to_num(x), X).ravel()
        regions = np.searchsorted(_boundaries(predicted, on_rows, y), predicted.ravel())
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
