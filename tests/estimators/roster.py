"""Every estimator of tables, set up to be quick. A new one joins the shared tests here."""

from sklearn.base import is_classifier, is_regressor

from jaxnn import estimators, genetic, spectra

_ONE_SHAPE = genetic.MLPSpace(depth=1, width=16, activation="silu", waves=0)
SEARCH = {"generations": 1, "population_size": 2, "max_iter": 30, "space": _ONE_SHAPE}
SINGLE = {"hidden_layer_sizes": (16,), "n_members": 1, "max_iter": 30, "waves": 0}
_QUICK = {
    "MLP": SINGLE,
    "GeneticSearch": SEARCH,
    "Cascade": {"max_units": 6, "n_candidates": 8},
    "ANFIS": {"max_iter": 10},
    "Boltzmann": {"n_components": 4, "n_iter": 5},
    "Competitive": {"n_clusters": 3},
    "CoverRegressor": {"validation_fraction": 0},
    "FuzzyART": {"vigilance": 0.6},
}
OF_OTHER_DATA = (
    estimators.NARXRegressor,
    estimators.NeocognitronClassifier,
    spectra.FragmentClassifier,
)


def _quick(name):
    settings = next((_QUICK[start] for start in _QUICK if name.startswith(start)), {})
    return getattr(estimators, name)(random_state=0, **settings)


ALL = [
    _quick(name) for name in estimators.__all__ if getattr(estimators, name) not in OF_OTHER_DATA
]
CLASSIFIERS = [model for model in ALL if is_classifier(model)]
REGRESSORS = [model for model in ALL if is_regressor(model)]


def name_of(model):
    return type(model).__name__
