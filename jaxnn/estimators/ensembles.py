"""The part of an estimator that predicts by averaging perceptrons."""

import dataclasses
import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnn.core import checks, losses
from jaxnn.core.losses import Loss
from jaxnn.estimators import scorers
from jaxnn.estimators.base import Predictor, Regressor
from jaxnn.networks.mlp import MLP
from jaxnn.population import committee
from jaxnn.population.solvers import Solver
from jaxnn.tabular import averaging, intervals, recipe, targets
from jaxnn.tabular.encoding import TableEncoder
from jaxnn.tabular.examples import Examples
from jaxnn.tabular.problems import Problem
from jaxnn.tabular.recipe import Task
from jaxnn.tabular.scoring import Scorer
from jaxnn.tabular.targets import Target

_LOSSES = {f.__name__: f for f in (losses.squared_error, losses.absolute_error, losses.huber)}

# Kept beside the estimators, so that copying, pickling and saving never meet a device array.
_committees: weakref.WeakKeyDictionary[Any, tuple[Any, committee.Committee]] = (
    weakref.WeakKeyDictionary()
)


class Ensemble(Predictor):
    """Predicts with `network_`, a tuple of `mlp.MLP`."""

    network_: tuple[MLP, ...]
    scoring: Any
    solver = "adam"
    _reads_calendars = True

    @property
    def _solver(self) -> Solver:
        checks.check_choice(self.solver, "solver", recipe.SOLVERS)
        return recipe.SOLVERS[self.solver]

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        networks, gathered = _committees.get(self, (None, None))
        if gathered is None or networks is not self.network_:
            _committees[self] = self.network_, (gathered := committee.gather(self.network_))
        return self.target_.average(gathered.outputs(x))

    @property
    def _loss(self) -> Loss | None:
        """What to minimise in place of the target's usual loss."""
        return None

    def _task(self, encoder: TableEncoder, target: Target, width: int | None = None) -> Task:
        sizes = width or encoder.n_outputs, encoder.n_numbers, target.n_outputs
        task = recipe.task(self._loss or target.loss, *sizes)
        return dataclasses.replace(task, solver=self._solver)

    def _read(
        self, table: Any, y: Any, weights: Any, groups: Any, table_val: Any, y_val: Any
    ) -> tuple[Problem, Examples, TableEncoder, Target]:
        """Checks the arguments of `fit`, and encodes them."""
        if (table_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        examples, encoder, target = self._prepare(table, y, weights, groups)
        valid = None if table_val is None else self._examples(table_val, y_val, None)
        if valid is not None and valid.table.shape[1] != examples.table.shape[1]:
            raise ValueError(
                f"X_val has {valid.table.shape[1]} columns, but X has {examples.table.shape[1]}."
            )
        width = self._width(encoder)
        task, data = self._task(encoder, target, width), examples.encode(encoder, target, width)
        problem = Problem(
            task, data, valid and valid.encode(encoder, target, width), encoder.sources
        )
        if self.scoring is not None:
            measure = functools.partial(scorers.Measure, self, target)
            scorer = Scorer(measure(examples, weights), data, task, repr(self.scoring))
            valid_scorer = None
            if valid is not None:
                valid_scorer = Scorer(measure(valid, None), problem.valid, task, scorer.name)
            problem = dataclasses.replace(problem, scorer=scorer, valid_scorer=valid_scorer)
        return problem, examples, encoder, target

    def _width(self, encoder: TableEncoder) -> int:
        return encoder.n_outputs

    def _calibration(
        self, nets: Sequence[MLP], held: Sequence[np.ndarray], problem: Problem
    ) -> dict[str, Any]:
        """The fitted attributes that come from the rows that each network `held` out."""
        return {}


class EnsembleRegressor(Regressor, Ensemble):
    """An `Ensemble` with a choice of loss, and with intervals."""

    loss: str
    quantile: float

    @property
    def _loss(self) -> Loss:
        checks.check_choice(self.loss, "loss", (*_LOSSES, "quantile"))
        if self.loss != "squared_error" and not self._solver.takes_batches:
            raise ValueError(f"loss={self.loss!r} needs solver='adam', not {self.solver!r}.")
        if self.loss == "quantile":
            return losses.Quantile(self.quantile)
        if self.quantile != 0.5:
            raise ValueError(f"quantile={self.quantile!r} has no effect without loss='quantile'.")
        return _LOSSES[self.loss]

    def _fit_target(self, given: Examples, classes: Any = None) -> Target:
        return targets.fit_numbers(given.y, given.weights, self._loss is not losses.squared_error)

    def _calibration(
        self, nets: Sequence[MLP], held: Sequence[np.ndarray], problem: Problem
    ) -> dict[str, Any]:
        if len(held) < len(nets) or not any(map(len, held)):
            return {}
        table, rows = problem.valid or problem.data, averaging.held_rows(held, intervals.MOST_ROWS)
        predictions = averaging.out_of_fold(nets, held, table[0], rows, problem.task)
        x, *answers = (part[rows] for part in table)
        return {"intervals_": intervals.fit(predictions, x[:, : nets[0].sizes[0]], *answers)}

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """For each row, a range in which its target lies, wider where the data are noisier.

        The ranges are conformal, calibrated on the rows that `fit` held out. They assume that new
        rows are drawn as those were, and their coverage holds on average over rows, not for each.

        Args:
            X: as in `predict`.
            coverage: the share of targets to contain. Half of the others lie on each side.

        Returns:
            The lower and upper ends, shaped (rows, 2), or (rows, outputs, 2) for several outputs.

        >>> from jaxnn.estimators import MLPRegressor
        >>> X = np.linspace(0, 1, 1000)[:, None]
        >>> y = X[:, 0] * np.random.default_rng(0).normal(size=1000)
        >>> model = MLPRegressor(random_state=0).fit(X, y)
        >>> quiet, noisy = np.diff(model.predict_interval([[0.1], [0.9]]))[:, 0]
        >>> bool(noisy > 3 * quiet)
        True
        """
        x = self._encoded(X)
        if not hasattr(self, "intervals_"):
            raise ValueError(
                "This model has no intervals, since no held-out rows calibrated it. Use fit, not "
                "partial_fit, on 24 rows or more: with X_val and y_val, or with "
                "early_stopping=True and a solver other than 'bayesian'."
            )
        ends = self.intervals_.bounds(x, self._outputs_in_blocks(x), coverage)
        bounds = np.stack([self.target_.decode(end) for end in ends], axis=-1)
        return bounds.reshape(len(x), 2) if self.target_.n_outputs == 1 else bounds
