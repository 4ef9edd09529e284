"""Elman, Jordan and NARX networks."""

import numpy as np
import pandas as pd
import pytest

import jaxnn
from jaxnn import backprop, losses, mlp, narx, recurrent
from jaxnn.estimators import NARXRegressor
from tests.helpers import KEY, call_rows, compiled

RNG = np.random.default_rng(0)
SMALL = {"output_delays": 2, "input_delays": 1, "n_restarts": 2, "random_state": 0}


def plant(samples, seed):
    """Narendra and Parthasarathy's third plant, with a second, delayed input."""
    u, y = np.random.default_rng(seed).uniform(-1, 1, (samples, 2)), np.zeros(samples)
    for t in range(1, samples):
        y[t] = y[t - 1] / (1 + y[t - 1] ** 2) + u[t, 0] ** 3 - u[t - 1, 1] / 2
    return pd.DataFrame(1e6 + 1e3 * u, columns=["pump", "valve"]), 5 + y


@pytest.fixture(scope="module")
def model():
    return NARXRegressor(**SMALL).fit(*map(list, zip(plant(150, 0), plant(100, 1), strict=True)))


@pytest.mark.parametrize("kind", ["elman", "jordan"])
def test_the_recurrence_is_its_formula_also_in_pieces(kind):
    net, x = recurrent.init(KEY, (2, 4, 3), kind, memory=0.3), RNG.normal(size=(6, 2))
    (first, last), context, expected = net.perceptron.layers, np.zeros(net.n_context), []
    for sample in x:
        h = np.tanh(first.weights @ np.r_[sample, context] + first.bias)
        expected.append(last.weights @ h + last.bias)
        context = h if kind == "elman" else 0.3 * context + expected[-1]
    state, early = recurrent.unroll(net, None, x[:3])
    np.testing.assert_allclose(
        np.r_[early, recurrent.unroll(net, state, x[3:])[1]], expected, atol=1e-5
    )


def test_backpropagation_through_time_learns_to_remember():
    x = RNG.normal(size=(64, 12, 1))
    y = np.pad(x, [(0, 0), (3, 0), (0, 0)])[:, :12]
    objective = losses.supervised(recurrent.apply, losses.squared_error)
    run = backprop.fit(
        KEY, objective, recurrent.init(KEY, (1, 8, 1)), (x, y), rate=0.02, epochs=200
    )
    assert run.history.loss[-1] < 0.01


def test_narx_reads_the_delays_it_names_one_step_ahead_and_free():
    net = narx.init(KEY, 2, 2, output_delays=(1, 3), input_delays=(0, 2))
    net = narx.NARX(net.perceptron, RNG.normal(0, 0.2, (2, 8)).astype("f"), (1, 3), (0, 2))
    u, y = RNG.normal(size=(2, 12, 2))

    def ahead(t, past):
        read = np.r_[past[t - 1], past[t - 3], u[t], u[t - 2]]
        return mlp.apply(net.perceptron, read) + net.linear @ read

    free = y.copy()
    for t in range(3, 12):
        free[t] = ahead(t, free)
    np.testing.assert_allclose(narx.simulate(net, u, y[:3]), free, atol=1e-5)
    for horizon, expected in ((1, [ahead(t, y) for t in range(3, 12)]), (None, free[3:])):
        x, targets, weights = narx.segments([(u, y)] * 2, 3, length=20, horizon=horizon)
        np.testing.assert_allclose(
            narx.apply(net, x)[weights > 0], np.ravel([expected] * 2), atol=1e-5
        )
        np.testing.assert_array_equal(targets[weights > 0], np.ravel([y[3:]] * 2))


def test_the_mean_of_deep_networks_is_one_network():
    nets = [mlp.init(np.array([0, i], np.uint32), (3, 2 + i, 4 - i, 2), "tanh") for i in range(3)]
    x = RNG.normal(size=(5, 3))
    np.testing.assert_allclose(
        mlp.apply(mlp.average(nets), x), np.mean([mlp.apply(n, x) for n in nets], 0), atol=1e-6
    )


def test_separate_records_give_a_model_that_simulates(model):
    u, y = plant(200, 2)
    free, ahead = model.simulate(u, y[:2]), model.predict(u, y)
    assert free.shape == ahead.shape == y.shape and free[:2].tolist() == y[:2].tolist()
    assert np.std(ahead - y) < np.std(free - y) < 0.05 and model.score(u, y) > 0.99
    assert model.errors_["one_step"] < model.errors_["free_run"] < model.errors_["repeat_last"] / 5
    assert model.errors_["repeat_last"] == pytest.approx(np.std(np.diff(y)), rel=0.3)


def test_single_steps_reordered_columns_and_a_saved_model_agree(model):
    u, y = plant(20, 3)
    state, stepped = model.start(u[:5], y[:5]), []
    for sample in u.to_numpy()[5:]:
        state, output = model.step(state, sample)
        stepped.append(output)
    jaxnn.save("model", model)
    np.testing.assert_allclose(jaxnn.load("model").simulate(u.iloc[:, ::-1], y[:5])[5:], stepped)


def test_a_series_without_inputs_is_continued_and_its_clipping_kept():
    waves = np.column_stack(
        [np.sin(np.arange(260) / 3), np.minimum(np.cos(np.arange(260) / 3), 0.5)]
    )
    future = NARXRegressor(**SMALL).fit(None, waves[:200]).simulate(70, waves[190:200])
    assert np.abs(future - waves[190:]).max() < 0.05 and future[:, 1].max() == pytest.approx(0.5)


def test_divergence_and_bad_series_are_named(model):
    u, y = plant(150, 0)
    with pytest.warns(RuntimeWarning, match="diverged at sample 2"):
        model.simulate(1e4 * u, y[:2])
    for arguments, message in [
        ((u, y[1:]), "u has 150 samples but y has 149"),
        ((u, np.r_[y[:-1], np.nan]), "y holds nan at row 149"),
        ((u[:6], y[:6]), "these delays need 7"),
    ]:
        with pytest.raises(ValueError, match=message):
            NARXRegressor(**SMALL).fit(*arguments)
    with pytest.raises(ValueError, match="has the columns"):
        model.simulate(u.rename(columns={"pump": "fan"}), y[:2])


def test_the_c_step_function_matches(model):
    (u, y), state = plant(40, 4), np.zeros(100)
    library = compiled(model)
    for sample, output in zip(np.ascontiguousarray(u[:2]), y[:2, None], strict=True):
        library.m_observe(state.ctypes, sample.ctypes, output.ctypes)
    np.testing.assert_allclose(
        call_rows(library.m_step, u[2:], 1, state.ctypes)[:, 0], model.simulate(u, y[:2])[2:]
    )
