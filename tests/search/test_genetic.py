import dataclasses
import itertools
import os
import signal
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxnn
from jaxnn import genetic, losses, mlp
from jaxnn.population import Executor
from jaxnn.search import racing, spaces
from jaxnn.tabular import holdout, recipe
from tests.helpers import KEY, REGRESSION, assert_close, blobs, curve

SPACE = genetic.MLPSpace(depth=(1, 2), width=(1, 16), waves=0)
X, Y = blobs(150)


def search(data=(X, Y), key=KEY, **settings):
    defaults = {
        "loss": losses.cross_entropy,
        "space": SPACE,
        "generations": 3,
        "population_size": 8,
        "epochs": 30,
        "folds": 1,
    }
    return genetic.search(key, data, **defaults | settings)


def assert_same(a, b):
    assert a.columns() == b.columns()
    assert_close([trial.networks for trial in a.trials], [trial.networks for trial in b.trials])


@pytest.fixture(scope="module")
def found():
    return search()


def test_the_result_holds_a_true_front(found):
    front = found.front
    assert len(found.trials) == 24 and found.ended_by == "generations"
    for trial in found.trials:
        assert any(f.size <= trial.size and f.error <= trial.error for f in front)
    assert all(a.size < b.size and a.error > b.error for a, b in itertools.pairwise(front))
    assert all(trial.size == jaxnn.count_weights(trial.network) for trial in front)
    assert found.smallest(0) is found.best and found.smallest(1) is front[0].network
    x, y = blobs(300, seed=1)
    assert np.mean(found.predict(x) != y) < 0.1
    assert str(front[-1].size) in str(found)


def test_training_goes_where_it_matters(found):
    epochs = {
        outcome: {t.epochs for t in found.trials if t.outcome == outcome}
        for outcome in ("dropped", "finished")
    }
    assert epochs == {"dropped": {6, 14}, "finished": {30}}
    assert any(trial.inherited for trial in found.trials)
    assert len({tuple(trial.candidate.items()) for trial in found.trials}) == 24


