"""Networks that cascade-correlation grows to the size that the data call for."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from jaxnn._runtime import draws
from jaxnn.core import checks, losses
from jaxnn.estimators.base import Predictor, Regressor, SoftClassifier, is_auto, parameters
from jaxnn.networks import graph
from jaxnn.structure import cascade
from jaxnn.tabular import holdout
from jaxnn.tabular.targets import Classes, Numbers, Target

_LEAST_DECAY = 0.003
_PATIENCE = 6  # units, in a regressor's trial growth
_ENOUGH_ROWS = 1000  # a regressor keeps the units that grew on so many, and trains its outputs anew


def _best_size(scores: np.ndarray, weights: np.ndarray, target: Target) -> int | None:
    """The size with the best held-out score, or None if more fits the classes at no clear harm."""
    best = int((scores[:, 1] @ weights).argmin())
    if isinstance(target, Numbers):
        return best
    error = np.average(scores[best, 0], weights=weights)
    if isinstance(target, Classes) and error > 0.7 * (1 - 1 / target.n_outputs):
        return None  # little better than guessing, so there is nothing to lose
    gains = (scores[-1] - scores[best]) * weights
    is_clear = gains.mean(axis=1) > gains.std(axis=1) / len(weights) ** 0.5
    return best if is_clear.all() else None


@parameters
class BaseCascade(Predictor):
    """See `CascadeClassifier` and `CascadeRegressor`.

    Args:
        max_units: the most hidden units.
        n_candidates: how many are trained together for each new unit.
        max_iter: the epochs of the candidates, and of the outputs, for each new unit.
        tol: growth stops at this training error rate, or squared error over the target's variance.
        alpha: the weight of the squared weights, beside the summed loss of the rows. "auto" is
            0.003, or the held-out loss at which the trial growth stopped, if that is more.
        early_stopping: whether a trial growth, with rows held out, decides where to stop.
        validation_fraction: the share of rows that it holds out.
        random_state: fixes the result.

    Attributes:
        network_: a `graph.Graph`.
        n_units_: its hidden units.
        errors_: the training error with 0, 1, 2, ... units.
    """

    max_units: int = 30
    _: dataclasses.KW_ONLY
    n_candidates: int = 32
    max_iter: int = 30
    tol: float = 1e-5
    alpha: float | str = "auto"
    early_stopping: bool = True
    validation_fraction: float = 0.2
    random_state: Any = None

    _reads_calendars = True

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return self.target_.average(self._run(graph.apply, x)[None])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grows the network on all rows."""
        decay: Any = _LEAST_DECAY if is_auto(self.alpha) else self.alpha
        checks.check_number(decay, "alpha")
        checks.check_number(self.tol, "tol")
        checks.check_number(self.validation_fraction, "validation_fraction", positive=True, below=1)
        (examples, encoder, target), key = self._prepare(X, y, sample_weight), self._key()
        data, size = examples.encode(encoder, target), self._count("max_units", least=0)
        grow = functools.partial(
            cascade.fit,
            draws.fold(key, 0),
            loss=target.loss,
            target=self.tol,
            candidates=self._count("n_candidates"),
            epochs=self._count("max_iter"),
            n_outputs=target.n_outputs,
        )
        objective = losses.supervised(graph.apply, target.loss)
        (split,) = holdout.split_data(key, objective, data, None, None, 1, self.validation_fraction)
        units, start, errors = None, None, np.zeros(0)
        if self.early_stopping and split.holds_out:
            train, valid = (tuple(part[rows] for part in data) for rows in split)
            patience = _PATIENCE if isinstance(target, Numbers) else None
            trial = grow(train, valid=valid, max_units=size, decay=decay, patience=patience)
            weights = valid[2] if len(valid) > 2 else np.ones(len(split.valid))
            units = _best_size(trial.scores, weights, target)
            if units is not None and is_auto(self.alpha):
                noise = np.average(trial.scores[units, 1], weights=weights)
                decay = float(np.clip(noise, _LEAST_DECAY, 1))
            if isinstance(target, Numbers) and len(split.train) >= _ENOUGH_ROWS:
                start, errors = trial.params, trial.errors[:units]
        run = grow(data, max_units=size, units=units, decay=decay, start=start)
        errors = np.concatenate([errors, run.errors])
        fitted = {"network_": run.params, "n_units_": run.units, "errors_": errors}
        self._adopt(examples.table, encoder, target_=target, n_iter_=self.max_iter, **fitted)
        return self


@parameters
class CascadeRegressor(Regressor, BaseCascade):
    """Predicts one or several numbers. `BaseCascade` describes the parameters."""

    _: dataclasses.KW_ONLY
    n_candidates: int = 12
    max_iter: int = 20


@parameters
class CascadeClassifier(SoftClassifier, BaseCascade):
    """Predicts classes or several labels. `BaseCascade` has the other parameters.

    Args:
        class_weight: "balanced", or a dict from label to weight.
    """

    class_weight: Any = dataclasses.field(default=None, kw_only=True)
