"""Multilayer perceptrons that need no tuning: several small ones, trained together and averaged."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from jaxnn import population
from jaxnn._runtime import draws
from jaxnn.core import checks
from jaxnn.estimators.base import SoftClassifier, is_auto, parameters
from jaxnn.estimators.ensembles import Ensemble, EnsembleRegressor
from jaxnn.tabular import ensemble, recipe
from jaxnn.tabular.encoding import TableEncoder
from jaxnn.tabular.recipe import Recipe
from jaxnn.tabular.targets import Numbers
from jaxnn.training.run_state import History


@parameters
class BaseMLP(Ensemble):
    """See `MLPClassifier` and `MLPRegressor`.

    Args:
        hidden_layer_sizes: the units in each hidden layer. "auto" is (64, 64, 64).
        activation: a name or a function, or one for each layer. "auto" is SELU for classes and SiLU
            for numbers.
        n_members: how many networks are averaged. Each holds out other rows.
        learning_rate_init: Adam's peak rate for a layer of 64 inputs.
        alpha: decoupled weight decay: each step shrinks the weights by the rate times `alpha`.
        dropout: the share of hidden outputs dropped, until it fades in the second half of training.
        waves: the periodic features that each numeric column gets; 0 is a plain perceptron.
        batch_size: rows for each step.
        max_iter: the epochs. "auto" is more on small tables and fewer on large ones.
        early_stopping: whether each member holds rows out, and keeps its best epoch on them.
        scoring: one of scikit-learn's names or scorers, which then picks that epoch.
        validation_fraction: the share of rows that each holds out.
        n_iter_no_change: stop a member after this many epochs with no better score; None for never.
        random_state: fixes the result on the same devices.
        verbose: whether to show a progress bar.

    Attributes:
        network_: a tuple of `mlp.MLP`, one for each member.
        n_weights_: the weights of all members together.
        history_: a tuple of `backprop.History`, one for each member.
        n_iter_: the epochs run.
    """

    hidden_layer_sizes: Any = "auto"
    activation: Any = "auto"
    _: dataclasses.KW_ONLY
    n_members: int = 8
    learning_rate_init: float | str = "auto"
    alpha: float = Recipe.decay
    dropout: float = Recipe.dropout
    waves: int | str = "auto"
    batch_size: int | str = "auto"
    max_iter: int | str = "auto"
    early_stopping: bool = True
    scoring: Any = None
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    random_state: Any = None
    verbose: bool = False

    def _settings(self) -> ensemble.Settings:
        """The parameters, checked under their own names."""

        def count(name: str, least: int = 1) -> int | None:
            return None if is_auto(getattr(self, name)) else self._count(name, least=least)

        sizes, rate = self.hidden_layer_sizes, self.learning_rate_init
        hidden = None if is_auto(sizes) else np.ravel(sizes).tolist()
        for units in hidden or ():
            checks.check_count(units, "Each of hidden_layer_sizes")
        checks.check_number(self.alpha, "alpha")
        if not is_auto(rate):
            checks.check_number(rate, "learning_rate_init", positive=True)
        return ensemble.Settings(
            hidden=hidden,
            activation=None if is_auto(self.activation) else self.activation,
            members=self._count("n_members"),
            rate=None if is_auto(rate) else float(rate),
            decay=self.alpha,
            dropout=self.dropout,
            waves=count("waves", least=0),
            batch_size=count("batch_size"),
            epochs=count("max_iter"),
            early_stopping=self.early_stopping,
            validation_fraction=self.validation_fraction,
            patience=None if self.n_iter_no_change is None else self._count("n_iter_no_change"),
            progress=bool(self.verbose),
        )

    def _width(self, encoder: TableEncoder) -> int:
        return ensemble.input_width(encoder.n_numbers, encoder.n_outputs, self._solver)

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
        """Trains the members.

        Args:
            X: a pandas or polars frame, an array or a list of rows.
            y: the target.
            sample_weight: one for each row.
            X_val, y_val: your own validation rows, in place of held-out ones.
            groups: a label for each row; the rows of a group are held out together.
        """
        problem, examples, encoder, target = self._read(X, y, sample_weight, groups, X_val, y_val)
        key, settings = self._key(), self._settings()
        trained, held = ensemble.fit_encoded(key, problem, settings, examples.groups)
        fitted = _records(trained.histories) | {"network_": trained.networks}
        fitted |= self._calibration(trained.networks, held, problem)
        self._adopt(examples.table, encoder, target_=target, **fitted)
        return self

    def _partial_fit(self, table: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        started = hasattr(self, "network_")
        examples = self._examples(self._checked(table) if started else table, y, sample_weight)
        if started:
            encoder, target = self.encoder_, self.target_
        else:
            encoder = self._fit_encoder(examples, is_whole=False)
            target = self._fit_target(examples, classes)
        if isinstance(target, Numbers):
            target = target.keeping_constants()
        task, key = self._task(encoder, target), self._key()
        chosen = self._settings().recipe(task)
        data = examples.encode(encoder, target, learns=started)

        runs = getattr(self, "runs_", None)
        if runs:
            nets = [run.params for run in runs]
        elif started:
            nets = [recipe.unfold_gains(net, task) for net in self.network_]
            chosen = dataclasses.replace(chosen, rate=chosen.rate / 10)  # these are trained already
        else:
            nets = [recipe.init(draws.fold(key, 0, i), chosen, task) for i in range(self.n_members)]
        settings = [recipe.settings(chosen, task, net, None) for net in nets]
        objectives, batch_size = (
            [s.pop("objective") for s in settings],
            self._count("batch_size", 64),
        )
        runs = runs or [
            population.start(
                draws.fold(key, 1, i), net, False, batch_size=batch_size, **settings[i]
            )
            for i, net in enumerate(nets)
        ]
        runs = population.resume(runs, objectives, data, epochs=1, progress=False)

        runs = tuple(runs[number] for number in ensemble.not_diverged(runs))
        fitted = _records([run.history for run in runs]) | {
            "network_": tuple(recipe.fold_gains(run.params) for run in runs),
            "runs_": runs,
        }
        if started:
            if hasattr(self, "intervals_"):
                del self.intervals_  # they were those of other weights
            self._set(target_=target, **fitted)
        else:
            self._adopt(examples.table, encoder, target_=target, **fitted)
        return self


def _records(histories: Sequence[History]) -> dict[str, Any]:
    return {"history_": tuple(histories), "n_iter_": max(len(h.loss) for h in histories)}


@parameters
class MLPRegressor(EnsembleRegressor, BaseMLP):
    """Predicts one or several numbers. `BaseMLP` has the other parameters.

    Args:
        loss: "squared_error" predicts the mean, "absolute_error" the median and "quantile" that
            quantile. "huber" is squared for small misses and absolute for large ones.
        quantile: for that loss, the share of targets that lie below the predictions.
        solver: "adam"; "lm" for Levenberg-Marquardt; or "bayesian" for that with Bayesian
            regularisation, which holds no rows out. The last two train plain perceptrons, by
            default of 12 tanh units, and have no use for a rate, `alpha`, dropout, waves or
            batches.

    >>> from sklearn.datasets import make_friedman1
    >>> X, y = make_friedman1(400, random_state=0)
    >>> model = MLPRegressor(random_state=0).fit(X[:300], y[:300])
    >>> bool(model.score(X[300:], y[300:]) > 0.9)
    True
    """

    _: dataclasses.KW_ONLY
    loss: str = "squared_error"
    quantile: float = 0.5
    solver: str = "adam"

    @available_if(lambda self: self.solver == "adam")
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One more epoch, on these rows. The first call fixes the scaling and the categories."""
        return self._partial_fit(X, y, sample_weight)


@parameters
class MLPClassifier(SoftClassifier, BaseMLP):
    """Predicts classes or several labels. `BaseMLP` has the other parameters.

    Args:
        class_weight: "balanced", or a dict from label to weight.

    >>> X = [[0, "off"], [0, "on"], [1, "off"], [1, "on"]]
    >>> MLPClassifier(random_state=0).fit(X, ["dark", "lit", "lit", "dark"]).predict(X).tolist()
    ['dark', 'lit', 'lit', 'dark']
    """

    class_weight: Any = dataclasses.field(default=None, kw_only=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One more epoch, on these rows.

        The first call fixes the scaling and the categories, and needs all `classes`.
        """
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit cannot balance classes it has not seen. Give class_weight as a dict."
            )
        if classes is None and not hasattr(self, "network_") and np.ndim(y) < 2:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return self._partial_fit(X, y, sample_weight, classes)
