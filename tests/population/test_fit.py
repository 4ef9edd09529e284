import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxnn import Status, backprop, features, losses, marquardt, mlp, population
from jaxnn._runtime import draws
from jaxnn.population import Executor, Job, committee, grouping, padding
from tests.helpers import KEY, REGRESSION, assert_close, curve

DATA = curve(50)


def root(z):
    return jnp.sqrt(jnp.abs(z))  # its slope at zero, where padded units sit, is not finite


def mixed_networks(steepness=False, waves=None):
    shapes = [
        ((5,), "tanh"),
        ((3, 9), ["logistic", "relu"]),
        ((11, 2, 6), ["selu", root, "softplus"]),
        ((7, 7), "gelu"),
    ]
    nets = []
    for i, (hidden, activation) in enumerate(shapes):
        added = 0 if waves is None else 2 * waves[i]
        net = mlp.init(draws.fold(KEY, i), (3 + added, *hidden, 1), activation, steepness=steepness)
        if waves is not None:
            stage = jax.tree.map(
                jnp.asarray(0.0).dtype.type, features.init(KEY, 3, 2, waves[i], 0.3)
            )
            net = dataclasses.replace(net, features=stage)
        nets.append(net)
    return nets


@pytest.mark.parametrize(
    "extras", [{}, {"steepness": True, "waves": [0, 1, 3, 2]}], ids=["plain", "extras"]
)
def test_a_member_trains_as_it_would_alone(extras, x64):
    (x, y), nets = curve(50, dtype=float), mixed_networks(**extras)
    data = x, y, np.linspace(0.5, 2, 50)
    keys, rates = jax.random.split(jax.random.key(0), 4), [0.01, 0.02, 0.005, 0.03]
    objectives = [
        losses.supervised(mlp.apply, losses.squared_error, dropout=rate)
        for rate in (0, 0.1, 0.2, 0.3)
    ]
    held_out = [np.arange(i, 50, 4) for i in range(4)]
    rows = [np.setdiff1d(np.arange(50), held) for held in held_out]
    epochs, shared = [3, 2, 3, 1], {"batch_size": 16, "decay": 0.1}
    runs = population.fit(
        keys,
        objectives,
        nets,
        data,
        rows=rows,
        valid_rows=held_out,
        rate=rates,
        epochs=epochs,
        devices=jax.devices()[:1],
        **shared,
    )
    for i, run in enumerate(runs):
        train, valid = (tuple(part[chosen[i]] for part in data) for chosen in (rows, held_out))
        alone = backprop.fit(
            keys[i],
            objectives[i],
            nets[i],
            train,
            valid=valid,
            rate=rates[i],
            epochs=epochs[i],
            **shared,
        )
        assert_close(
            (run.params, run.history, run.state.opt_state),
            (alone.params, alone.history, alone.state.opt_state),
            1e-10,
        )


@pytest.mark.parametrize(
    ("activation", "optimizer"), [(jax.nn.softmax, optax.adam), ("tanh", optax.adafactor)]
)
def test_what_padding_would_change_is_not_padded(activation, optimizer, x64):
    nets, data = [mlp.init(KEY, (3, width, 1), activation) for width in (3, 5)], curve(dtype=float)
    settings = {"optimizer": optimizer, "rate": 0.01, "epochs": 2}
    for run, net in zip(
        population.fit([KEY] * 2, REGRESSION, nets, data, **settings), nets, strict=True
    ):
        assert_close(run.params, backprop.fit(KEY, REGRESSION, net, data, **settings).params, 1e-10)


def with_mean_square(net, batch, key):
    return REGRESSION(net, batch)[0] + jnp.mean(net.layers[0].weights ** 2)


def with_group_lasso(net, batch, key):
    return REGRESSION(net, batch)[0] + jnp.linalg.norm(net.layers[0].weights, axis=1).sum()


def by_width(net, x):
    return mlp.apply(net, x) / net.sizes[1]


@pytest.mark.parametrize(
    ("objective", "settings"),
    [
        (with_group_lasso, {}),
        (losses.supervised(by_width, losses.squared_error), {}),
        (REGRESSION, {"valid": DATA, "score": with_mean_square}),
        (REGRESSION, {"optimizer": optax.adam, "eps": 0.0}),
    ],
    ids=["objective", "apply", "score", "optimizer"],
)
def test_nothing_sees_the_padding(objective, settings):
    net = mlp.init(KEY, (3, 3, 1), "tanh")  # even alone in its group, it would get a fourth unit
    settings = settings | {"rate": 0.01, "epochs": 3, "batch_size": None}
    (run,) = population.fit([KEY], objective, [net], DATA, **settings)
    alone = backprop.fit(KEY, objective, net, DATA, **settings)
    assert_close((run.params, run.history), (alone.params, alone.history), 1e-5)


def test_marquardt_hides_its_padding_too():
    nets = [mlp.init(KEY, (3, width, 1), "tanh") for width in (3, 2)]
    objective = losses.supervised(by_width, losses.squared_error)
    run, _ = population.fit(KEY, objective, nets, DATA, solver=population.Marquardt(), epochs=2)
    assert_close(run.params, marquardt.fit(by_width, nets[0], DATA, epochs=2).params, 1e-3)


