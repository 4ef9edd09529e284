"""The part of an estimator that predicts by averaging perceptrons."""

import dataclasses
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jaxnn.core import checks
from jaxnn.core.status import Status
from jaxnn.estimators.base import Predictor
from jaxnn.networks.mlp import MLP
from jaxnn.tabular.encoding import TableEncoder
from jaxnn.tabular.examples import Examples
from jaxnn.tabular.targets import Target
from jaxnn.training import committee, recipe
from jaxnn.training.epochs import Run

# Kept beside the estimators, so that copying, pickling and saving never meet a device array.
_committees: weakref.WeakKeyDictionary[Any, tuple[Any, committee.Committee]] = (
    weakref.WeakKeyDictionary()
)


class Ensemble(Predictor):
    """Predicts with `network_`, a tuple of `mlp.MLP`."""

    network_: tuple[MLP, ...]
    solver = "adam"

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
    encoder: TableEncoder, target: Target, width: int | None = None, solver: str = "adam"
) -> recipe.Task:
    checks.check_choice(solver, "solver", recipe.SOLVERS)
    task = recipe.task(target.loss, width or encoder.n_outputs, encoder.n_numbers, target.n_outputs)
    return dataclasses.replace(task, solver=solver)


def sound(runs: Sequence[Run]) -> list[int]:
    """The numbers of the runs that did not diverge, or of all if each did."""
    kept = [number for number, run in enumerate(runs) if run.status != Status.DIVERGED]
    if len(kept) < len(runs):
        outcome = "They are left out" if kept else "Their last good weights are kept"
        warnings.warn(
            f"Training diverged for {len(runs) - len(kept)} of {len(runs)} networks. "
            f"{outcome}. Lower learning_rate_init.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return kept or list(range(len(runs)))
