"""A spectrum, with the regions that drove a prediction."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from jaxnn.plot.common import BLUE, ORANGE, axes, literal
from jaxnn.spectra import FragmentClassifier, Spectrum
from jaxnn.spectra.spectrum import WAVENUMBERS


def evidence(
    model: FragmentClassifier, spectrum: Any, fragment: str, ax: Axes | None = None
) -> Axes:
    """Shades where one spectrum speaks for a fragment, and where against, by `model.explain`."""
    (row,) = table = model.on_grid(spectrum if isinstance(spectrum, Spectrum) else [spectrum])
    if fragment not in model.fragments_:
        raise ValueError(f"{fragment!r} is not among the model's fragments, {model.fragments_}.")
    number, ax = model.fragments_.index(fragment), axes(ax)
    x = np.arange(len(row)) if model.grid_ is None else model.grid_
    effects = model.explain(row)[number]
    strengths = 0.6 * np.abs(effects) / max(np.abs(effects).max(), 0.5)
    for place in np.flatnonzero(strengths > 0.03):
        half, color = np.gradient(x)[place] / 2, ORANGE if effects[place] > 0 else BLUE
        ax.axvspan(
            x[place] - half, x[place] + half, color=color, alpha=strengths[place], linewidth=0
        )
    if model.preprocessing_.is_peaks:
        ax.vlines(x[row > 0], 0, row[row > 0], color="black", linewidth=1)
    else:
        ax.plot(x, row, color="black", linewidth=1)
    ax.xaxis.set_inverted(model.x_unit_ == WAVENUMBERS)
    doubt = ", but the spectrum is unfamiliar" * bool(model.is_unfamiliar(table)[0])
    title = f"{literal(fragment)}: {model.predict_proba(table)[0, number]:.0%}{doubt}"
    ax.set(xlabel=literal(model.x_unit_), title=title)
    ax.legend(
        [Patch(color=color, alpha=0.6) for color in (ORANGE, BLUE)],
        ["for", "against"],
        loc="upper left",
    )
    return ax