def test_a_partial_gives_each_member_its_own_objective(compilations):
    def distance(goal, w, batch, key):
        return (w - goal.mean()) ** 2

    def fit(*goals):
        objectives = [jax.tree_util.Partial(distance, np.array(goal, "f")) for goal in goals]
        runs = population.fit(KEY, objectives, [0.0] * 2, DATA, optimizer=optax.sgd, rate=0.5)
        return [float(run.params) for run in runs]

    assert fit([1], [2, 4]) == [1, 3]
    compilations.clear()
    assert fit([5], [6, 8]) == [5, 7] and not compilations


def test_the_default_device_is_used():
    with jax.default_device(jax.devices()[1]):
        assert Executor(DATA).devices == jax.devices()[1:2]


def test_any_pytree_and_objective_with_a_key():
    def objective(params, batch, key):
        noise = jax.random.normal(key, batch[1].shape) / 10
        return jnp.mean((batch[0] @ params["w"] + noise - batch[1]) ** 2), None

    members, rates = [{"w": np.zeros(3, "f")}] * 5, np.linspace(0.01, 0.05, 5)
    runs = population.fit([KEY] * 5, objective, members, DATA, rate=rates, epochs=3)
    assert_close(
        runs[3].params,
        backprop.fit(KEY, objective, members[3], DATA, rate=rates[3], epochs=3).params,
        1e-6,
    )


def test_members_stop_and_diverge_by_themselves():
    nets = [mlp.init(KEY, (3, 6, 1))] * 6
    settings = {"optimizer": optax.sgd, "epochs": 70, "target": [None, 0.4] + [None] * 4}
    calm = population.fit(KEY, REGRESSION, nets, DATA, rate=[0.05] * 6, **settings)
    wild = population.fit(
        KEY, REGRESSION, nets, DATA, rate=[0.05, 0.05, 100.0, 0.05, 0.05, 0.05], **settings
    )
    assert [run.status for run in wild] == [0, Status.TARGET_REACHED, Status.DIVERGED, 0, 0, 0]
    assert len(wild[0].history.loss) == 70 > len(wild[1].history.loss)
    assert_close(wild[:2] + wild[3:], calm[:2] + calm[3:])
    assert_close(wild[2].params, nets[2])


def test_resuming_equals_one_run_and_compiles_nothing(compilations):
    whole = population.fit(KEY, REGRESSION, mixed_networks(), DATA, epochs=6)
    first = population.fit(KEY, REGRESSION, mixed_networks(), DATA, epochs=2)
    compilations.clear()
    assert_close(population.resume(first, REGRESSION, DATA, epochs=4), whole)
    population.fit(KEY, REGRESSION, mixed_networks(), curve(61), epochs=1, rate=0.1)
    assert not compilations


def test_many_shapes_make_few_programs_and_bounded_chunks():
    nets = [mlp.init(KEY, (3, a, b, 1)) for a, b in itertools.product(range(1, 25), repeat=2)]
    jobs = [Job(population.start(KEY, net, False), 20, REGRESSION) for net in nets]
    chunks = [chunk for chunk, _ in Executor(DATA).plan(jobs)]
    assert len({chunk.program for chunk in chunks}) <= 2
    assert sum(len(chunk.members) for chunk in chunks) == len(nets)
    assert all(len(chunk.members) <= chunk.lanes <= 4096 for chunk in chunks)


@pytest.mark.parametrize("seed", range(5))
def test_every_network_fits_its_group_and_more_work_buys_less_padding(seed):
    rng, frame = np.random.default_rng(seed), padding.describe(mlp.init(KEY, (16, 4, 10)))[0]
    shapes = [
        padding.Shape(0, tuple(rng.integers(1, 300, rng.integers(1, 5)).tolist()))
        for _ in range(60)
    ]

    def plan(steps, machine=grouping.CPU):
        groups = grouping.plan(
            grouping.Costs(machine, 128), frame, shapes, np.full(60, steps), [], 2, 1
        )
        for shape, group in zip(shapes, groups, strict=True):
            room = group.shape.widths
            assert (
                len(shape.widths) <= len(room)
                and (np.array(shape.widths_to(len(room))) <= room).all()
            )
        return len(set(groups))

    assert 1 == plan(1.0) == plan(1e3, grouping.accelerator(2**34)) < plan(1e3) < plan(1e5)


def test_a_committee_gives_each_networks_own_outputs(compilations):
    nets = [*mixed_networks(), *mixed_networks(waves=[1, 2, 0, 1]), mlp.init(KEY, (3, 1))][::-1]
    gathered, x = committee.gather(nets), curve(700)[0]
    assert_close(list(gathered.outputs(x)), [mlp.apply(net, x) for net in nets], 1e-4)
    gathered.outputs(x[:1])
    compilations.clear()
    assert [gathered.outputs(x[:rows]).shape[1] for rows in (2, 33, 200, 513)] == [2, 33, 200, 513]
    assert not compilations


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rate": [0.1]}, "rate is a list of 1, but there are 4"),
        ({"rows": [0, 50]}, "from 0 to 49"),
        (
            {"valid": (np.full((2, 3), np.inf), np.zeros(2))},
            r"valid\[0\] holds inf at row 0, column 0",
        ),
        ({"valid": (*DATA, -np.ones(50))}, "negative"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        population.fit(KEY, REGRESSION, mixed_networks(), DATA, **settings)
