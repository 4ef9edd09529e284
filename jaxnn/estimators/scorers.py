"""Lets one of scikit-learn's scorers judge networks that are not an estimator yet."""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer

from jaxnn.tabular import cells
from jaxnn.tabular.examples import Examples
from jaxnn.tabular.targets import Target


class Measure:
    """The `scoring` of `estimator`, as a function of predictions for some rows of `examples`.

    The scorer gets those rows as the user gave them, and a stand-in that gives the predictions.
    """

    def __init__(
        self, estimator: Any, target: Target, examples: Examples, sample_weight: Any
    ) -> None:
        if not (isinstance(estimator.scoring, str) or callable(estimator.scoring)):
            raise ValueError(
                "scoring must be one name from sklearn.metrics.get_scorer_names(), or one scorer, "
                f"but is {estimator.scoring!r}."
            )
        self._scorer, self._examples = get_scorer(estimator.scoring), examples
        self._stand_in = copy.copy(estimator)
        self._stand_in._replace(target_=target)
        # Without any class weights, which are for training.
        self._weights = None
        if sample_weight is not None:
            self._weights = cells.as_values(sample_weight).astype(float)[examples.rows]

    def __call__(self, predictions: np.ndarray, rows: np.ndarray) -> float:
        held = self._examples.take(rows)

        def predicted(table: Any) -> np.ndarray:
            if table is not held.table:
                raise ValueError("During fit, a scorer can predict only the X that it is given.")
            return predictions

        self._stand_in._predicted = predicted
        weights = {} if self._weights is None else {"sample_weight": self._weights[rows]}
        # A network that has hardly begun to learn may predict one class alone.
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            return float(self._scorer(self._stand_in, held.table, held.y, **weights))
