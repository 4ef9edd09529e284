"""What the pictures share."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#a0a0a0"  # told apart by the colour-blind too


def axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def grid(given: Any, count: int) -> list[Axes]:
    """The `given` axes, or so many new ones, four to a row."""
    if given is not None:
        return list(np.ravel(given))
    rows, columns = -(-count // 4), min(count, 4)
    figure = pyplot.figure(figsize=(3 * columns, 2.6 * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def literal(text: Any) -> str:
    """A user's text, escaped so that matplotlib does not read its dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
