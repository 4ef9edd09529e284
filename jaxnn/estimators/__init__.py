"""scikit-learn estimators: thin shells over the functions, for tables as they are."""

from jaxnn.estimators.perceptrons import MLPClassifier, MLPRegressor
from jaxnn.estimators.searches import GeneticSearchClassifier, GeneticSearchRegressor

__all__ = ["GeneticSearchClassifier", "GeneticSearchRegressor", "MLPClassifier", "MLPRegressor"]
