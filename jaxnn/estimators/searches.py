"""Estimators that find their own architecture by the genetic search."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jaxnn.core import draws
from jaxnn.core.records import Key
from jaxnn.core.splits import Split
from jaxnn.estimators import ensembles
from jaxnn.estimators.base import Data, Regressor, SoftClassifier, parameters
from jaxnn.estimators.ensembles import Ensemble
from jaxnn.estimators.perceptrons import BaseMLP, MLPClassifier, MLPRegressor
from jaxnn.estimators.targets import Numbers, Target
from jaxnn.networks.mlp import MLP
from jaxnn.search import bagging, genetic, problems, results, spaces
from jaxnn.search.racing import Course
from jaxnn.search.results import Result, Trial
from jaxnn.search.spaces import MLPSpace
from jaxnn.training import committee, recipe
from jaxnn.training.chunks import Job

_SEARCH_SHARE = 0.6  # of `max_time`; the final members get the rest
_WRAP_UP = 0.3  # seconds
_MEASURED_ROWS = 20_000
_LM_SPACE, _LM_EPOCHS = MLPSpace(depth=(1, 2), width=(1, 16), activation=("tanh", "silu")), 60


def _final_networks(
    members: list[Job], found: Result, course: Course
) -> tuple[list[MLP], list[Split]]:
    """The networks to average, and their splits. The search's best make up a shortage."""
    nets = [recipe.fold_gains(job.run.params) for job in members]
    splits = [Split(job.rows, job.valid_rows) for job in members]
    if len(nets) < bagging.MEMBERS // 2:
        best = min((t for t in found.trials if t.networks), key=lambda trial: trial.score)
        nets += best.networks
        splits += course.folds
    return nets, splits


def _examine_front(
    found: Result, fold: Split, data: Data, valid: Data | None, target: Target
) -> tuple[Result, dict[str, list[Any]]]:
    """Calibrates the front's classifiers, or measures its regressors in the target's units."""
    data, rows, front = valid or data, fold.valid, results.front_of(found.trials)
    gathered = committee.gather([found.trials[number].network for number in front])
    trials, misses = list(found.trials), {}
    if isinstance(target, Numbers):
        x, y, *weights = (part[rows] for part in data)
        squares = np.average(
            (gathered.outputs(x) - y) ** 2, axis=1, weights=weights[0] if weights else None
        )
        every = slice(None, None, len(data[0]) // _MEASURED_ROWS + 1)
        worst = np.abs(gathered.outputs(data[0][every]) - data[1][every]).max(axis=1)
        for name, values in (("rmse", np.sqrt(squares)), ("max_error", worst)):
            measured = dict(zip(front, (values * target.spread).max(axis=1).tolist(), strict=True))
            misses[name] = [measured.get(number, np.nan) for number in range(len(trials))]
    elif valid or fold.holds_out:
        for number, logits in zip(front, gathered.outputs(data[0][rows]), strict=True):
            factor = target.sharpness(logits, *(part[rows] for part in data[1:]))
            sharpened = recipe.rescale_outputs(trials[number].network, factor)
            trials[number] = dataclasses.replace(trials[number], networks=(sharpened,))
    kept = (
        dataclasses.replace(t, networks=t.networks[: number in front])
        for number, t in enumerate(trials)
    )
    return dataclasses.replace(found, trials=tuple(kept)), misses


@parameters
class BaseGeneticSearch(Ensemble):
    """See `GeneticSearchClassifier` and `GeneticSearchRegressor`.

    `fit` evolves networks, then trains the best recipes anew on different rows; `predict` averages
    those. Ctrl-C ends `fit` early, with the best model so far.

    Args:
        max_time: the budget in seconds, compilation included.
        generations: the budget otherwise; by default 6, or no limit if there is a `max_time`.
        population_size: the candidates in a generation.
        space: a `genetic.MLPSpace` that restricts what is explored.
        max_iter: the epochs of each network; by default set by its cost.
        checkpoint: a file that is written after each generation, and resumed from if it exists.
        random_state: fixes the result on the same devices, unless `max_time` cuts in. With a
            `checkpoint`, None counts as 0.
        verbose: whether to show a progress bar; by default only on a terminal or in a notebook.

    Attributes:
        network_: a tuple of `mlp.MLP`, whose predictions are averaged.
        n_weights_: the weights of all those together.
        results_: a dict of columns, with one row for each candidate.
        search_: the `genetic.Result`; printing it shows the front. Its networks work on encoded
            rows and targets, so use `smallest` to predict with one.
    """

    _single: ClassVar[type[BaseMLP]]
    if TYPE_CHECKING:  # at run time these would become parameters
        search_: Result = dataclasses.field(init=False)
        results_: dict[str, list[Any]] = dataclasses.field(init=False)

    _: dataclasses.KW_ONLY
    max_time: float | None = None
    generations: int | None = None
    population_size: int = 16
    space: MLPSpace | None = None
    max_iter: int | None = None
    checkpoint: str | os.PathLike[str] | None = None
    random_state: Any = None
    verbose: bool | None = None

    def _key(self) -> Key:
        # A new random key would not match the checkpoint's.
        resumable = self.checkpoint is not None and self.random_state is None
        return draws.from_seed(0) if resumable else super()._key()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: Any = None,
    ) -> Self:
        """Searches and trains. The arguments are those of `MLPClassifier.fit`."""
        budget = genetic.make_budget(self.generations, self.max_time)
        search_time = self.max_time and self.max_time * _SEARCH_SHARE
        search_budget = genetic.make_budget(self.generations, search_time)
        if not isinstance(self.space, MLPSpace | None):
            raise ValueError(f"space must be a genetic.MLPSpace or None, but is {self.space!r}.")
        examples, own_valid, encoder, target = self._read(X, y, sample_weight, X_val, y_val)
        data = examples.encode(encoder, target)
        valid = own_valid.encode(encoder, target) if own_valid else None
        task, key = ensembles.task_for(encoder, target, solver=self.solver), self._key()

        space, epochs = (MLPSpace(), None) if self.solver == "adam" else (_LM_SPACE, _LM_EPOCHS)
        problem = problems.Problem((self.space or space).build(task), data, valid)
        epochs = epochs if self.max_iter is None else self.max_iter
        course = genetic.set_course(key, problem, groups, search_time, epochs)
        found = genetic.evolve(
            key, course, search_budget, self.population_size, self.checkpoint, self.verbose
        )
        members = []
        if found.ended_by != "interrupt":
            budget = dataclasses.replace(budget, deadline=budget.deadline - _WRAP_UP)
            members = bagging.train(
                draws.fold(key, 3), found, task, course, groups, budget, self.verbose
            )

        nets = ensembles.calibrated(*_final_networks(members, found, course), data, valid, target)
        found, misses = _examine_front(found, course.folds[0], data, valid, target)
        fitted = {"network_": nets, "search_": found, "results_": found.columns() | misses}
        self._adopt(examples.table, encoder, target_=target, **fitted)
        return self

    def _as_estimator(self, trial: Trial) -> Any:
        chosen = spaces.as_recipe(trial.candidate)
        shared = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name in ("class_weight", "random_state", "solver")
        }
        single = self._single(
            chosen.hidden,
            chosen.activations,
            n_members=1,
            learning_rate_init=chosen.rate,
            alpha=chosen.decay,
            dropout=chosen.dropout,
            waves=chosen.waves,
            **shared,
        )
        inherited = ("encoder_", "target_", "n_features_in_", "feature_names_in_")
        single._set(**{name: getattr(self, name) for name in inherited if hasattr(self, name)})
        single._set(network_=(trial.network,), n_iter_=trial.epochs)
        return single

    @property
    def n_iter_(self) -> int:
        """The generations run."""
        return self.search_.trials[-1].generation + 1


