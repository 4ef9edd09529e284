"""The part of an estimator that predicts by averaging perceptrons."""

import dataclasses
import weakref
from typing import Any

import numpy as np

from jaxnn.core import checks
from jaxnn.estimators.base import Predictor
from jaxnn.networks.mlp import MLP
from jaxnn.population import committee
from jaxnn.population.solvers import BACKPROP, Solver
from jaxnn.tabular import recipe
from jaxnn.tabular.encoding import TableEncoder
from jaxnn.tabular.examples import Examples
from jaxnn.tabular.targets import Target

# Kept beside the estimators, so that copying, pickling and saving never meet a device array.
_committees: weakref.WeakKeyDictionary[Any, tuple[Any, committee.Committee]] = (
    weakref.WeakKeyDictionary()
)


class Ensemble(Predictor):
    """Predicts with `network_`, a tuple of `mlp.MLP`."""

    network_: tuple[MLP, ...]
    solver = "adam"

    @property
    def _solver(self) -> Solver:
        checks.check_choice(self.solver, "solver", recipe.SOLVERS)
        return recipe.SOLVERS[self.solver]

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        networks, gathered = _committees.get(self, (None, None))
        if gathered is None or networks is not self.network_:
            _committees[self] = self.network_, (gathered := committee.gather(self.network_))
        return self.target_.average(gathered.outputs(x))

    def _read(
        self, table: Any, y: Any, weights: Any, groups: Any, table_val: Any, y_val: Any
    ) -> tuple[Examples, Examples | None, TableEncoder, Target]:
        """Checks the arguments of `fit`, and works out how to encode them."""
        if (table_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        examples, encoder, target = self._prepare(table, y, weights, groups)
        valid = None if table_val is None else self._examples(table_val, y_val, None)
        if valid is not None and valid.table.shape[1] != examples.table.shape[1]:
            raise ValueError(
                f"X_val has {valid.table.shape[1]} columns, but X has {examples.table.shape[1]}."
            )
        return examples, valid, encoder, target


def task_for(
    encoder: TableEncoder, target: Target, width: int | None = None, solver: Solver = BACKPROP
) -> recipe.Task:
    task = recipe.task(target.loss, width or encoder.n_outputs, encoder.n_numbers, target.n_outputs)
    return dataclasses.replace(task, solver=solver)
