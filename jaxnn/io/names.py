"""The only classes and functions that a file can name, and where to find them.

A file holds the short name, so code can move without breaking old files. Nothing is imported until
a file asks for it, and a file can never add to these tables.
"""

import functools
import importlib
from typing import Any


def _in(module: str, prefix: str, names: str) -> dict[str, tuple[str, str]]:
    return {f"{prefix}.{name.lstrip('_')}": (module, name) for name in names.split()}


CLASSES = (
    _in("jaxnn._runtime.records", "records", "Static")
    | _in("jaxnn.core.scaling", "scaling", "Scaling")
    | _in("jaxnn.core.schedules", "schedules", "Schedule")
    | _in("jaxnn.core.losses", "losses", "Quantile Supervised")
    | _in("jaxnn.networks.features", "features", "Features")
    | _in("jaxnn.networks.mlp", "mlp", "MLP Layer")
    | _in("jaxnn.networks.perceptron", "perceptron", "Run")
    | _in("jaxnn.networks.rbf", "rbf", "RBF")
    | _in("jaxnn.networks.graph", "graph", "Graph")
    | _in("jaxnn.networks.competitive", "competitive", "Layer")
    | _in("jaxnn.training.marquardt", "marquardt", "State")
    | _in("jaxnn.structure.etalons", "cover", "Cover")
    | _in("jaxnn.structure.cascade", "cascade", "Run")
    | _in("jaxnn.structure.pruning", "pruning", "Pruned")
    | _in("jaxnn.estimators.covers", "estimators", "CoverClassifier CoverRegressor")
    | _in("jaxnn.estimators.radial", "estimators", "RBFClassifier RBFRegressor")
    | _in("jaxnn.estimators.radial", "estimators", "PNNClassifier GRNNRegressor")
    | _in("jaxnn.estimators.cascades", "estimators", "CascadeClassifier CascadeRegressor")
    | _in("jaxnn.networks.lattice", "som", "Lattice")
    | _in("jaxnn.networks.som", "som", "Map")
    | _in("jaxnn.networks.lvq", "lvq", "Codebook")
    | _in("jaxnn.networks.counterpropagation", "counterpropagation", "Network")
    | _in("jaxnn.networks.art", "art", "Categories")
    | _in("jaxnn.networks.cognitron", "cognitron", "Cognitron Sheet")
    | _in("jaxnn.networks.neocognitron", "neocognitron", "Neocognitron Stage")
    | _in("jaxnn.estimators.maps", "estimators", "CompetitiveClustering SelfOrganizingMap")
    | _in("jaxnn.estimators.prototypes", "estimators", "CounterpropagationClassifier LVQClassifier")
    | _in("jaxnn.estimators.prototypes", "estimators", "CounterpropagationRegressor")
    | _in("jaxnn.estimators.resonance", "estimators", "ARTMAPClassifier FuzzyART")
    | _in("jaxnn.estimators.images", "estimators", "NeocognitronClassifier")
    | _in("jaxnn.networks.recurrent", "recurrent", "Recurrent")
    | _in("jaxnn.networks.narx", "narx", "NARX State")
    | _in("jaxnn.networks.hopfield", "hopfield", "Memory")
    | _in("jaxnn.networks.rbm", "rbm", "RBM")
    | _in("jaxnn.networks.anfis", "anfis", "ANFIS Bells Run")
    | _in("jaxnn.dynamic.identification", "identification", "Identified")
    | _in("jaxnn.training.acting", "reinforcement", "Run")
    | _in("jaxnn.estimators.series", "estimators", "NARXRegressor")
    | _in("jaxnn.estimators.boltzmann", "estimators", "BoltzmannMachine")
    | _in("jaxnn.estimators.fuzzy", "estimators", "ANFISRegressor")
    | _in("jaxnn.networks.convolution", "convolution", "ConvNet")
    | _in("jaxnn.spectra.spectrum", "spectra", "Spectrum")
    | _in("jaxnn.spectra.preprocessing", "spectra", "Preprocessing")
    | _in("jaxnn.spectra.novelty", "spectra", "Familiar")
    | _in("jaxnn.spectra.classifier", "spectra", "FragmentClassifier")
    | _in("jaxnn.core.packing", "backprop", "Layout")
    | _in("jaxnn.training.optimizers", "backprop", "Optimizer")
    | _in("jaxnn.training.descent", "backprop", "State")
    | _in("jaxnn.training.run_state", "backprop", "Run Best Limits History")
    | _in("jaxnn.search.genes", "genetic", "Choice Integer Real")
    | _in("jaxnn.search.evolution", "genetic", "State")
    | _in("jaxnn.search.results", "genetic", "Result Trial")
    | _in("jaxnn.search.spaces", "genetic", "MLPSpace SparseSpace")
    | _in("jaxnn.tabular.ensemble", "ensemble", "Ensemble")
    | _in("jaxnn.tabular.metrics", "estimators", "Metric")
    | _in("jaxnn.tabular.columns", "estimators", "Column")
    | _in("jaxnn.tabular.dates", "estimators", "Calendar")
    | _in("jaxnn.tabular.intervals", "estimators", "Intervals Ramps")
    | _in("jaxnn.tabular.encoding", "estimators", "TableEncoder")
    | _in("jaxnn.tabular.targets", "estimators", "Classes Labels Numbers")
    | _in("jaxnn.estimators.perceptrons", "estimators", "MLPClassifier MLPRegressor")
    | _in(
        "jaxnn.estimators.searches", "estimators", "GeneticSearchClassifier GeneticSearchRegressor"
    )
    | _in(
        "optax",
        "optax",
        "EmptyState ScaleByAdaDeltaState ScaleByAdamState ScaleByAmsgradState ScaleByBeliefState "
        "ScaleByLionState ScaleByRmsState ScaleByRssState TraceState",
    )
)

FUNCTIONS = (
    _in("jaxnn.core.schedules", "schedules", "_cosine _cycles _fade")
    | _in(
        "jaxnn.core.losses",
        "losses",
        "absolute_error binary_brier binary_cross_entropy binary_error_rate brier cross_entropy "
        "error_rate huber squared_error",
    )
    | _in("jaxnn.networks.mlp", "mlp", "apply")
    | _in("jaxnn.core.packing", "jaxnn", "count_weights")
    | _in("jaxnn.search.sizes", "genetic", "count_inputs count_multiply_adds count_units")
    | _in("jaxnn.search.variation", "variation", "crossover mutate")
    | _in("jaxnn.training.optimizers", "optimizers", "adam")
    | _in(
        "optax",
        "optax",
        "adabelief adadelta adagrad adam adamax adamw amsgrad lion nadam radam rmsprop sgd",
    )
)


def find(name: str, table: dict[str, tuple[str, str]]) -> Any:
    module, attribute = table[name]
    return getattr(importlib.import_module(module), attribute)


@functools.lru_cache(maxsize=128)
def name_of(thing: Any) -> str | None:
    """The name under which a class or function is saved; None if it has none."""
    table = CLASSES if isinstance(thing, type) else FUNCTIONS
    home = getattr(thing, "__module__", None) or ""
    nearby = (name for name, (module, _) in table.items() if module in (home, "optax"))
    return next((name for name in nearby if find(name, table) is thing), None)
