"""Estimators that find their own architecture by the genetic search."""

import dataclasses
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from jaxnn._runtime import draws
from jaxnn._runtime.records import Key
from jaxnn.core import samples
from jaxnn.estimators.base import SoftClassifier, parameters
from jaxnn.estimators.ensembles import Ensemble, EnsembleRegressor
from jaxnn.estimators.perceptrons import BaseMLP, MLPClassifier, MLPRegressor
from jaxnn.networks.mlp import MLP
from jaxnn.search import genetic, grading, spaces
from jaxnn.search.results import Result, Trial
from jaxnn.search.settings import Settings
from jaxnn.search.spaces import MLPSpace, SparseSpace
from jaxnn.tabular import intervals
from jaxnn.tabular.encoding import TableEncoder
from jaxnn.tabular.intervals import Intervals
from jaxnn.tabular.problems import Problem
from jaxnn.tabular.targets import Numbers

_MEASURED_ROWS = 20_000
_INTERVAL_ROWS, _NOISE_INPUTS = 2048, 16  # few, since each network on the front is calibrated
_LM_SPACE, _LM_EPOCHS = MLPSpace(depth=(1, 2), width=(1, 16), activation=("tanh", "silu")), 60


def _measure_front(
    found: Result, problem: Problem, encoder: TableEncoder, target: Numbers
) -> tuple[dict[str, list[float]], list[Intervals]]:
    """Each regressor's validation RMSE and largest miss, in the target's units; and intervals."""
    numbers, data = found.front_numbers, problem.valid or problem.data
    assert found.valid_rows is not None
    sample = samples.rows(len(data[0]), _MEASURED_ROWS)
    rows = np.union1d(sample, found.valid_rows)
    nets = [found.trials[number].network for number in numbers]
    outputs = grading.outputs(nets, data[0][rows])
    largest = np.abs(outputs - data[1][rows]).max(axis=1)

    held_out = outputs[:, np.searchsorted(rows, found.valid_rows)]
    x, y, *weighted = (part[found.valid_rows] for part in data)
    rmse = np.sqrt(np.average((held_out - y) ** 2, 1, *weighted))
    columns = np.full((2, len(found.trials)), np.nan)
    columns[:, numbers] = (np.array([rmse, largest]) * target.spread).max(axis=2)

    calibrations = []
    if problem.valid or len(x) < len(data[0]):  # else they are the training rows
        for net, predictions in zip(nets, held_out, strict=True):
            parts = predictions, x[:, _narrowed(net, encoder)[2][:_NOISE_INPUTS]], y, *weighted
            calibrations.append(intervals.fit(*(samples.take(p, _INTERVAL_ROWS) for p in parts)))
    return {"rmse": columns[0].tolist(), "max_error": columns[1].tolist()}, calibrations


def _intervals_of(place: int, front_intervals: list[Intervals] | None) -> dict[str, Intervals]:
    return {"intervals_": front_intervals[place]} if front_intervals else {}


def _front_only(found: Result) -> Result:
    """The result without the networks that an estimator cannot give."""
    front = set(found.front_numbers)
    trials = tuple(
        dataclasses.replace(trial, networks=trial.networks[: int(number in front)])
        for number, trial in enumerate(found.trials)
    )
    return dataclasses.replace(found, trials=trials)


def _narrowed(net: MLP, encoder: TableEncoder) -> tuple[MLP, TableEncoder, np.ndarray]:
    """The network, an encoder of only the columns that it reads, and which outputs that keeps."""
    if net.used is None:
        return net, encoder, np.arange(encoder.n_outputs)
    encoder, outputs = encoder.narrowed(net.used_inputs)
    return dataclasses.replace(net, used=tuple(net.used[i] for i in outputs)), encoder, outputs


