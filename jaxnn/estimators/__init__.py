"""scikit-learn estimators: thin shells over the functions, for tables as they are."""

from jaxnn.estimators.boltzmann import BoltzmannMachine
from jaxnn.estimators.cascades import CascadeClassifier, CascadeRegressor
from jaxnn.estimators.covers import CoverClassifier, CoverRegressor
from jaxnn.estimators.fuzzy import ANFISRegressor
from jaxnn.estimators.images import NeocognitronClassifier
from jaxnn.estimators.maps import CompetitiveClustering, SelfOrganizingMap
from jaxnn.estimators.perceptrons import MLPClassifier, MLPRegressor
from jaxnn.estimators.prototypes import (
    CounterpropagationClassifier,
    CounterpropagationRegressor,
    LVQClassifier,
)
from jaxnn.estimators.radial import GRNNRegressor, PNNClassifier, RBFClassifier, RBFRegressor
from jaxnn.estimators.resonance import ARTMAPClassifier, FuzzyART
from jaxnn.estimators.searches import GeneticSearchClassifier, GeneticSearchRegressor
from jaxnn.estimators.series import NARXRegressor

__all__ = [
    "ANFISRegressor", "ARTMAPClassifier", "BoltzmannMachine", "CascadeClassifier",
    "CascadeRegressor", "CompetitiveClustering", "CounterpropagationClassifier",
    "CounterpropagationRegressor", "CoverClassifier", "CoverRegressor", "FuzzyART", "GRNNRegressor",
    "GeneticSearchClassifier", "GeneticSearchRegressor", "LVQClassifier", "MLPClassifier",
    "MLPRegressor", "NARXRegressor", "NeocognitronClassifier", "PNNClassifier", "RBFClassifier",
    "RBFRegressor", "SelfOrganizingMap",
]  # fmt: skip
