"""The classical neural-network toolbox as pure JAX functions over parameter pytrees."""

import importlib
from types import ModuleType

from jaxnn import population
from jaxnn.core import activations, distances, initializers, losses, schedules
from jaxnn.core.packing import count_weights
from jaxnn.core.status import Status
from jaxnn.dynamic import identification
from jaxnn.io.c_export import to_c
from jaxnn.io.files import load, save
from jaxnn.networks import (
    anfis,
    art,
    cognitron,
    competitive,
    convolution,
    counterpropagation,
    features,
    graph,
    hopfield,
    lvq,
    mlp,
    narx,
    neocognitron,
    perceptron,
    rbf,
    rbm,
    recurrent,
    som,
)
from jaxnn.search import genetic, genomes, pareto, variation
from jaxnn.structure import capacity, cascade, cover, hybrid, pruning
from jaxnn.tabular import ensemble
from jaxnn.training import backprop, marquardt, reinforcement, seeding

__all__ = [
    "Status", "activations", "anfis", "art", "backprop", "capacity", "cascade", "cognitron",
    "competitive", "convolution", "count_weights", "counterpropagation", "cover", "distances",
    "ensemble", "features", "genetic", "genomes", "graph", "hopfield", "hybrid", "identification",
    "initializers", "load", "losses", "lvq", "marquardt", "mlp", "narx", "neocognitron", "pareto",
    "perceptron", "population", "pruning", "rbf", "rbm", "recurrent", "reinforcement", "save",
    "schedules", "seeding", "som", "to_c", "variation",
]  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    # These load scikit-learn and matplotlib, so they wait until they are asked for.
    if name in ("estimators", "plot", "spectra"):
        return importlib.import_module(f"jaxnn.{name}")
    raise AttributeError(f"module 'jaxnn' has no attribute {name!r}")
