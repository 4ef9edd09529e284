import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxnn import Status, backprop, losses, mlp, schedules
from tests.helpers import KEY, REGRESSION, assert_close, curve, differ

NET, DATA, VALID = mlp.init(KEY, (3, 8, 1), "tanh"), curve(50), curve(20, seed=1)


def fit(objective=REGRESSION, data=DATA, key=KEY, **settings):
    return backprop.fit(key, objective, NET, data, **{"epochs": 5, "rate": 0.01} | settings)


def test_rate_and_momentum_by_hand():
    # One logistic unit, x = 2, target 1, w = b = 0, E = (y - 1)^2, rate 0.5, momentum 0.9.
    # Step 1: y = 0.5, dE/db = 2 (-0.5) 0.25 = -0.25, so b = 0.125 and w = 0.25.
    # Step 2: y = 0.651355, dE/db = -0.158349, so b gains 0.079174 + 0.9 * 0.125.
    net = mlp.from_weights([[[0.0]]], [[0.0]], output_activation="logistic")
    run = backprop.fit(
        KEY,
        REGRESSION,
        net,
        ([[2.0]], [1.0]),
        optimizer=optax.sgd,
        rate=0.5,
        momentum=0.9,
        epochs=2,
    )
    layer = run.params.layers[0]
    assert (layer.weights.item(), layer.bias.item()) == pytest.approx(
        (0.633349, 0.316674), abs=2e-6
    )
    assert run.history.loss.tolist() == pytest.approx([0.25, 0.121553], abs=2e-6)


@pytest.mark.parametrize("batch_size", [1, 16, None])
@pytest.mark.parametrize("plain_function", [False, True])
def test_epochs_match_backpropagation_in_numpy(batch_size, plain_function):
    (x, y), size = DATA, batch_size or 50
    w1, b1, w2, b2 = (leaf.astype(float) for leaf in jax.tree.leaves(NET))
    for start in [*range(0, 50, size)] * 2:
        rows = slice(start, start + size)
        h = np.tanh(x[rows] @ w1.T + b1)
        outer = 2 * (h @ w2.T + b2 - y[rows, None]) / len(h)
        inner = outer @ w2 * (1 - h**2)
        w1, w2 = w1 - 0.05 * (inner.T @ x[rows] + 0.1 * w1), w2 - 0.05 * (outer.T @ h + 0.1 * w2)
        b1, b2 = b1 - 0.05 * inner.sum(0), b2 - 0.05 * outer.sum(0)
    objective = (lambda *arguments: REGRESSION(*arguments)) if plain_function else REGRESSION
    run = fit(
        objective,
        optimizer=optax.sgd,
        rate=0.05,
        decay=0.1,
        epochs=2,
        batch_size=batch_size,
        shuffle=False,
    )
    assert_close(jax.tree.leaves(run.params), [w1, b1, w2, b2], 1e-4)


@pytest.mark.parametrize("factory", [optax.adam, optax.adagrad, optax.rmsprop, optax.lamb])
@pytest.mark.parametrize("as_object", [False, True])
def test_optimizers_match_a_plain_optax_loop(factory, as_object):
    optimizer, net = factory(0.01), NET
    state = optimizer.init(net)
    with jax.numpy_dtype_promotion("standard"):
        for _ in range(3):
            updates, state = optimizer.update(
                jax.grad(lambda n: REGRESSION(n, DATA)[0])(net), state, net
            )
            net = optax.apply_updates(net, updates)
    settings = {"optimizer": optimizer, "rate": None} if as_object else {"optimizer": factory}
    assert_close(fit(epochs=3, batch_size=None, **settings).params, net, 1e-5)


def test_a_line_search_optimizer_works():
    run = fit(optimizer=optax.lbfgs(), rate=None, batch_size=None, epochs=100)
    assert run.history.loss[-1] < run.history.loss[0] / 100


def test_any_pytree_with_floats_text_and_frozen_leaves():
    def objective(p, batch, key):
        return jnp.mean((p["slope"] * batch["x"] + p["offset"] + p["fixed"] - batch["y"]) ** 2)

    x = np.linspace(-1, 1, 20, dtype="f")
    params = {"slope": jnp.zeros(()), "offset": 0.0, "fixed": 1.0, "name": "line", "n": np.int32(3)}
    run = backprop.fit(
        KEY,
        objective,
        params,
        {"x": x, "y": 2 * x - 1},
        rate=0.1,
        epochs=200,
        frozen=lambda path: "fixed" in path,
    )
    assert run.params.pop("name") == "line"
    assert [float(run.params[k]) for k in ("slope", "offset", "fixed", "n")] == pytest.approx(
        [2, -2, 1, 3], abs=1e-3
    )


def test_validation_counts_each_row_once_by_its_weight():
    x, y = curve(300, seed=2)
    weights = np.arange(300) % 3
    run = fit(
        losses.supervised(mlp.apply, losses.squared_error, dropout=0.5), valid=(x, y, weights)
    )
    misses = np.ravel(mlp.apply(run.params, x)) - y
    assert run.history.score.min() == pytest.approx(
        np.average(misses**2, weights=weights), rel=1e-5
    )


