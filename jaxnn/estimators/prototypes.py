"""Predictions by the nearest prototype: LVQ and counter-propagation.

Each numeric column is scaled to span 1.
"""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from jaxnn.core import checks, draws, scaling, schedules
from jaxnn.estimators import tables, targets
from jaxnn.estimators.base import Classifier, HardClassifier, Predictor, Regressor, parameters
from jaxnn.networks import counterpropagation, lvq
from jaxnn.training import backprop, recipe


@parameters
class LVQClassifier(HardClassifier):
    """Learning vector quantisation.

    Args:
        n_prototypes: for each class. "auto" is half the root of the mean size of a class, up to 32.
        algorithm: "glvq", trained by Adam, or Kohonen's "lvq1".
        learning_rate_init: the first rate, which falls to 0.
        max_iter: the epochs. "auto" is 20, but at least 300 batches and at most 500,000 rows.
        random_state: fixes the result.

    Attributes:
        prototypes_: shaped (classes, n_prototypes, inputs), in the table's units.
    """

    n_prototypes: int | str = "auto"
    _: dataclasses.KW_ONLY
    algorithm: str = "glvq"
    learning_rate_init: float = 0.02
    max_iter: int | str = "auto"
    random_state: Any = None

    @property
    def prototypes_(self) -> np.ndarray:
        return self.encoder_.in_users_units(self.network_.prototypes)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return self._run(lvq.classify, x, 2048)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Places the prototypes within their classes, and trains them."""
        checks.check_choice(self.algorithm, "algorithm", ("glvq", "lvq1"))
        checks.check_number(self.learning_rate_init, "learning_rate_init", positive=True)
        examples, key = self._examples(X, y, sample_weight), self._key()
        encoder, target = tables.fit(examples.table, scaling.by_range), self._fit_target(examples)
        data = examples.encode(encoder, target)
        rows = len(examples.y)
        rate = float(self.learning_rate_init)
        each = self._count(
            "n_prototypes", int(np.clip((rows / target.n_outputs) ** 0.5 / 2, 2, 32))
        )
        size = recipe.batch_size(rows)
        batches = -(-rows // size)
        epochs = self._count("max_iter", max(min(20, 500_000 // rows), -(-300 // batches)))
        net = lvq.init(draws.fold(key, 0), data, each)
        if self.algorithm == "lvq1":
            net = lvq.fit(key, net, data, rate=rate, epochs=epochs)
        else:
            falling = schedules.cosine(rate, epochs * batches)
            net = backprop.fit(
                key, lvq.glvq, net, data, rate=falling, epochs=epochs, batch_size=size
            ).params
        self._adopt(
            examples.table, encoder, target_=target, network_=jax.device_get(net), n_iter_=epochs
        )
        return self


@parameters
class BaseCounterpropagation(Predictor):
    """See `CounterpropagationClassifier` and `CounterpropagationRegressor`.

    Args:
        n_units: "auto" is an eighth of the rows up to 8 times their root, or every row of a few.
        target_weight: how much the target counts beside the inputs while the units compete. 0 is
            the forward-only network, whose units never see it.
        conscience, max_iter: as in `CompetitiveClustering`.
        random_state: fixes the result.
    """

    n_units: int | str = "auto"
    _: dataclasses.KW_ONLY
    target_weight: float = 0.4
    conscience: float = 0.3
    max_iter: int = 20
    random_state: Any = None

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return self._run(counterpropagation.apply, x, 2048).astype(float)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Lets the units organise themselves, then teaches each the mean target of its rows."""
        checks.check_number(self.conscience, "conscience")
        checks.check_number(self.target_weight, "target_weight")
        examples = self._examples(X, y, sample_weight)
        key = self._key()
        steps = self._count("max_iter")
        encoder, target = tables.fit(examples.table, scaling.by_range), self._fit_target(examples)
        x, y, *weights = examples.encode(encoder, target)
        units = min(
            self._count("n_units", int(np.clip(min(len(x) / 8, 8 * len(x) ** 0.5), 16, 2048))),
            len(x),
        )
        data = x, targets.as_table(y, target), *weights
        net = counterpropagation.init(key, data, units)
        net = counterpropagation.fit(
            key,
            net,
            data,
            joint=float(self.target_weight),
            steps=steps,
            conscience=float(self.conscience),
        )
        self._adopt(
            examples.table, encoder, target_=target, network_=jax.device_get(net), n_iter_=steps
        )
        return self


class CounterpropagationRegressor(Regressor, BaseCounterpropagation):
    """A look-up table of mean targets. `BaseCounterpropagation` describes the parameters."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # distances weigh all columns alike
        return tags


class CounterpropagationClassifier(Classifier, BaseCounterpropagation):
    """A look-up table of class shares. `BaseCounterpropagation` describes the parameters."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """The share of each of `classes_` among the training rows of each row's winner."""
        shares = self._predicted(X).clip(0)
        return shares / shares.sum(axis=1, keepdims=True)