@parameters
class GeneticSearchClassifier(SoftClassifier, BaseGeneticSearch):
    """Predicts classes or several labels. `BaseGeneticSearch` has the other parameters.

    Args:
        class_weight: "balanced", or a dict from label to weight.
    """

    _single = MLPClassifier

    class_weight: Any = dataclasses.field(default=None, kw_only=True)

    def smallest(self, tolerance: float = 0.01) -> MLPClassifier:
        """The smallest network whose validation error rate is within `tolerance` of the best's."""
        check_is_fitted(self)
        return self._as_estimator(self.search_.smallest_trial(tolerance))


@parameters
class GeneticSearchRegressor(Regressor, BaseGeneticSearch):
    """Predicts one or several numbers. `BaseGeneticSearch` has the other parameters.

    Args:
        solver: as in `MLPRegressor`. With "lm" or "bayesian", only the shape and the activations
            evolve, by default within two layers of 16 units.
    """

    _single = MLPRegressor

    solver: str = dataclasses.field(default="adam", kw_only=True)

    def smallest(
        self, tolerance: float = 0.01, *, rmse: float | None = None, max_error: float | None = None
    ) -> MLPRegressor:
        """The smallest network on the front that is good enough.

        Args:
            tolerance: how far its validation RMSE, over the target's deviation, may exceed the best
                network's. It is not used if a bound is given.
            rmse: a bound on its validation RMSE, in the target's units.
            max_error: a bound on its largest miss over the rows of `X`, or of `X_val` if that was
                given. Beyond 20,000 rows, a sample is measured.

        Raises:
            ValueError: if no network meets the bounds. It gives the best that was attained.
        """
        check_is_fitted(self)
        bounds = {
            name: bound
            for name, bound in (("rmse", rmse), ("max_error", max_error))
            if bound is not None
        }
        if not bounds:
            return self._as_estimator(self.search_.smallest_trial(tolerance))
        for number in results.front_of(self.search_.trials):
            if all(self.results_[name][number] <= bound for name, bound in bounds.items()):
                return self._as_estimator(self.search_.trials[number])
        best = ", ".join(f"{name} {np.nanmin(self.results_[name]):.4g}" for name in bounds)
        raise ValueError(
            f"No network meets {bounds}. The best found: {best}. "
            "Loosen the bound, or search for longer."
        )
