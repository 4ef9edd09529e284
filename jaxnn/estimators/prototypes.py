"""Predictions by the nearest prototype: LVQ and counter-propagation.

Each numeric column is scaled to span 1. Counter-propagation then learns a `metrics.Metric`.
"""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from jaxnn._runtime import draws
from jaxnn.core import checks, schedules
from jaxnn.estimators.base import (
    Classifier,
    HardClassifier,
    Predictor,
    Regressor,
    is_auto,
    parameters,
)
from jaxnn.networks import counterpropagation, lvq
from jaxnn.tabular import copies, metrics, recipe, targets
from jaxnn.tabular.targets import Numbers
from jaxnn.training import backprop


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

    _by_distance = True

    @property
    def prototypes_(self) -> np.ndarray:
        return self.encoder_.in_users_units(self.network_.prototypes)

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return self._run(lvq.classify, x, 2048)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Places the prototypes within their classes, and trains them."""
        checks.check_choice(self.algorithm, "algorithm", ("glvq", "lvq1"))
        checks.check_number(self.learning_rate_init, "learning_rate_init", positive=True)
        (examples, encoder, target), key = self._prepare(X, y, sample_weight), self._key()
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
        n_units: "auto" follows from how many rows it is best to average. Units that win fewer
            then borrow the nearest rows' numbers, and no class goes without a unit.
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

    _by_distance = True

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return self._run(counterpropagation.apply, x, 2048).astype(float)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Lets the units organise themselves, then teaches each the mean target of its rows."""
        checks.check_number(self.conscience, "conscience")
        checks.check_number(self.target_weight, "target_weight")
        (examples, encoder, target), key = self._prepare(X, y, sample_weight), self._key()
        steps = self._count("max_iter")
        x, y, *given = examples.encode(encoder, target)
        x, y, weights = copies.merged(x, targets.as_table(y, target.n_outputs), *given)
        metric, neighbours = metrics.choose(x, y, weights, encoder.sources)
        encoder, x = encoder.with_metric(metric, x)
        data, rows = (x, y, weights), len(x)
        is_numeric = isinstance(target, Numbers)
        wanted = min((2 if is_numeric else 1) * rows / neighbours, max(8 * rows**0.5, 256))
        units = min(self._count("n_units", int(np.clip(wanted, 8, 2048))), rows)
        net = counterpropagation.fit(
            key,
            counterpropagation.init(key, data, units),
            data,
            joint=float(self.target_weight),
            steps=steps,
            conscience=float(self.conscience),
        )
        if is_auto(self.n_units) and is_numeric:
            net = counterpropagation.with_borrowed_rows(net, data, neighbours)
        elif is_auto(self.n_units):
            net = counterpropagation.with_every_class(net, data)
        self._adopt(
            examples.table, encoder, target_=target, network_=jax.device_get(net), n_iter_=steps
        )
        return self


class CounterpropagationRegressor(Regressor, BaseCounterpropagation):
    """A look-up table of mean targets. `BaseCounterpropagation` describes the parameters."""


class CounterpropagationClassifier(Classifier, BaseCounterpropagation):
    """A look-up table of class shares. `BaseCounterpropagation` describes the parameters."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """The share of each of `classes_` among the training rows of each row's winner."""
        shares = self._predicted(X).clip(0)
        return shares / shares.sum(axis=1, keepdims=True)
