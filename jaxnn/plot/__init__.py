"""Pictures of networks and searches. Each is drawn on `ax` or on new axes, which are returned."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "jaxnn.plot needs matplotlib: run `pip install matplotlib`, "
        'or `pip install ".[plot]"` in a clone.'
    ) from error

from jaxnn.plot.fits import decision_regions, fitted_curve
from jaxnn.plot.fragments import evidence
from jaxnn.plot.graphs import network
from jaxnn.plot.maps import component_planes, hits, map_labels, u_matrix
from jaxnn.plot.planes import plane_features, plane_responses
from jaxnn.plot.training import front, learning_curve, search_progress

__all__ = [
    "component_planes", "decision_regions", "evidence", "fitted_curve", "front", "hits",
    "learning_curve", "map_labels", "network", "plane_features", "plane_responses",
    "search_progress", "u_matrix",
]  # fmt: skip
