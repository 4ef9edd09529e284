"""Multilayer perceptrons that need no tuning: several small ones, trained together and averaged."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from jaxnn.core import checks, draws
from jaxnn.core.arrays import round_up
from jaxnn.core.progress import ProgressBar
from jaxnn.core.splits import Split
from jaxnn.estimators import ensembles
from jaxnn.estimators.base import Regressor, SoftClassifier, is_auto, parameters
from jaxnn.estimators.ensembles import Ensemble
from jaxnn.networks import mlp
from jaxnn.networks.mlp import MLP
from jaxnn.tabular import holdout
from jaxnn.tabular.ensembles import calibrated
from jaxnn.tabular.targets import Numbers
from jaxnn.training import population, recipe
from jaxnn.training.chunks import Job
from jaxnn.training.recipe import Recipe, Task
from jaxnn.training.trainer import Trainer

_SPARE_INPUTS = 8  # folds differ in their rare categories; rounded up, they share a program
_LM_PATIENCE = 25


def _without_spare_inputs(net: MLP, used: int) -> MLP:
    net = recipe.fold_gains(net)
    weights = np.delete(net.layers[0].weights, slice(used, net.sizes[0]), axis=1)
    return mlp.with_layer(net, 0, weights=weights)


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
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    random_state: Any = None
    verbose: bool = False

    def _recipe(self, task: Task) -> Recipe:
        sizes = self.hidden_layer_sizes
        hidden = recipe.default(task).hidden if is_auto(sizes) else tuple(np.ravel(sizes).tolist())
        for units in hidden:
            checks.check_count(units, "Each of hidden_layer_sizes")
        checks.check_count(self.n_members, "n_members")
        checks.check_number(self.alpha, "alpha")
        checks.check_number(self.dropout, "dropout", below=1)
        made = recipe.default(task, hidden)
        if not is_auto(self.activation):
            each = isinstance(self.activation, tuple | list)
            made = dataclasses.replace(
                made,
                activations=tuple(self.activation) if each else (self.activation,) * len(hidden),
            )
        if not is_auto(self.learning_rate_init):
            checks.check_number(self.learning_rate_init, "learning_rate_init", positive=True)
            made = dataclasses.replace(made, rate=float(self.learning_rate_init))
        waves = self._count("waves", made.waves, least=0)
        return dataclasses.replace(
            made, decay=float(self.alpha), dropout=float(self.dropout), waves=waves
        )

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
        examples, own_valid, encoder, target = self._read(X, y, sample_weight, groups, X_val, y_val)
        spare = _SPARE_INPUTS if self.solver == "adam" else 1
        width = encoder.n_numbers + round_up(encoder.n_outputs - encoder.n_numbers, spare)
        task, key = ensembles.task_for(encoder, target, width, self.solver), self._key()
        chosen = self._recipe(task)
        checks.check_number(self.validation_fraction, "validation_fraction", positive=True, below=1)
        if self.n_iter_no_change is not None:
            checks.check_count(self.n_iter_no_change, "n_iter_no_change")
        batch_size = self._count("batch_size", recipe.batch_size(len(examples.y)))
        epochs = self._count("max_iter", recipe.epochs(len(examples.y), self.solver))

        data = examples.encode(encoder, target, width)
        valid = own_valid.encode(encoder, target, width) if own_valid else None
        task = recipe.with_trend(task, data) if chosen.waves else task
        if (self.early_stopping and self.solver != "bayesian") or valid:
            splits = holdout.split_data(
                draws.fold(key, 0),
                task.validation,
                data,
                valid,
                examples.groups,
                self.n_members,
                self.validation_fraction,
            )
        else:
            splits = [Split(np.arange(len(examples.y), dtype=np.int32), None)] * self.n_members
        jobs = [
            recipe.job(
                draws.fold(key, 1, number),
                chosen,
                task,
                split,
                epochs,
                batch_size,
                patience=self.n_iter_no_change or (_LM_PATIENCE if self.solver == "lm" else None),
            )
            for number, split in enumerate(splits)
        ]
        with ProgressBar(bool(self.verbose), "Training") as bar:
            Trainer(data, valid).advance(jobs, on_progress=bar.advance)

        jobs = [jobs[number] for number in ensembles.sound([job.run for job in jobs])]
        nets = tuple(_without_spare_inputs(job.run.params, encoder.n_outputs) for job in jobs)
        splits = [Split(job.rows, job.valid_rows) for job in jobs]
        nets = calibrated(nets, splits, data, valid, task)
        self._adopt(examples.table, encoder, target_=target, network_=nets, **_records(jobs))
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
        task, key = ensembles.task_for(encoder, target), self._key()
        chosen = self._recipe(task)
        data = examples.encode(encoder, target, learns=started)

        runs = getattr(self, "runs_", None)
        if runs:
            nets = [run.params for run in runs]
        elif started:
            nets = [recipe.unfold_gains(net, task) for net in self.network_]
            chosen = dataclasses.replace(chosen, rate=chosen.rate / 10)  # these are trained already
        else:
            nets = [recipe.init(draws.fold(key, 0, i), chosen, task) for i in range(self.n_members)]
        jobs, batch_size = [], self._count("batch_size", 64)
        for number, net in enumerate(nets):
            settings = recipe.settings(chosen, task, net, None) | {"batch_size": batch_size}
            objective, own_key = settings.pop("objective"), draws.fold(key, 1, number)
            run = runs[number] if runs else population.start(own_key, net, False, **settings)
            jobs.append(Job(run, int(run.epochs) + 1, objective))
        Trainer(data).advance(jobs)

        jobs = [jobs[number] for number in ensembles.sound([job.run for job in jobs])]
        fitted = _records(jobs) | {
            "network_": tuple(recipe.fold_gains(job.run.params) for job in jobs),
            "runs_": tuple(job.run for job in jobs),
        }
        if started:
            self._set(target_=target, **fitted)
        else:
            self._adopt(examples.table, encoder, target_=target, **fitted)
        return self


def _records(jobs: list[Job]) -> dict[str, Any]:
    return {
        "history_": tuple(job.run.history for job in jobs),
        "n_iter_": max(int(job.run.epochs) for job in jobs),
    }


@parameters
class MLPRegressor(Regressor, BaseMLP):
    """Predicts one or several numbers. `BaseMLP` has the other parameters.

    Args:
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

    solver: str = dataclasses.field(default="adam", kw_only=True)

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