@parameters
class BaseGeneticSearch(Ensemble):
    """See `GeneticSearchClassifier` and `GeneticSearchRegressor`.

    `fit` trains an ensemble of dense networks, which `predict` averages, and evolves sparse ones at
    every size, which `best_within` and `smallest` give. Ctrl-C ends it early, with the best so far.

    Args:
        max_time: the budget in seconds, compilation included.
        generations: the budget otherwise; by default 20, or no limit if there is a `max_time`.
        max_weights: no larger network is returned, and the effort goes to those within it.
            `predict` then uses the best single network.
        size: your own measure of a network's size, such as `genetic.count_inputs`, for the front
            and for `max_weights`. By default it is the number of nonzero weights and biases.
        population_size: the candidates in a generation; by default 64.
        space: a `genetic.SparseSpace` with other activations or operators; or a `genetic.MLPSpace`,
            to search dense networks alone, by default in 6 generations of 16.
        max_iter: the epochs of each dense network; by default set by its cost.
        scoring: one of scikit-learn's names or scorers. It then chooses the ensemble's recipes and
            epochs, and ranks the front.
        checkpoint: a file that is written after each generation, and resumed from if it exists.
        random_state: fixes the result on the same devices, unless `max_time` cuts in. With a
            `checkpoint`, None counts as 0.
        verbose: whether to show a progress bar; by default only on a terminal or in a notebook.

    Attributes:
        network_: a tuple of `mlp.MLP`, whose predictions are averaged.
        n_weights_: the nonzero weights of all those together.
        used_features_: the columns that they need.
        results_: a dict of columns, with one row for each candidate.
        search_: the `genetic.Result`; printing it shows the front. Its networks work on encoded
            rows and targets, so use `best_within` or `smallest` to predict with one.
    """

    _single: ClassVar[type[BaseMLP]]
    if TYPE_CHECKING:  # at run time these would become parameters
        search_: Result = dataclasses.field(init=False)
        results_: dict[str, list[Any]] = dataclasses.field(init=False)
        search_encoder_: TableEncoder = dataclasses.field(init=False)

    _: dataclasses.KW_ONLY
    max_time: float | None = None
    generations: int | None = None
    max_weights: float | None = None
    size: Callable[[MLP], float] | None = None
    population_size: int | None = None
    space: SparseSpace | MLPSpace | None = None
    max_iter: int | None = None
    scoring: Any = None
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
        space, epochs = self.space, self.max_iter
        if not self._solver.takes_batches:
            if isinstance(space, SparseSpace):
                raise ValueError("Connections evolve only with solver='adam'. Pass an MLPSpace.")
            space, epochs = space or _LM_SPACE, _LM_EPOCHS if epochs is None else epochs
        settings = Settings(
            generations=self.generations,
            max_time=self.max_time,
            max_weights=self.max_weights,
            size=self.size,
            population_size=self.population_size,
            epochs=epochs,
            checkpoint=self.checkpoint,
            progress=self.verbose,
        )
        problem, examples, encoder, target = self._read(X, y, sample_weight, groups, X_val, y_val)
        settings = dataclasses.replace(settings, groups=examples.groups)
        found = _front_only(
            genetic.search_table(self._key(), problem, space, settings, with_ensemble=True)
        )

        fitted: dict[str, Any] = {"target_": target, "results_": found.columns()}
        if isinstance(target, Numbers):
            measured, fitted["front_intervals_"] = _measure_front(found, problem, encoder, target)
            fitted["results_"] |= measured
        if self.max_weights is None:
            # No member learnt from the user's own validation rows.
            own = problem.valid and [np.arange(len(problem.valid[0]))] * len(found.ensemble)
            fitted |= self._calibration(found.ensemble, own or found.held_rows, problem)
            fitted["network_"] = found.ensemble
        else:
            fitted["search_encoder_"] = encoder
            net, encoder, _ = _narrowed(found.best, encoder)
            fitted |= {"network_": (net,)} | _intervals_of(-1, fitted.get("front_intervals_"))
        found = dataclasses.replace(found, held_rows=())
        self._adopt(examples.table, encoder, search_=found, **fitted)
        return self

    def best_within(self, max_weights: float) -> Any:
        """The best network of at most this size, as a fitted `MLPClassifier` or `MLPRegressor`.

        Raises:
            ValueError: if every network is larger. It gives the smallest size.
        """
        check_is_fitted(self)
        return self._as_estimator(self.search_.best_trial_within(max_weights))

    def _as_estimator(self, trial: Trial) -> Any:
        net, encoder, _ = _narrowed(trial.network, getattr(self, "search_encoder_", self.encoder_))
        own = self.get_params(deep=False)
        shared = ("class_weight", "loss", "quantile", "random_state", "scoring", "solver")
        settings = {name: own[name] for name in shared if name in own}
        if "depth" in trial.candidate:  # it comes from an MLPSpace, and has a recipe
            chosen = spaces.as_recipe(trial.candidate)
            settings |= {
                "activation": chosen.activations,
                "learning_rate_init": chosen.rate,
                "alpha": chosen.decay,
                "dropout": chosen.dropout,
                "waves": chosen.waves,
            }
        elif net.sparse:
            settings |= {"alpha": 0.0, "dropout": 0.0, "waves": 0}  # for `partial_fit`
        single = self._single(net.sizes[1:-1], n_members=1, **settings)
        inherited = ("target_", "n_features_in_", "feature_names_in_")
        single._set(**{name: getattr(self, name) for name in inherited if hasattr(self, name)})
        single._set(network_=(net,), encoder_=encoder, n_iter_=trial.epochs)
        place = [each is trial for each in self.search_.front].index(True)
        single._set(**_intervals_of(place, getattr(self, "front_intervals_", None)))
        return single

    @property
    def n_iter_(self) -> int:
        """The generations run."""
        return max(trial.generation for trial in self.search_.trials) + 1