def test_the_key_fixes_the_result_whatever_the_labels_or_threads(found, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    names = np.array(["ant", "bee", "cat"])
    named = search((X.tolist(), names[Y]))
    assert_same(named, found)
    assert (named.predict(X) == names[found.predict(X)]).all()
    assert (
        search(key=np.array([1, 1], np.uint32), generations=1).columns()["rate"]
        != found.columns()["rate"][:8]
    )


def test_errors_and_networks_are_in_the_users_units():
    def in_units(x, y):
        return x * [1e-9, 1, 1e6] + [0, 1.7e9, 0], 5e4 + 1e3 * y

    data, (x, y) = in_units(*curve(240, dtype=float)), in_units(*curve(100, seed=1, dtype=float))
    found = search(data, valid=(x, y), loss=losses.squared_error, epochs=90, generations=2)
    for trial in found.front:
        rmse = np.sqrt(np.mean((np.ravel(mlp.apply(trial.network, x)) - y) ** 2))
        assert rmse / data[1].std() == pytest.approx(trial.error, rel=1e-3)
    assert found.front[-1].error < 0.3


def test_a_users_loss_in_large_units_and_a_frame_of_mixed_types():
    def pinball(outputs, targets):
        return jnp.maximum(0.9 * (targets - outputs), 0.1 * (outputs - targets))

    table = np.array([[row[0], row[1] > 0] for row in X.tolist()], object)
    y = 3e5 + 1e4 * (X[:, 0] + X[:, 2])
    found = search((table, y), loss=pinball, generations=1)
    assert 0.75 < np.mean(found.predict(table)[:, 0] > y) < 0.98


def test_whole_number_targets_are_not_taken_for_rare_classes():
    (fold,) = holdout.split_data(KEY, REGRESSION, (X, np.arange(150)), None, None, 1, 0.2)
    assert len(fold.valid) == 30


def test_xor_and_multi_label_targets():
    x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
    y = np.column_stack([x[:, 0] ^ x[:, 1], x[:, 0] & x[:, 1]])
    found = search((x, y), loss=losses.binary_cross_entropy, epochs=None, folds=None, generations=1)
    assert ((found.predict(x) > 0) == y).all()


def test_the_space_can_be_restricted_and_spent():
    space = genetic.MLPSpace(
        depth=2,
        width=(3, 5),
        equal_widths=True,
        activation="tanh",
        rate=0.01,
        decay=0,
        dropout=0,
        waves=0,
    )
    found = search(space=space, population_size=2, generations=5)
    assert found.ended_by == "space" and sorted(found.columns()["width"]) == [3, 4, 5]
    assert found.best.sizes[1] == found.best.sizes[2] and found.best.activations[:2] == (
        "tanh",
        "tanh",
    )


def test_a_wider_child_inherits_its_parents_function_and_a_narrower_its_strongest_units():
    task = recipe.task(losses.squared_error, 3, 3, 1)

    def net(hidden, waves):
        return recipe.init(
            KEY, dataclasses.replace(recipe.default(task, hidden), waves=waves), task
        )

    parent = mlp.with_layer(net((4, 3), 1), -1, weights=np.array([[1, 0, -2]], "f"))
    for child in (net((6, 5), 2), net((4, 2), 1)):
        assert_close(mlp.apply(spaces.inherit_units(parent, child), X), mlp.apply(parent, X), 1e-5)
    assert spaces.inherit_units(parent, net((2, 8, 3), 0)).sizes == (3, 2, 8, 3, 1)


def polynomial_space(rates):
    def objective(coefficients, batch, key):
        return jnp.mean((jnp.polyval(coefficients, batch["x"]) - batch["y"]) ** 2), None

    return genetic.Space(
        {"terms": genetic.Integer(1, 4), "rate": genetic.Choice(rates)},
        init=lambda key, genes: jax.random.normal(key, (genes["terms"],)) / 10,
        objective=objective,
        settings=lambda genes, params, steps: {"rate": genes["rate"], "optimizer": optax.sgd},
    )


PARABOLA = {"x": np.linspace(-1, 1, 80, dtype="f"), "y": 3 * np.linspace(-1, 1, 80, dtype="f") ** 2}


def test_a_users_model_and_candidates_that_diverge():
    found = search(
        PARABOLA, loss=None, space=polynomial_space([0.3, 1e3]), epochs=60, checkpoint="own"
    )
    assert_close(found.smallest(0.01), np.array([3, 0, 0]), 0.01)
    assert [t.outcome == "diverged" for t in found.trials] == [
        t.candidate["rate"] > 1 for t in found.trials
    ]
    assert "4 diverged" in str(found)
    assert_same(
        search(
            PARABOLA, loss=None, space=polynomial_space([0.3, 1e3]), epochs=60, checkpoint="own"
        ),
        found,
    )
    with pytest.raises(ValueError, match="All 4 candidates diverged"):
        search(PARABOLA, loss=None, space=polynomial_space([1e3]))


def test_a_candidate_over_the_limit_is_never_trained_or_returned():
    trained, space = [], polynomial_space([0.3])

    def settings(genes, params, steps):
        trained.append(genes["terms"])
        return space.settings(genes, params, steps)

    from_zero = dataclasses.replace(
        space, init=lambda key, genes: np.zeros(genes["terms"], "f"), settings=settings
    )
    found = search(PARABOLA, loss=None, space=from_zero, max_weights=3, epochs=60)
    assert sorted(trained) == [1, 2, 3] and found.ended_by == "space"
    assert_close(found.best, np.array([3, 0, 0]), 0.01)
    with pytest.raises(ValueError, match="no network within max_weights=5"):
        search(PARABOLA, loss=None, space=space, size=lambda params: 9 * len(params), max_weights=5)


def interrupt_call(monkeypatch, number):
    """Sends a real Ctrl-C while the trainer is in its so-manieth call."""
    advance, calls = Executor.advance, itertools.count(1)

    def interrupted(self, jobs, deadline, on_progress):
        once = threading.Lock()

        def send(share):
            if once.acquire(blocking=False):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        return advance(self, jobs, deadline, send if next(calls) == number else on_progress)

    monkeypatch.setattr(Executor, "advance", interrupted)


def test_ctrl_c_keeps_the_best_and_a_resume_equals_an_unbroken_run(found, monkeypatch, ctrl_c):
    interrupt_call(monkeypatch, len(racing.RUNGS) + 2)
    with pytest.warns(UserWarning, match="Interrupted"):
        partial = search(checkpoint="search")
    assert partial.ended_by == "interrupt" and "cut short" in partial.columns()["outcome"]
    assert partial.front[-1].error <= min(found.columns()["error"][:8])
    assert_same(search(checkpoint="search"), found)
    assert (
        search(checkpoint="search", generations=4).columns()["error"][:24]
        == found.columns()["error"]
    )


def test_ctrl_c_before_any_candidate_is_an_error(monkeypatch, ctrl_c):
    monkeypatch.setattr(Executor, "advance", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt, match="before any network"):
        search()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"data": (X[::-1], Y)}, "data"),
        ({"key": np.array([1, 1], np.uint32)}, "random key"),
        ({"space": dataclasses.replace(SPACE, depth=1)}, "genes"),
        ({"epochs": 15}, "epochs"),
    ],
)
def test_a_checkpoint_from_another_search_is_refused_and_kept(change, named):
    search(generations=1, checkpoint="search")
    before = Path("search").read_bytes()
    with pytest.raises(ValueError, match=f"made with other {named}"):
        search(checkpoint="search", **change)
    assert Path("search").read_bytes() == before


