"""Competitive learning and Kohonen's map."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from jaxnn import competitive, som
from jaxnn.estimators import CompetitiveClustering, SelfOrganizingMap
from jaxnn.networks.lattice import Lattice
from tests.helpers import KEY, blobs

RNG = np.random.default_rng(0)
step = jax.jit(som.step, static_argnames="gaps")


def test_the_winner_rises_on_active_inputs_and_falls_on_the_others():
    layer = competitive.Layer(np.array([[0.6, 0.4], [0.0, 1.0]]), np.full(2, 0.5))
    moved, distortion = jax.jit(competitive.step)(layer, np.array([[1, 0]]), rate=0.5)
    np.testing.assert_allclose(moved.prototypes, [[0.8, 0.2], [0, 1]])
    assert distortion == pytest.approx(0.32)


def test_a_conscience_wakes_dead_units():
    x = RNG.normal(size=(400, 2))
    layer = competitive.Layer(np.r_[x[:1], 30 + x[1:6]], np.full(6, 1 / 6))
    used = [
        len(np.unique(competitive.apply(competitive.fit(KEY, layer, x, conscience=c), x)))
        for c in (0.0, 0.3)
    ]
    assert used == [1, 6]


def test_clusters_are_as_tight_as_those_of_k_means():
    x = load_digits().data + 1e6
    model = CompetitiveClustering(10, random_state=0).fit(x)
    table = cdist(x, model.cluster_centers_, "sqeuclidean")
    assert model.inertia_ == pytest.approx(table.min(axis=1).sum(), rel=1e-4)
    assert model.inertia_ < 1.02 * KMeans(10, n_init=3, random_state=0).fit(x).inertia_
    assert model.labels_.tolist() == model.predict(x).tolist() == table.argmin(axis=1).tolist()


def test_maxnet_leaves_the_largest_and_ends_on_a_tie():
    scores = RNG.random((20, 9))
    assert ((competitive.maxnet(scores) > 0) == (scores == scores.max(axis=1, keepdims=True))).all()
    assert (competitive.maxnet([1.0, 0.3, 1.0]) > 0).tolist() == [True, False, True]


@pytest.mark.parametrize("shape", [(11, 7), (7, 11)])
def test_a_hexagon_has_six_neighbours_and_errors_are_right_both_ways_round(shape):
    lattice = Lattice(*shape, "hexagonal")
    apart = cdist(lattice.positions, lattice.positions)
    own, other = lattice.neighbors
    assert np.array_equal(np.argwhere(np.isclose(apart, 1)), np.column_stack([own, other]))
    assert (np.bincount(own).reshape(shape)[1:-1, 1:-1] == 6).all()
    net = som.Map((lattice.positions + RNG.normal(0, 0.6, (77, 2))).reshape(*shape, 2), lattice)
    x = RNG.uniform(0, 7, (300, 2))
    table = cdist(x, net.flat)
    assert som.quantization_error(net, x) == pytest.approx(table.min(axis=1).mean(), rel=1e-5)
    assert som.topographic_error(net, x) == pytest.approx(
        np.mean(apart[*np.argsort(table)[:, :2].T] > 1.01)
    )
    np.testing.assert_allclose(
        som.u_matrix(som.Map(lattice.positions.reshape(*shape, 2), lattice)), 1
    )


@pytest.mark.parametrize("toroidal", [False, True])
@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
def test_both_rules_are_their_formulas_with_weights_and_gaps(topology, toroidal):
    x, weights = RNG.normal(size=(30, 5)), RNG.random(30)
    x[RNG.random(x.shape) < 0.1] = np.nan
    net = som.Map(RNG.normal(size=(4, 5, 5)), Lattice(4, 5, topology, toroidal))
    places = net.lattice.positions
    period = np.array([5, 4 * places[5, 1]]) * toroidal
    apart = np.min(
        [cdist(places, places + period * [i, j]) for i in (-1, 0, 1) for j in (-1, 0, 1)], axis=0
    )
    shares, flat = np.exp(-(apart**2) / 2 / 1.5**2), net.flat.copy()
    heard = shares[np.nansum((x[:, None] - flat) ** 2, axis=2).argmin(axis=1)].T * weights
    batch, _ = step(net, x, 1.5, weights=weights, gaps=True)
    np.testing.assert_allclose(
        batch.flat, heard @ np.nan_to_num(x) / (heard @ ~np.isnan(x)), atol=1e-5
    )
    for row, weight in zip(x, weights, strict=True):
        pulls = np.nan_to_num(row - flat)
        flat += 0.3 * weight * shares[(pulls**2).sum(axis=1).argmin()][:, None] * pulls
    np.testing.assert_allclose(
        step(net, x, 1.5, rate=0.3, weights=weights)[0].flat, flat, atol=1e-5
    )
    assert not toroidal or set(np.bincount(net.lattice.neighbors[0])) == {
        6 if topology[0] == "h" else 8
    }


@pytest.mark.parametrize("columns", [3, 40])
def test_the_pca_start_agrees_with_an_svd(columns):
    x = (RNG.normal(size=(500, columns)) * 0.7 ** np.arange(columns)) @ np.linalg.qr(
        RNG.normal(size=(columns,) * 2)
    )[0] + 9
    _, sizes, axes = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    start = som.init(KEY, x, (5, 3)).prototypes - x.mean(axis=0)
    np.testing.assert_allclose(
        abs(np.array([start[4, 1], start[2, 2]]) @ axes[:2].T),
        np.diag(sizes[:2] / 500**0.5),
        atol=1e-5,
    )


def test_an_epoch_counts_every_row_once():
    x = RNG.normal(size=(2500, 2)) ** 3
    net = som.fit(KEY, som.init(KEY, x, (2, 2)), x, radius=1e3, final_radius=1e3)
    np.testing.assert_allclose(net.flat, [x.mean(axis=0)] * 4, atol=2e-5)


def test_many_maps_at_once_trade_fit_for_smoothness():
    x = blobs()[0]

    def train(key, radius):
        net = som.fit(key, som.init(key, x, (6, 6), start="random"), x, final_radius=radius)
        return som.quantization_error(net, x), som.topographic_error(net, x)

    misses, tears = jax.jit(jax.vmap(train))(
        jax.random.split(jax.random.key(0)), np.array([0.3, 1.5])
    )
    assert misses[0] < misses[1] and tears[0] > tears[1]


@pytest.mark.parametrize("algorithm", ["batch", "online"])
def test_the_estimator_works_in_the_users_units_with_gaps_and_weights(algorithm):
    x = 1.7e9 + 1e-3 * RNG.uniform(size=(300, 2))
    frame = pd.DataFrame(np.r_[x, x + 1]).mask(RNG.random((600, 2)) < 0.1)
    model = SelfOrganizingMap((6, 6), algorithm=algorithm, random_state=0).fit(frame[:300])
    expected = cdist(x, model.prototypes_.reshape(36, 2)).min(axis=1).mean()
    assert (
        model.quantization_error(pd.DataFrame(x)) == pytest.approx(expected, rel=0.01)
        and expected < 1.1e-4
    )
    assert model.topographic_error(pd.DataFrame(x)) < 0.05
    assert (model.transform(frame) @ [6, 1]).tolist() == model.predict(frame).tolist()
    assert model.fit(frame, sample_weight=np.arange(600) < 300).prototypes_.max() < 1.7e9 + 0.01
