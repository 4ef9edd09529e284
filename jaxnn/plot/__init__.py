"""Pictures of networks and searches. Each is drawn on `ax` or on new axes, which are returned."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "jaxnn.plot needs matplotlib: run `pip install matplotlib`, "
        'or `pip install ".[plot]"` in a clone.'
    ) from error

from jaxnn.plot.fits import decision_regions, fitted_curve
from jaxnn.plot.graphs import network
from jaxnn.plot.training import front, learning_curve, search_progress

__all__ = [
    "decision_regions",
    "fitted_curve",
    "front",
    "learning_curve",
    "network",
    "search_progress",
]
