"""The trainer against a plain Optax loop."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxnn import backprop, marquardt, mlp, population, reinforcement, schedules
from tests.helpers import KEY, assert_close, curve

DATA, STEPS = curve(16), 4
PARAMS = {"w": np.array([[0.5], [-1.0], [2.0]], "f"), "b": np.array([0.3], "f")}
SCHEDULE = optax.linear_schedule(0.01, 0.1, STEPS)
FACTORIES = """adabelief adadelta adafactor adagrad adam adamax adamaxw adamw adan amsgrad fromage
    lamb lars lion nadam nadamw novograd optimistic_adam_v2 optimistic_gradient_descent radam
    rmsprop sgd sign_sgd yogi""".split()  # noqa: SIM905


@pytest.fixture(autouse=True)
def _optax_rules():
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def objective(params, batch, key=None):
    return jnp.mean((batch[0] @ params["w"] + params["b"] - batch[1][:, None]) ** 2)


def plain_loop(optimizer, compiled=lambda step: step):
    optimizer, loss = optax.with_extra_args_support(optimizer), lambda p: objective(p, DATA)

    @compiled
    def step(params, state):
        value, grad = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(
            grad, state, params, value=value, grad=grad, value_fn=loss
        )
        return optax.apply_updates(params, updates), state

    params, state = PARAMS, optimizer.init(PARAMS)
    for _ in range(STEPS):
        params, state = step(params, state)
    return params


def stepped(**settings):
    state = backprop.init(KEY, PARAMS, **settings)
    for _ in range(STEPS):
        state, _ = backprop.step(objective, state, DATA)
    return state.params


def fit(**settings):
    return backprop.fit(KEY, objective, PARAMS, DATA, epochs=STEPS, batch_size=None, **settings)


def matrices(params):
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


@pytest.mark.parametrize("name", FACTORIES)
def test_each_factory_with_a_schedule_and_any_mask(name):
    factory = getattr(optax, name)
    possible = {"momentum": 0.5, "b1": 0.7, "weight_decay": 0.5, "weight_decay_rate": 0.1}
    possible |= {"mask": matrices, "weight_decay_mask": matrices}
    options = {k: v for k, v in possible.items() if k in inspect.signature(factory).parameters}
    expected = plain_loop(factory(SCHEDULE, **options))
    assert_close(stepped(optimizer=factory, rate=SCHEDULE, **options), expected, 1e-5)


@pytest.mark.parametrize(
    "factory",
    [optax.adafactor, optax.polyak_sgd, optax.contrib.cocob, functools.partial(optax.sgd, 0.1)],
)
def test_a_factory_keeps_its_own_default_rate(factory):
    assert_close(stepped(optimizer=factory), plain_loop(factory()), 1e-5)


def test_adadelta_descends_at_its_published_rate():
    assert_close(stepped(optimizer=optax.adadelta), plain_loop(optax.adadelta(1.0)), 1e-6)


def test_lbfgs_keeps_its_own_step():
    assert_close(fit(optimizer=optax.lbfgs).params, plain_loop(optax.lbfgs(), jax.jit), 1e-4)


def every_other_step(learning_rate):
    return optax.MultiSteps(optax.sgd(learning_rate), 2)


@pytest.mark.parametrize(
    ("factory", "rate", "options"),
    [
        (optax.inject_hyperparams(optax.sgd), schedules.cosine(0.1, STEPS), {"momentum": 0.5}),
        (every_other_step, SCHEDULE, {}),
        (functools.partial(optax.noisy_sgd, key=0), 0.1, {}),
        (optax.adamw, 0.1, {"weight_decay": 0.5, "mask": {"w": np.True_, "b": np.False_}}),
    ],
)
def test_compiled_fits_and_populations_match_too(factory, rate, options):
    expected = plain_loop(factory(rate, **options), jax.jit)
    settings = {"optimizer": factory, "rate": rate, **options}
    assert_close(fit(**settings).params, expected, 1e-5)
    runs = population.fit(
        KEY, objective, [PARAMS] * 3, DATA, epochs=STEPS, batch_size=None, **settings
    )
    assert_close(runs[2].params, expected, 1e-5)


def test_a_factory_of_numbers_gets_the_rate_of_each_step():
    found = stepped(optimizer=lambda lr: optax.scale(-lr), rate=SCHEDULE)
    assert_close(found, plain_loop(optax.sgd(SCHEDULE)), 1e-6)


def test_a_partial_tells_the_two_decays_apart():
    own = functools.partial(optax.rmsprop, decay=0.5)
    shrink = optax.add_decayed_weights(-0.1 * 0.2, matrices)
    expected = plain_loop(optax.chain(optax.rmsprop(0.1, decay=0.5), shrink))
    assert_close(stepped(optimizer=own, rate=0.1, decay=0.2), expected, 1e-5)


def test_reinforce_takes_an_optax_object():
    task, table = reinforcement.quiz(np.eye(2), [0, 1]), np.zeros((2, 2), "f")
    run = reinforcement.reinforce(
        KEY, reinforcement.table, table, task, optimizer=optax.sgd(1.0), discount=0.0, steps=4000
    )
    assert np.argmax(run.params, axis=0).tolist() == [0, 1]


def on_plateau(learning_rate, patience=3):
    return optax.chain(optax.sgd(learning_rate), optax.contrib.reduce_on_plateau(patience=patience))


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"optimizer": optax.rmsprop, "decay": 0.99}, ValueError, "decay= is ambiguous.*partial"),
        ({"optimizer": on_plateau, "patience": 2}, ValueError, "patience= is ambiguous"),
        ({"optimizer": "sgd"}, ValueError, "optimizer must be .* 'sgd'"),
        ({"optimizer": optax.rprop, "rate": SCHEDULE}, ValueError, "rate must be a number"),
        ({"optimizer": optax.scale_by_adam, "rate": 0.1}, ValueError, "takes no learning_rate"),
        ({"optimizer": optax.lbfgs, "decay": 0.1}, ValueError, "needs a rate"),
        ({"optimizer": optax.sgd(0.1), "callback": print}, ValueError, "callback cannot go"),
        ({"rate": "fast"}, ValueError, "rate must be"),
        ({"lr": 0.1}, TypeError, "argument 'lr'. Did you mean 'rate'"),
        ({"patiense": 1}, TypeError, "Did you mean 'patience'"),
        ({"callback": print}, TypeError, "Unknown argument 'callback'"),
        ({"learning_rate": 0.1}, TypeError, "learning_rate as rate="),
    ],
)
def test_a_setting_that_is_not_understood_is_named(settings, error, message):
    with pytest.raises(error, match=message):
        fit(**settings)
    with pytest.raises(error, match=message):
        population.fit(KEY, objective, [PARAMS], DATA, **settings)


def test_marquardt_names_a_wrong_setting():
    with pytest.raises(ValueError, match="damping must be"):
        marquardt.fit(mlp.apply, mlp.init(KEY, (3, 1)), DATA, damping=-1)
