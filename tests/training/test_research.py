"""What research code asks of the trainers: aux, gradients, meshes, ragged data and other types."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.experimental import jet
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxnn
from jaxnn import activations, backprop, losses, mlp, population
from tests.helpers import KEY, REGRESSION, assert_close, blobs, curve

X, Y = DATA = curve(64)
NET = mlp.init(KEY, (3, 4, 1), "tanh")
SGD = {"optimizer": optax.sgd, "rate": 0.25}


def with_aux(w, batch, key):
    return w**2, {"mean": batch.mean(), "more": (w, batch, batch[0] < 0)}


def fit_one(key, objective, params, *data, **settings):
    return population.fit([key], objective, [params], *data, **settings)[0]


@pytest.mark.parametrize("fit", [backprop.fit, fit_one])
def test_the_history_has_the_epoch_means_of_scalar_aux(fit):
    rows = np.array([-1.0, 2.0, 8.0], "f")
    run = fit(KEY, with_aux, 1.0, rows, batch_size=2, shuffle=False, epochs=2, **SGD)
    # Each step halves w. An epoch is a batch of two rows, and then one of one.
    means = np.array([2 * 1 + 0.5, 2 * 0.25 + 0.125]) / 3
    expected = {"mean": np.full(2, 3.0), "more": (means, None, np.full(2, 2 / 3))}
    assert_close(run.history.aux, expected, 1e-6)
    jaxnn.save("run", run)
    assert_close(jaxnn.load("run").history, run.history)


def test_aux_goes_on_when_resumed_and_is_nan_before_it_began():
    plain = backprop.fit(KEY, lambda w, *_: w**2, 1.0, Y, batch_size=None, epochs=1, **SGD)
    run = backprop.resume(backprop.resume(plain, with_aux, Y, epochs=1), with_aux, Y, epochs=1)
    assert plain.history.aux is None
    assert_close(run.history.aux["more"][0], np.array([np.nan, 0.5, 0.25]))


def test_a_metric_needs_no_validation_rows():
    (x, y), net = blobs(), mlp.init(KEY, (3, 3))
    objective = losses.supervised(mlp.apply, losses.cross_entropy, metric=losses.error_rate)
    run = backprop.fit(KEY, objective, net, (x, y), rate=0.0, epochs=1)
    wrong = np.mean(np.asarray(mlp.apply(net, x)).argmax(axis=1) != y)
    assert_close([run.history.error[0], run.history.aux[0], run.best.error], [wrong] * 3, 1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["grad", "grad of jit"])
def test_the_gradient_through_a_fit_is_that_of_the_closed_form(wrap):
    def square(w, batch, key):
        return w**2

    def final(rate):
        run = backprop.fit(
            KEY, square, 1.0, np.zeros(2), batch_size=1, epochs=1, **SGD | {"rate": rate}
        )
        return backprop.resume(run, square, np.zeros(2), epochs=1).params  # (1 - 2 rate)^4

    assert float(jax.grad(wrap(final))(0.1)) == pytest.approx(-8 * 0.8**3, rel=1e-5)


def test_the_gradient_of_a_validation_score_agrees_with_differences(x64):
    (x, y), net = curve(50, dtype=float), mlp.init(KEY, (3, 4, 1), "tanh")

    @jax.jit
    def score(decay):
        settings = {"rate": 0.02, "decay": decay, "epochs": 3}
        return backprop.fit(KEY, REGRESSION, net, (x, y), valid=(x, y), **settings).best.score

    slope = (score(0.5001) - score(0.4999)) / 0.0002
    assert float(jax.grad(score)(0.5)) == pytest.approx(float(slope), rel=1e-5)


@pytest.mark.parametrize("activation", [*activations.NAMES, activations.NAMES[2:7]], ids=str)
def test_taylor_mode_agrees_with_nested_derivatives(activation):
    net, t, one = mlp.init(KEY, (1, 5, 1)), jnp.array([0.3]), jnp.ones(1)
    net = mlp.with_layer(net, 0, activation=activation)

    def derivative(f):
        return lambda t: jax.jvp(f, (t,), (one,))[1]

    first = derivative(lambda t: mlp.apply(net, t))
    expected = jax.jit(lambda t: [first(t), derivative(first)(t)])(t)
    series = jax.jit(lambda t: jet.jet(lambda t: mlp.apply(net, t), (t,), ([one, 0 * one],))[1])(t)
    assert_close(list(series), expected, 1e-5)


def short_fit(key, x, y):
    run = backprop.fit(key, REGRESSION, NET, (x, y), valid=(x, y), batch_size=16, epochs=2)
    return run.params


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_rows_may_be_sharded_over_a_mesh(axis_type):
    mesh = jax.make_mesh((2,), ("rows",), axis_types=(axis_type,))
    expected = short_fit(KEY, X, Y), mlp.apply(NET, X)
    x, y = jax.device_put(DATA, NamedSharding(mesh, P("rows")))
    with jax.set_mesh(mesh):
        assert_close((short_fit(KEY, x, y), mlp.apply(NET, x)), expected, 1e-5)
        assert_close(jax.jit(short_fit)(KEY, x, y), expected[0], 1e-5)
        member = fit_one(KEY, REGRESSION, NET, (x, y), valid=(x, y), batch_size=16, epochs=2)
    assert_close(member.params, expected[0], 1e-5)
    assert_close(short_fit(KEY, x, y), expected[0], 1e-5)


def test_each_shard_may_run_a_fit_of_its_own():
    mesh = jax.make_mesh((2,), ("rows",), axis_types=(AxisType.Auto,))

    @jax.shard_map(mesh=mesh, in_specs=P("rows"), out_specs=P("rows"))
    def fit(x, y):
        return jax.tree.map(lambda leaf: leaf[None], short_fit(KEY, x, y))

    second = population.unstack(jax.jit(fit)(X, Y))[1]
    assert_close(second, short_fit(KEY, X[32:], Y[32:]), 1e-5)


def test_shards_may_share_one_fit():
    mesh = jax.make_mesh((2,), ("rows",), axis_types=(AxisType.Auto,))

    def mean_loss(net, batch, key):
        return jax.lax.pmean(REGRESSION(net, batch)[0], "rows")

    def fit(objective, data):
        return backprop.fit(KEY, objective, NET, data, batch_size=None, epochs=3, **SGD).params

    shared = jax.shard_map(
        lambda data: fit(mean_loss, data), mesh=mesh, in_specs=P("rows"), out_specs=P()
    )
    assert_close(jax.jit(shared)(DATA), fit(REGRESSION, DATA), 1e-5)


def two_means(w, batch, key):
    return (w - batch["inside"].mean() - batch["edge"].sum()) ** 2


@pytest.mark.parametrize("fit", [backprop.fit, fit_one])
def test_full_batch_data_may_be_ragged_or_absent(fit):
    ragged = {"inside": np.arange(5.0), "edge": [3.0, 4.0]}
    run = fit(KEY, two_means, 1.0, ragged, valid=ragged, batch_size=None, epochs=2, **SGD)
    assert float(run.params) == 7 and run.history.score.tolist() == [16, 4]
    assert (
        float(fit(KEY, lambda w, batch, key: w**2 + (batch or 0), 1.0, epochs=2, **SGD).params)
        == 0.25
    )
    with pytest.raises(ValueError, match="batch_size=None"):
        fit(KEY, two_means, 1.0, ragged)
    with pytest.raises(ValueError, match=r"data\['edge'\] holds nan at row 1"):
        fit(KEY, two_means, 1.0, ragged | {"edge": [3.0, np.nan]}, batch_size=None, epochs=2, **SGD)


@pytest.mark.parametrize("fit", [backprop.fit, fit_one])
def test_parameters_come_back_in_their_own_types(fit):
    def squares(params, batch, key):
        return sum(jnp.sum(w.astype("f") ** 2) for w in params.values())

    params = {name: jnp.ones(2, name) for name in ("bfloat16", "float16", "float32")}
    # Each step is too small for bfloat16, so they add up only if the weights are kept in float32.
    run = fit(KEY, squares, params, optimizer=optax.sgd, rate=5e-4, epochs=100)
    jaxnn.save("run", run)
    for found in (run.params, run.state.params, jaxnn.load("run").params):
        assert {name: w.dtype.name for name, w in found.items()} == {name: name for name in params}
        assert [float(w[0]) for w in found.values()] == pytest.approx([0.999**100] * 3, rel=4e-3)


def test_a_bfloat16_perceptron_is_padded_and_stays_bfloat16():
    nets = [mlp.init(KEY, (3, width, 1), dtype=jnp.bfloat16) for width in (3, 4)]
    run = population.fit([KEY] * 2, REGRESSION, nets, DATA, rate=0.05, epochs=2)[0]
    alone = backprop.fit(KEY, REGRESSION, nets[0], DATA, rate=0.05, epochs=2)
    assert {leaf.dtype.name for leaf in jax.tree.leaves((nets, run.params))} == {"bfloat16"}
    assert_close(*jax.tree.map(np.float32, (run.params, alone.params)), 0.01)


def test_jaxs_initializers_see_inputs_then_units():
    he = jax.nn.initializers.he_normal()
    first, second = mlp.init(jax.random.key(0), (400, 50, 50), initializer=he).layers
    assert first.weights.shape == (50, 400) and not np.asarray(first.bias).any()
    variances = [float(layer.weights.var()) for layer in (first, second)]
    assert variances == pytest.approx([2 / 400, 2 / 50], rel=0.1)


def test_a_run_prints_in_a_few_lines():
    run = backprop.fit(KEY, REGRESSION, NET, DATA, epochs=2)
    text = repr(run)
    assert text.count("\n") == 2 and "EPOCH_LIMIT, epochs=2" in text and "21 trained" in text
    stacked = jax.tree.map(lambda leaf: np.stack([leaf] * 3), run)
    assert "epochs=<3 values>" in repr(stacked) and "Run(" in repr(jax.eval_shape(lambda: run))


def test_vmapped_fits_share_their_data():
    data = np.zeros((20_000, 50), "f"), np.zeros(20_000, "f")
    net = mlp.init(KEY, (50, 2, 1))

    def fit(rate, data):
        return backprop.fit(KEY, REGRESSION, net, data, rate=rate, epochs=3).params

    compiled = jax.jit(jax.vmap(fit, (0, None))).lower(np.ones(16, "f"), data).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2 * data[0].nbytes
