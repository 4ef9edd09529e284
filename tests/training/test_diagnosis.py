"""Bad data are named, and data that an objective can use are not."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxnn import Status, backprop, losses, marquardt, mlp, population
from tests.helpers import CLASSIFICATION, KEY, REGRESSION, curve

X, Y = curve(20)
NET, CLASSIFIER = mlp.init(KEY, (3, 2, 1), "tanh"), mlp.init(KEY, (3, 3))
LABELS = np.arange(20) % 3


def spoilt(array, value):
    array = array.astype(np.result_type(array, value))
    array[(7, 1)[: array.ndim]] = value
    return array


def over_keys(data):
    def fit(key):
        return backprop.fit(key, REGRESSION, mlp.init(key, (3, 1)), data).params

    return jax.eval_shape(jax.vmap(fit), np.stack([KEY, KEY]))


@pytest.mark.parametrize(
    ("train", "value"),
    [
        (lambda data: backprop.fit(KEY, REGRESSION, NET, data), np.nan),
        (lambda data: backprop.fit(KEY, REGRESSION, NET, data), np.inf),  # only the gradient fails
        (lambda data: backprop.step(REGRESSION, backprop.init(KEY, NET), data), np.nan),
        (lambda data: marquardt.fit(mlp.apply, NET, data), np.inf),
        (lambda data: marquardt.fit(mlp.apply, NET, (X, Y), valid=data), np.nan),
        (lambda data: marquardt.step(mlp.apply, marquardt.init(NET), data), np.nan),
        (over_keys, np.nan),
    ],
)
def test_an_input_that_is_not_finite_is_named(train, value):
    with pytest.raises(ValueError, match=rf"\[0\] holds {value} at row 7, column 1"):
        train((spoilt(X, value), Y))


@pytest.mark.parametrize(
    ("loss", "net", "labels", "wrong"),
    [
        (losses.cross_entropy, CLASSIFIER, LABELS, 3),
        (losses.cross_entropy, CLASSIFIER, LABELS, -1),
        (losses.cross_entropy, CLASSIFIER, LABELS, 0.5),
        (losses.cross_entropy, NET, 0 * LABELS, 1),
        (losses.binary_cross_entropy, NET, LABELS % 2, -1),
        (optax.softmax_cross_entropy_with_integer_labels, CLASSIFIER, LABELS, -1),
        (optax.losses.multiclass_hinge_loss, CLASSIFIER, LABELS, 3),
    ],
)
def test_a_label_out_of_range_is_named(loss, net, labels, wrong):
    with pytest.raises(ValueError, match=rf"data\[1\] holds the label {wrong} at row 7"):
        backprop.fit(KEY, losses.supervised(mlp.apply, loss), net, (X, spoilt(labels, wrong)))


def test_a_label_is_named_under_jit_and_in_a_members_own_rows():
    data = X, spoilt(LABELS, 3)
    with pytest.raises(ValueError, match=r"valid\[1\] holds the label 3 at row 7"):
        jax.eval_shape(
            lambda: backprop.fit(KEY, CLASSIFICATION, CLASSIFIER, (X, LABELS), valid=data)
        )
    with pytest.raises(ValueError, match=r"data\[1\] holds the label 3 at row 7"):
        population.fit(KEY, CLASSIFICATION, [CLASSIFIER], data, rows=np.arange(5, 15))
    (run,) = population.fit(
        KEY, CLASSIFICATION, [CLASSIFIER], data, rows=np.arange(8, 18), rate=1e30
    )
    assert run.status == Status.DIVERGED


def test_a_row_of_no_weight_may_have_a_placeholder_label():
    objective = losses.supervised(mlp.apply, optax.softmax_cross_entropy_with_integer_labels)
    data = X, spoilt(LABELS, -1), spoilt(np.ones(20), 0)
    status = jax.jit(lambda: backprop.fit(KEY, objective, CLASSIFIER, data, epochs=1).status)()
    assert status == Status.EPOCH_LIMIT.value


def test_weights_that_count_no_row_are_named():
    with pytest.raises(ValueError, match="sample weights in data"):
        backprop.fit(KEY, REGRESSION, NET, (X, Y, 0 * Y))
    with pytest.raises(ValueError, match="sample weights in data"):
        marquardt.fit(mlp.apply, NET, (X, Y, Y))


def test_an_objective_may_skip_missing_targets():
    def objective(mean, y, key):
        known = ~jnp.isnan(y)
        return jnp.mean((mean - jnp.where(known, y, 0)) ** 2, where=known)

    def fit(rate):
        return backprop.fit(KEY, objective, 0.0, spoilt(Y, np.nan), optimizer=optax.sgd, rate=rate)

    assert float(jax.jit(fit)(0.25).params) == pytest.approx(np.delete(Y, 7).mean(), abs=1e-5)
    assert fit(1e6).status == Status.DIVERGED
