"""Genomes, their operators and their development, against plain NumPy."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxnn
from jaxnn import backprop, genomes, losses, marquardt, mlp, population, pruning, variation
from jaxnn.search import development, transfer
from jaxnn.search.development import Limits, Plan
from tests.helpers import KEY, REGRESSION, assert_close, call_rows, compiled

CANVAS = genomes.Canvas(n_inputs=7, slots=4, widths=(5, 4), n_outputs=2)
ROOMY = dataclasses.replace(CANVAS, slots=7, widths=(16, 16))
X = np.random.default_rng(0).normal(size=(40, 7)).astype("f")
RELEVANCE = np.ones(7, "f")
SEEDS = range(12)
FORMULAS = {
    "tanh": np.tanh,
    "silu": lambda z: z / (1 + np.exp(-z)),
    "gaussian": lambda z: np.exp(-(z**2)),
    "abs": np.abs,
    "wave": lambda z: np.polyval([4, -6, 0, 1], np.arccos(np.cos(z)) / np.pi),
}


def random_genome(seed, density=0.35):
    rng = np.random.default_rng(seed)
    connected = CANVAS.possible & (rng.random(CANVAS.possible.shape) < density)
    weights = (connected * rng.normal(size=connected.shape)).astype("f")
    choices, inputs = rng.integers(5, size=9, dtype="i"), rng.permutation(7)[:4].astype("i")
    return genomes.keep(genomes.Genome(weights, connected, choices, inputs, CANVAS), True)


def roomy_genome(seed):
    return genomes.encode(genomes.decode(random_genome(seed)), ROOMY)


def unit_by_unit(genome, x):
    nodes = [np.ones(len(x)), *x[:, genome.inputs].T]
    for weights, choice in zip(genome.weights, genome.activations, strict=False):
        net_input = np.dot(weights[: len(nodes)], nodes)
        nodes.append(FORMULAS[genome.canvas.activations[choice]](net_input))
    return np.dot(genome.weights[genome.canvas.n_hidden :], nodes).T


@pytest.mark.parametrize("seed", SEEDS)
def test_a_genome_its_network_and_its_redrawing_are_one_function(seed):
    genome = random_genome(seed, density=0.05 + seed / 20)
    net, expected = genomes.decode(genome), unit_by_unit(genome, X)
    for outputs in (
        genomes.apply(genome, X),
        mlp.apply(net, np.where(net.used, X, np.nan)),
        genomes.apply(genomes.encode(net, ROOMY), X),
    ):
        np.testing.assert_allclose(outputs, expected, atol=2e-5)
    matrix, hidden = mlp.connection_matrix(net), sum(net.sizes[1:-1])
    assert matrix[:, 1:].any(axis=0).all() and matrix[:hidden, 1:].any(axis=1).all()
    assert jaxnn.count_weights(net) == genome.connected.sum()


def test_a_smaller_canvas_keeps_the_strongest_unit_and_input():
    net = mlp.from_weights([[[0.1, 1], [0, 2]], [[0.1, 3]]], [[0, 0], [1]], "abs")
    genome = genomes.encode(net, genomes.Canvas(2, 1, (1,), 1))
    assert genomes.apply(genome, [5.0, -1.0]).tolist() == [7]  # 3 |2 x| + 1


mutate, crossover = jax.jit(variation.mutate), jax.jit(variation.crossover)


def test_mutation_keeps_the_function_or_loses_one_unit_and_compiles_once(compilations):
    kept, grown = [], []
    for seed in SEEDS:
        parent, key = roomy_genome(seed), np.array([0, seed], np.uint32)
        child = jax.device_get(mutate(key, parent, RELEVANCE))
        assert sorted(child.inputs) == list(range(7))
        assert not (child.connected & ~ROOMY.possible).any()
        assert not child.weights[~child.connected].any()
        kept.append(np.allclose(unit_by_unit(child, X), unit_by_unit(parent, X), atol=1e-5))
        grown.append((child.live_units & ~parent.live_units).sum())
    assert 2 < sum(kept) < 10 and 1 < np.mean(grown) < 4
    assert len(compilations) <= 1


@pytest.mark.parametrize("seed", SEEDS)
def test_crossover_gives_the_parents_mean(seed):
    first, second = roomy_genome(seed), roomy_genome(seed + 100)
    child = jax.device_get(crossover(KEY, first, second))
    mean = (unit_by_unit(first, X) + unit_by_unit(second, X)) / 2
    np.testing.assert_allclose(unit_by_unit(child, X), mean, atol=1e-5)
    assert child.live_units.sum() == first.live_units.sum() + second.live_units.sum()


def test_crossover_on_a_full_canvas_stays_within_it():
    parents = [random_genome(seed, density=0.6) for seed in SEEDS]
    first, second = (jax.tree.map(lambda *x: np.stack(x), *p) for p in (parents, parents[::-1]))
    children = jax.jit(jax.vmap(variation.crossover, (None, 0, 0)))(KEY, first, second)
    assert not (np.asarray(children.connected) & ~CANVAS.possible).any()
    hidden, live = CANVAS.n_hidden, np.array([parent.live_units for parent in parents])
    np.testing.assert_array_equal(
        np.asarray(children.weights)[:, :hidden][live], first.weights[:, :hidden][live]
    )


def test_the_largest_scores_are_those_that_a_sort_finds():
    scores = np.random.default_rng(0).lognormal(0, 9, 200).astype("f") * (np.arange(200) % 4 > 0)
    for count in (0, 1, 17, 150, 180):
        marked = jax.jit(development._largest)(scores, np.float32(count))
        assert set(np.flatnonzero(marked)) == set(np.argsort(-scores)[: min(count, 150)])


def test_development_finds_a_planted_network_and_keeps_to_every_limit():
    x = np.random.default_rng(0).normal(size=(1024, 7))
    y = np.column_stack([np.abs(x[:, 2] - x[:, 5]), 2 * x[:, 0]])  # four weights
    data = jax.device_put(transfer.in_batches(x, y, np.ones((1024, 1)), 1024))

    def develop(seed, limits):
        child = variation.mutate(jax.random.key(seed), genomes.empty(ROOMY), RELEVANCE)
        plan = Plan(np.int32(960), np.float32(0.03), np.int32(0))
        return development.develop(child, limits, plan, data, losses.squared_error)

    limits = np.array([[4, 7, 32]] * 6 + [[50, 2, 32], [50, 7, 1]], "f")
    stack = jax.device_get(jax.jit(jax.vmap(develop))(np.arange(8), Limits(*limits.T)))
    children = [jax.tree.map(lambda leaf, i=i: leaf[i], stack) for i in range(8)]
    for child, most in zip(children, limits, strict=True):
        counts = child.connected.sum(), child.live_slots.sum(), child.live_units.sum()
        assert (counts <= most).all()
    assert min(np.abs(unit_by_unit(child, x) - y).max() for child in children[:6]) < 0.05


NET = genomes.decode(random_genome(3))
DATA = X, np.sin(X[:, :2])


@pytest.mark.parametrize(
    "train",
    [
        lambda: backprop.fit(KEY, REGRESSION, NET, DATA, rate=0.05, decay=0.1, epochs=30),
        lambda: population.fit(KEY, REGRESSION, [NET, NET], DATA, rate=0.05, epochs=30)[1],
        lambda: marquardt.fit(mlp.apply, NET, DATA, epochs=10),
    ],
    ids=["backprop", "population", "marquardt"],
)
def test_training_improves_a_sparse_network_and_revives_no_weight(train):
    trained = train().params
    assert REGRESSION(trained, DATA)[0] < REGRESSION(NET, DATA)[0] / 2
    np.testing.assert_array_equal(
        mlp.connection_matrix(trained) != 0, mlp.connection_matrix(NET) != 0
    )


def test_its_gradient_matches_finite_differences(x64):
    net = jax.tree.map(np.float64, NET)
    direction = jax.tree.map(lambda w: np.sin(7 * w), net)

    def loss(step):
        return REGRESSION(jax.tree.map(lambda w, d: w + step * d, net, direction), DATA)[0]

    slope = (loss(1e-6) - loss(-1e-6)) / 2e-6
    assert jax.jit(jax.grad(loss))(0.0) == pytest.approx(float(slope), rel=1e-5)


@pytest.mark.parametrize("density", [0.04, 0.6])
def test_it_is_saved_and_written_as_c_with_only_its_live_weights(density):
    net = dataclasses.replace(genomes.decode(random_genome(5, density)), offset=(3.0, -1.0))
    jaxnn.save("net", net)
    assert_close(jaxnn.load("net"), net)
    np.testing.assert_allclose(
        call_rows(compiled(net).m_predict, X, 2), mlp.apply(net, X), atol=2e-5
    )
    tables = jaxnn.to_c(net).split("static const float")[1:]
    numbers = sum(table.partition("}")[0].count("f") for table in tables)
    assert numbers == jaxnn.count_weights(net) + len(net.offset)


def test_what_needs_a_dense_network_says_so():
    for call in (lambda: mlp.average([NET, NET]), lambda: pruning.units(NET, X, (1, 1))):
        with pytest.raises(ValueError, match="dense networks"):
            call()