def test_sample_weights_count_in_online_learning():
    data = np.ones((2, 1), "f"), np.array([0.0, 1.0]), np.array([1, 3])
    objective = losses.supervised(lambda w, x: w * x, losses.squared_error)
    run = backprop.fit(
        KEY, objective, 0.0, data, optimizer=optax.sgd, rate=0.01, batch_size=1, epochs=300
    )
    assert float(run.params) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(("patience", "status"), [(3, Status.STALLED), (1000, Status.EPOCH_LIMIT)])
def test_the_best_weights_are_returned(patience, status):
    opposite = VALID[0], -VALID[1]
    run = fit(valid=opposite, epochs=40, patience=patience)
    best = run.history.score.argmin() + 1
    assert int(run.status) == status and best == run.best.epoch < 30
    assert len(run.history.score) == min(best + patience, 40)
    assert_close(run.params, fit(valid=opposite, epochs=int(best)).state.params)


def test_training_stops_at_the_target():
    run = fit(epochs=100, target=0.3)
    assert int(run.status) == Status.TARGET_REACHED
    assert run.history.loss[-1] <= 0.3 < run.history.loss[-2]


@pytest.mark.parametrize("settings", [{"optimizer": optax.sgd, "rate": 30.0}, {"rate": 1e4}])
def test_divergence_is_named_and_good_weights_are_kept(settings):
    run = fit(epochs=50, **settings)
    assert int(run.status) == Status.DIVERGED
    assert_close(run.params, NET)


def test_ten_runs_of_one_epoch_equal_one_of_ten():
    objective = losses.supervised(mlp.apply, losses.squared_error, dropout=schedules.fade(0.3, 20))
    settings = {"rate": optax.cosine_decay_schedule(0.05, 20), "decay": 0.1, "valid": VALID}
    run = fit(objective, epochs=1, **settings)
    for _ in range(9):
        run = backprop.resume(run, objective, DATA, valid=VALID, epochs=1)
    assert_close(run, fit(objective, epochs=10, **settings))


@pytest.mark.parametrize(
    "change",
    [
        {"key": np.array([0, 8], np.uint32)},
        {"rate": 0.02},
        {"decay": 0.1},
        {"b1": 0.5},
        {"batch_size": 8},
        {"shuffle": False},
        {"rate_scales": 0.5},
        {"patience": 1, "tolerance": 10.0},
        {"objective": losses.supervised(mlp.apply, losses.squared_error, dropout=0.2)},
        {"valid": VALID, "score": lambda *arguments: -REGRESSION(*arguments)[0]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_every_option_changes_the_result(change):
    assert differ(fit(**change).params, fit().params)


def test_new_numbers_compile_nothing(compilations):
    def run(number):
        objective = losses.supervised(mlp.apply, losses.squared_error, dropout=number / 10)
        return fit(
            objective,
            rate=number / 100,
            decay=number,
            b1=number / 4,
            patience=number,
            epochs=number,
        ).params

    run(1)
    compilations.clear()
    run(2)
    assert not compilations


def test_fit_works_under_jit_and_vmap():
    def run(key, rate):
        return fit(key=key, rate=rate, valid=VALID, epochs=30, patience=2)

    keys, rates = jax.random.split(jax.random.key(0), 2), jnp.array([0.01, 0.5])
    both = jax.jit(jax.vmap(run))(keys, rates)
    assert both.epochs[0] != both.epochs[1]
    for i in range(2):
        alone = run(keys[i], rates[i])
        assert_close(jax.tree.map(lambda w, i=i: w[i], both.params), alone.params, 1e-3)
        assert np.isfinite(both.history.loss[i]).sum() == alone.epochs


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_the_gradient_through_steps_matches_finite_differences(activation, x64):
    data, net = curve(dtype=float), mlp.init(KEY, (3, 8, 1), activation)
    net = mlp.with_layer(net, 0, bias=np.array([-50.0] + [0] * 7))  # a unit with no gradient

    @jax.jit
    def loss_after_training(rate):
        state = backprop.init(KEY, net, rate=rate)
        for _ in range(3):
            state, _ = backprop.step(REGRESSION, state, data)
        return REGRESSION(state.params, data)[0]

    expected = (loss_after_training(0.01 + 1e-7) - loss_after_training(0.01 - 1e-7)) / 2e-7
    assert float(jax.grad(loss_after_training)(0.01)) == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: backprop.init(KEY, {"net": mlp.init(KEY, (3, 2, 1), "step")}),
            "'step'.*perceptron",
        ),
        (lambda: backprop.init(KEY, NET, frozen=True), "nothing to train"),
        (lambda: fit(data=(DATA[0], DATA[1][:9])), "equal lengths"),
        (lambda: fit(data=(DATA[0][:0], DATA[1][:0])), "no rows"),
        (lambda: fit(batch_size=0), "batch_size"),
        (lambda: fit(rate=-1), "rate must be"),
        (lambda: fit(optimizer=optax.adam(0.1)), "its own settings"),
        (lambda: backprop.resume(fit(), REGRESSION, DATA, valid=VALID), "began without validation"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
