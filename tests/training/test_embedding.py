"""Other libraries' models, beyond what the examples show."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxnn import backprop, losses, population
from tests.helpers import KEY, assert_close, curve

X, Y = curve(64)


@pytest.fixture(autouse=True)
def _their_rules():
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def test_equinox_settings_and_functions_pass_through_jit_and_populations():
    layers = [
        eqx.nn.Linear(3, 8, key=KEY),
        eqx.nn.Lambda(jax.nn.tanh),
        eqx.nn.Dropout(0.1),
        eqx.nn.Linear(8, 1, key=KEY),
    ]
    model = eqx.nn.Sequential(layers)

    def objective(model, batch, key):
        outputs = jax.vmap(lambda x, key: model(x, key=key))(
            batch[0], jax.random.split(key, len(batch[0]))
        )
        return losses.squared_error(outputs, batch[1]).mean()

    run = jax.jit(lambda rate: backprop.fit(KEY, objective, model, (X, Y), rate=rate, epochs=20))(
        0.01
    )
    assert run.params.layers[2].p == 0.1 and run.history.loss[-1] < 0.7 * run.history.loss[0]
    member = population.fit(
        [KEY] * 2, objective, [model] * 2, (X, Y), rate=[0.001, 0.01], epochs=20
    )[1]
    assert_close(
        eqx.filter(member.params, eqx.is_array), eqx.filter(run.params, eqx.is_array), 1e-4
    )


def test_batch_norm_state_follows_a_hand_written_loop():
    model, statistics = eqx.nn.make_with_state(eqx.nn.BatchNorm)(3, "rows", mode="batch")

    def objective(params, batch, key):
        outputs, statistics = jax.vmap(params[0], (0, None), (0, None), axis_name="rows")(
            batch, params[1]
        )
        return jnp.mean((outputs - 1) ** 2), statistics

    settings = {
        "frozen": (False, True),
        "merge": lambda params, statistics: (params[0], statistics),
    }
    run = backprop.fit(
        KEY,
        objective,
        (model, statistics),
        X + 5,
        optimizer=optax.sgd,
        rate=0.1,
        batch_size=None,
        epochs=3,
        **settings,
    )
    for _ in range(3):
        gradients, statistics = eqx.filter_grad(
            lambda m, s: objective((m, s), X + 5, None), has_aux=True
        )(model, statistics)
        model = eqx.apply_updates(model, jax.tree.map(lambda g: -0.1 * g, gradients))
    assert_close(*eqx.filter((run.params, (model, statistics)), eqx.is_array), 1e-5)
    assert max(np.max(leaf) for leaf in jax.tree.leaves(statistics) if np.ndim(leaf)) > 0.1