@parameters
class GeneticSearchClassifier(SoftClassifier, BaseGeneticSearch):
    """Predicts classes or several labels. `BaseGeneticSearch` has the other parameters.

    Args:
        class_weight: "balanced", or a dict from label to weight.
    """

    _single = MLPClassifier

    class_weight: Any = dataclasses.field(default=None, kw_only=True)

    def smallest(self, tolerance: float = 0.01) -> MLPClassifier:
        """The smallest network on the front that is good enough.

        Args:
            tolerance: how far its validation error rate and AUC may fall short of the best
                network's. One that the teacher expects to fall further short is passed over.
                With `scoring`, it is the share of the best one's score by which it may.
        """
        check_is_fitted(self)
        return self._as_estimator(self.search_.smallest_trial(tolerance))


@parameters
class GeneticSearchRegressor(EnsembleRegressor, BaseGeneticSearch):
    """Predicts one or several numbers. `BaseGeneticSearch` has the other parameters.

    Args:
        loss, quantile: as in `MLPRegressor`.
        solver: as in `MLPRegressor`. With "lm" or "bayesian", only the shape and the activations
            evolve, by default within two layers of 16 units.
    """

    _single = MLPRegressor

    _: dataclasses.KW_ONLY
    loss: str = "squared_error"
    quantile: float = 0.5
    solver: str = "adam"

    def smallest(
        self, tolerance: float = 0.01, *, rmse: float | None = None, max_error: float | None = None
    ) -> MLPRegressor:
        """The smallest network on the front that is good enough.

        Args:
            tolerance: how far its validation RMSE, over the target's deviation, may exceed the best
                network's. With `scoring`, it is the share of the best one's score that it may
                lose. It is not used if a bound is given.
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
        for number in self.search_.front_numbers:
            if all(self.results_[name][number] <= bound for name, bound in bounds.items()):
                return self._as_estimator(self.search_.trials[number])
        best = ", ".join(f"{name} {np.nanmin(self.results_[name]):.4g}" for name in bounds)
        raise ValueError(
            f"No network meets {bounds}. The best found: {best}. "
            "Loosen the bound, or search for longer."
        )
