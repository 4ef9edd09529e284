"""What the pictures share."""

from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#a0a0a0"  # told apart by the colour-blind too


def axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def literal(text: Any) -> str:
    """A user's text, escaped so that matplotlib does not read its dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