def test_a_checkpoint_from_another_loss_is_refused():
    search(curve(), loss=losses.squared_error, generations=1, checkpoint="search")
    with pytest.raises(ValueError, match="made with other data, functions"):
        search(curve(), loss=losses.huber, generations=1, checkpoint="search")


def test_a_bad_checkpoint_path_fails_before_training(monkeypatch):
    monkeypatch.delattr(Executor, "advance")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        search(checkpoint="nowhere/search")
    Path("thesis.txt").write_text("years of work")
    with pytest.raises(ValueError, match="not written by jaxnn"):
        search(checkpoint="thesis.txt")
    assert Path("thesis.txt").read_text() == "years of work"


def test_a_disk_that_fills_up_costs_neither_the_search_nor_the_old_checkpoint(found, monkeypatch):
    calls, sync = itertools.count(), os.fsync

    def fill_up(file):
        if next(calls) > 1:
            raise OSError(28, "No space left on device")
        sync(file)

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.warns(UserWarning, match="No space left"):
        assert_same(search(checkpoint="search"), found)
    assert os.listdir() == ["search"] and len(jaxnn.load("search")["trials"]) == 8


def test_a_time_limit_ends_the_search(found):
    timed = search(generations=None, max_time=1.5)
    assert timed.ended_by == "time" and timed.front[-1].error < 0.3


def test_no_time_at_all_gives_a_model_or_says_so(found, monkeypatch):
    monkeypatch.setattr("jaxnn.search.generations.GRACE", 60)
    assert [trial.outcome for trial in search(max_time=1e-6).trials] == ["finished"]
    monkeypatch.setattr("jaxnn.search.generations.GRACE", 0)
    with pytest.raises(TimeoutError, match="before any network"):
        search(max_time=1e-6)


def test_the_bar_is_quiet_unless_asked_for(capsys):
    search(generations=1)
    assert capsys.readouterr() == ("", "")
    search(generations=1, progress=True)
    assert "best error" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data": (np.where(X > 4, np.inf, X), Y)}, r"inf at row \d+, column \d"),
        ({"data": (X, np.where(Y == 1, np.nan, Y))}, "target y has a gap .* in row 50"),
        ({"data": (X, Y[:9])}, "equal lengths"),
        ({"data": (X[:0], Y[:0])}, "no rows"),
        ({"data": (X, 0 * Y)}, "one class"),
        ({"data": (X, X[:, 0])}, "fractions"),
        ({"valid": (X, Y + 1)}, r"labels \[3\], which are not among the classes"),
        ({"loss": None}, "Pass either a loss"),
        ({"max_time": -1}, "max_time"),
        ({"generations": 0}, "generations"),
        ({"groups": [1, 2]}, "groups"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        search(**settings)
