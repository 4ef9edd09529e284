"""The classical neural-network toolbox as pure JAX functions over parameter pytrees."""

import importlib
from types import ModuleType

from jaxnn.core import activations, initializers, losses, schedules
from jaxnn.core.packing import count_weights
from jaxnn.core.status import Status
from jaxnn.io.files import load, save
from jaxnn.networks import features, mlp, perceptron
from jaxnn.structure import genetic, pareto
from jaxnn.training import backprop, population

__all__ = [
    "Status", "activations", "backprop", "count_weights", "features", "genetic", "initializers",
    "load", "losses", "mlp", "pareto", "perceptron", "population", "save", "schedules",
]  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    # These load scikit-learn and matplotlib, so they wait until they are asked for.
    if name in ("estimators", "plot"):
        return importlib.import_module(f"jaxnn.{name}")
    raise AttributeError(f"module 'jaxnn' has no attribute {name!r}")
