"""Hopfield's memory and the Boltzmann machine."""

import itertools

import jax
import numpy as np
import pytest
from scipy import special, stats

from jaxnn import hopfield, rbm
from jaxnn.estimators import BoltzmannMachine
from tests.helpers import KEY

RNG = np.random.default_rng(0)
KEYS = jax.random.split(jax.random.key(0), 20)


def signs(*shape):
    return RNG.choice([-1.0, 1.0], shape)


def states(bits):
    return np.array(list(itertools.product((0.0, 1.0), repeat=bits)))


@pytest.mark.parametrize("rule", ["hebb", "projection"])
def test_energy_never_rises_one_at_a_time(rule):
    step = jax.jit(hopfield.step)
    for count in (3, 10, 25):
        net, s = hopfield.store(signs(count, 30), rule), signs(100, 30)
        energies = [hopfield.energy(net, s)] + [
            hopfield.energy(net, s := step(key, net, s)[0]) for key in KEYS[:5]
        ]
        assert np.diff(energies, axis=0).max() < 1e-4 and (energies[-1] < energies[0]).all()


def test_hebb_breaks_down_past_its_capacity_where_projection_holds():
    def restored(count, rule):
        patterns = signs(count, 400)
        damaged = np.where(
            RNG.random((20, 400)) < 0.2,
            np.nan,
            patterns[:20] * RNG.choice([1, -1], (20, 400), p=[0.97, 0.03]),
        )
        return np.mean(
            hopfield.recall(KEY, hopfield.store(patterns, rule), damaged)
            * patterns[:20].astype("f")
        )

    assert (
        restored(36, "hebb") > 0.97
        and restored(100, "hebb") < 0.7
        and restored(100, "projection") == 1
    )


def test_simultaneous_updates_can_cycle_and_a_temperature_gives_boltzmanns_law():
    pair = hopfield.store([[1, 1]], "hebb")
    assert hopfield.recall(KEY, pair, [1, -1], sweeps=7, simultaneous=True).tolist() == [-1, 1]
    drawn = hopfield.recall(KEY, pair, np.ones((20_000, 2)), temperature=0.7)
    assert np.mean(drawn[:, 0] == drawn[:, 1]) == pytest.approx(special.expit(1 / 0.7), abs=0.01)
    with pytest.raises(ValueError, match=r"\+1 and -1"):
        hopfield.store([[0, 1]])


def random_machine(gaussian=False):
    return rbm.RBM(RNG.normal(0, 0.7, (4, 6)), RNG.normal(size=6), RNG.normal(size=4), gaussian)


def joint(net):
    """exp(-energy) for every visible (rows) and hidden (columns) state."""
    v, h = states(6), states(4)
    return np.exp((v @ net.visible_bias)[:, None] + h @ net.hidden_bias + v @ net.weights.T @ h.T)


def test_likelihood_samples_and_filling_agree_with_enumeration():
    table = joint(net := random_machine())
    chances, v = table.sum(axis=1) / table.sum(), states(6)
    np.testing.assert_allclose(-rbm.free_energy(net, v), np.log(table.sum(axis=1)), atol=1e-4)
    assert rbm.log_partition(KEY, net, runs=500, temperatures=300) == pytest.approx(
        np.log(table.sum()), abs=0.02
    )
    drawn = (
        np.asarray(rbm.sample(KEY, net, np.zeros((20_000, 6)), steps=30)) @ 2 ** np.arange(6)[::-1]
    )
    np.testing.assert_allclose(
        np.bincount(drawn.astype(int), minlength=64) / 20_000, chances, atol=0.012
    )
    expected = np.average(v, axis=0, weights=chances * (v[:, 0] == 1) * (v[:, 1] == 0))
    np.testing.assert_allclose(
        rbm.fill(KEY, net, [1, 0] + [np.nan] * 4, steps=5000), expected, atol=0.03
    )


def test_a_gaussian_machine_is_a_mixture_with_the_right_constant():
    net, h, x = random_machine(gaussian=True), states(4), RNG.normal(size=(5, 6))
    means = net.visible_bias + h @ net.weights
    shares = special.softmax(h @ net.hidden_bias + (means**2).sum(axis=1) / 2)
    density = sum(
        share * stats.multivariate_normal(mean).pdf(x)
        for share, mean in zip(shares, means, strict=True)
    )
    constant = rbm.log_partition(KEY, net, runs=500, temperatures=1000)
    np.testing.assert_allclose(-rbm.free_energy(net, x) - constant, np.log(density), atol=0.05)


def test_long_chains_give_the_gradient_of_the_likelihood():
    table, batch = joint(net := random_machine()), np.tile(RNG.integers(2, size=(4, 6)), (5000, 1))
    hidden = special.expit(batch @ net.weights.T + net.hidden_bias)
    exact = hidden.T @ batch / len(batch) - states(4).T @ (table / table.sum()).T @ states(6)
    moved, _ = jax.jit(rbm.step, static_argnames="gibbs_steps")(
        KEY, net, batch, rate=1.0, gibbs_steps=30
    )
    np.testing.assert_allclose(moved.weights - net.weights.astype("f"), exact, atol=0.015)


@pytest.mark.parametrize("algorithm", ["cd", "pcd"])
def test_the_estimator_learns_two_clusters_in_any_unit(algorithm):
    x = (RNG.normal(0, 0.5, (300, 6)) + signs(300, 1)) * 1e-3 + 50
    model = BoltzmannMachine(8, algorithm=algorithm, random_state=0).fit(x)
    assert (
        model.score(x) > stats.norm(x.mean(axis=0), x.std(axis=0)).logpdf(x).sum(axis=1).mean() + 2
    )
    filled = model.fill(np.where(np.arange(6) == 0, np.nan, x))
    assert (
        np.std(filled[:, 0] - x[:, 0]) < 0.6e-3
        and np.corrcoef(model.sample(200, steps=50).T)[0, 1] > 0.5
    )
