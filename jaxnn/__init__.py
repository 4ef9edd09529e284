"""The classical neural-network toolbox as pure JAX functions over parameter pytrees."""

import importlib
from types import ModuleType

from jaxnn.core import activations, distances, initializers, losses, schedules
from jaxnn.core.packing import count_weights
from jaxnn.core.status import Status
from jaxnn.io.c_export import to_c
from jaxnn.io.files import load, save
from jaxnn.networks import competitive, features, graph, mlp, perceptron, rbf
from jaxnn.structure import capacity, cascade, cover, genetic, pareto, pruning
from jaxnn.training import backprop, hybrid, marquardt, population

__all__ = [
    "Status", "activations", "backprop", "capacity", "cascade", "competitive", "count_weights",
    "cover", "distances", "features", "genetic", "graph", "hybrid", "initializers", "load",
    "losses", "marquardt", "mlp", "pareto", "perceptron", "population", "pruning", "rbf", "save",
    "schedules", "to_c",
]  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    # These load scikit-learn and matplotlib, so they wait until they are asked for.
    if name in ("estimators", "plot"):
        return importlib.import_module(f"jaxnn.{name}")
    raise AttributeError(f"module 'jaxnn' has no attribute {name!r}")
