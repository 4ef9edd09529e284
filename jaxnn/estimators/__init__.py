"""scikit-learn estimators: thin shells over the functions, for tables as they are."""

from jaxnn.estimators.cascades import CascadeClassifier, CascadeRegressor
from jaxnn.estimators.covers import CoverClassifier, CoverRegressor
from jaxnn.estimators.perceptrons import MLPClassifier, MLPRegressor
from jaxnn.estimators.radial import GRNNRegressor, PNNClassifier, RBFClassifier, RBFRegressor
from jaxnn.estimators.searches import GeneticSearchClassifier, GeneticSearchRegressor

__all__ = [
    "CascadeClassifier", "CascadeRegressor", "CoverClassifier", "CoverRegressor", "GRNNRegressor",
    "GeneticSearchClassifier", "GeneticSearchRegressor", "MLPClassifier", "MLPRegressor",
    "PNNClassifier", "RBFClassifier", "RBFRegressor",
]  # fmt: skip
