"""What a population takes and gives: solvers, stacked members, columns, a bar, and ensembles."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxnn
from jaxnn import ensemble, genetic, losses, marquardt, mlp, population
from jaxnn.estimators import MLPClassifier, MLPRegressor
from jaxnn.estimators.base import key_from
from jaxnn.population import grouping, placement
from tests.helpers import KEY, REGRESSION, assert_close, blobs, curve

DATA = curve(50)
MARQUARDT = population.Marquardt()


def test_marquardts_members_train_as_they_would_alone(x64):
    (x, y), weights = curve(50, dtype=float), np.linspace(0.5, 2, 50)
    nets = [mlp.init(KEY, sizes, "tanh") for sizes in [(3, 3, 1), (3, 2, 1)]]
    rows, decays = [np.arange(40), np.arange(5, 38)], [0.01, 0.3]
    shared = {"valid": (x[40:], y[40:]), "epochs": 4}
    runs = population.fit(
        KEY, REGRESSION, nets, (x, y, weights), rows=rows, decay=decays, solver=MARQUARDT, **shared
    )
    for run, net, own, decay in zip(runs, nets, rows, decays, strict=True):
        alone = marquardt.fit(mlp.apply, net, (x[own], y[own], weights[own]), decay=decay, **shared)
        assert_close((run.params, run.history), (alone.params, alone.history), 1e-8)


def test_a_solver_refuses_what_it_cannot_train():
    net = mlp.init(KEY, (3, 2, 1))
    with pytest.raises(ValueError, match="Marquardt minimises"):
        population.fit(
            KEY, losses.supervised(mlp.apply, losses.huber), [net], DATA, solver=MARQUARDT
        )
    with pytest.raises(ValueError, match="not started by Backprop"):
        population.resume([population.start(KEY, net, False, solver=MARQUARDT)], REGRESSION, DATA)
    with pytest.raises(ValueError, match=r"solver must be population\.Backprop"):
        population.fit(KEY, REGRESSION, [net], DATA, solver="lm")


def test_stacked_members_train_as_a_list_does_and_make_a_frame(capsys):
    keys = jax.random.split(jax.random.key(0), 3)
    stacked = jax.vmap(lambda key: mlp.init(key, (3, 4, 1)))(keys)
    objective = losses.supervised(mlp.apply, losses.squared_error, metric=losses.absolute_error)
    settings = {"rate": [0.01, 0.02, 0.03], "epochs": [2, 3, 1]}
    runs = population.fit(KEY, objective, stacked, DATA, progress=True, **settings)
    assert "100%" in capsys.readouterr().err
    listed = population.fit(
        KEY, objective, [mlp.init(k, (3, 4, 1)) for k in keys], DATA, **settings
    )
    assert_close(runs, listed, 1e-6)
    assert not capsys.readouterr().err
    frame = pd.DataFrame(population.columns(runs))
    assert frame[["rate", "epochs"]].to_dict("list") == settings and "decay" not in frame
    assert frame.loc[1, ["hidden", "status", "batch_size"]].tolist() == [(4,), "EPOCH_LIMIT", 32]
    assert frame.aux.tolist() == frame.error.tolist() == [run.history.error[-1] for run in runs]
    with pytest.raises(ValueError, match="first axis of every array"):
        population.fit(KEY, objective, mlp.init(KEY, (3, 4, 1)), DATA)


def test_an_executor_leaves_its_jobs_as_they_were():
    job = population.Job(population.start(KEY, mlp.init(KEY, (3, 4, 1)), False), 2, REGRESSION)
    (later,) = population.Executor(DATA).advance([job])
    assert (job.run.epochs, later.run.epochs) == (0, 2)


def test_the_schedulers_costs_do_not_decide_a_searchs_epochs(monkeypatch):
    def epochs():
        space = genetic.MLPSpace(depth=1, width=(40, 64), activation="relu", waves=0)
        settings = {"generations": 1, "population_size": 2, "folds": 1, "batch_size": 8}
        found = genetic.search(KEY, curve(900), loss=losses.squared_error, space=space, **settings)
        return found.columns()["epochs"]

    usual, slow = epochs(), grouping.Machine(7e5, 300.0, 25.0, 1e-3, 6e-2, 2**22, 64)
    monkeypatch.setattr(grouping, "CPU", slow)
    assert placement.machine(jax.devices()[0]) is slow
    assert epochs() == usual and 15 < max(usual) < 300


def test_the_functions_give_the_estimators_ensemble():
    (x, y), key = blobs(), key_from(0)
    x, labels = x * [1, 100, 0.01] + 50, np.array(["c", "a", "b"])[y]
    trained = ensemble.fit(key, (x, labels), loss=losses.cross_entropy, members=2, epochs=5)
    model = MLPClassifier(n_members=2, max_iter=5, random_state=0).fit(x, labels)
    jaxnn.save("ensemble", trained)
    assert jaxnn.load("ensemble").classes.tolist() == model.classes_.tolist()
    assert_close(ensemble.apply(trained, x), model.predict_proba(x), 1e-5)

    x, y = curve(80)
    settings = {"members": 2, "epochs": 3, "solver": MARQUARDT}
    trained = ensemble.fit(key, (x, 1000 * y), loss=losses.squared_error, **settings)
    model = MLPRegressor(n_members=2, max_iter=3, solver="lm", random_state=0).fit(x, 1000 * y)
    found = jax.jit(ensemble.apply)(trained, x)[:, 0]
    np.testing.assert_allclose(found, model.predict(x), atol=0.01)
