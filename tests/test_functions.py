"""Every network's functions under `jit`, `vmap` and float64, and lowered for CUDA and TPU.

Each case goes from a key and data, through `init` and training, to outputs.
"""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnn import (
    anfis,
    art,
    backprop,
    cognitron,
    competitive,
    convolution,
    counterpropagation,
    graph,
    hopfield,
    hybrid,
    losses,
    lvq,
    marquardt,
    mlp,
    narx,
    neocognitron,
    perceptron,
    pruning,
    rbf,
    rbm,
    recurrent,
    reinforcement,
    seeding,
    som,
)  # fmt: skip
from tests.helpers import assert_close

OBJECTIVES = {
    module: losses.supervised(module.apply, losses.squared_error)
    for module in (mlp, graph, recurrent, convolution)
}


def descended(module, key, net, x, y):
    return module.apply(backprop.fit(key, OBJECTIVES[module], net, (x, y), epochs=2).params, x)


def like(x, net):
    return jax.tree.map(lambda w: w.astype(x.dtype) if w.dtype.kind == "f" else w, net)


def labels(y):
    return (y > 0.5).astype(np.int32)


def run_perceptron(key, x, y):
    net = mlp.init(key, (4, 1), output_activation="step")
    return mlp.apply(perceptron.fit(key, net, (x, labels(y)), epochs=2).params, x)


def run_marquardt(key, x, y):
    run = marquardt.fit(
        mlp.apply, mlp.init(key, (4, 2, 1), "tanh"), (x, y), epochs=7, bayesian=True
    )
    return run.state.weights


def run_som(key, x, y, **settings):
    return som.fit(
        key, som.init(key, x, (3, 2), topology="hexagonal", start="random"), x, **settings
    ).flat


def run_art(key, x, y):
    net = art.fit(art.init(4, 32, dtype=x.dtype), x, labels(y))[0]
    return net.low, art.classify(net, x)


def run_neocognitron(key, x, y):
    net = neocognitron.Neocognitron(
        (seeding.edge_stage(),), np.ones((2, 3, 3, 16), "f"), np.arange(2), 2, (8, 8)
    )
    return neocognitron.apply(net, x.reshape(2, 8, 8))


def run_rbm(key, x, y):
    net = rbm.fit(key, rbm.init(key, x, 3), x, epochs=2, batch_size=5)
    return rbm.apply(net, x), rbm.fill(key, net, x), rbm.log_partition(key, net, temperatures=5)


def run_reward_penalty(key, x, y):
    net = mlp.init(key, (4, 1), output_activation="logistic")
    return reinforcement.reward_penalty(key, net, reinforcement.quiz(x, labels(y)), steps=50).params


def run_reinforce(key, x, y):
    quiz = reinforcement.quiz(x, labels(y))
    return reinforcement.reinforce(
        key, mlp.apply, mlp.init(key, (4, 2)), quiz, horizon=2, steps=50
    ).params


def run_actor_critic(key, x, y):
    nets, quiz = (mlp.init(key, (4, 2)), mlp.init(key, (4, 1))), reinforcement.quiz(x, labels(y))
    return reinforcement.actor_critic(
        key, (mlp.apply,) * 2, nets, quiz, rates=(0.1, 0.1), steps=9
    ).params


# The first need full float32 in every product, since it picks a winner or is solved or fed back.
EXACT = {
    "perceptron": run_perceptron,
    "graph": lambda key, x, y: descended(
        graph, key, like(x, graph.init(key, 4, [(0, 4), (5, 4), (4, 5)], [5])), x, y
    ),
    "rbf": lambda key, x, y: rbf.apply(hybrid.fit(key, (x, y), units=4, width=1.0), x),
    "one pass": lambda key, x, y: rbf.apply(hybrid.one_pass((x, y)), x),
    "competitive": lambda key, x, y: competitive.fit(key, competitive.init(key, x, 3), x),
    "som": run_som,
    "online som": lambda key, x, y: run_som(key, x, y, rate=0.5),
    "lvq": lambda key, x, y: lvq.fit(key, lvq.Codebook(x[:4].reshape(2, 2, 4)), (x, labels(y))),
    "counterpropagation": lambda key, x, y: counterpropagation.fit(
        key, counterpropagation.init(key, (x, y), 3), (x, y)
    ),
    "art": run_art,
    "cognitron": lambda key, x, y: cognitron.fit(
        cognitron.init((8, 8), 1, dtype=x.dtype), x.reshape(2, 8, 8), epochs=1
    ),
    "narx": lambda key, x, y: narx.simulate(narx.init(key, 4, 1), x, y[:2, None]),
    "hopfield": lambda key, x, y: hopfield.recall(
        key, hopfield.store(2 * (x.T > 0.5).astype(x.dtype) - 1), x.T - 0.3
    ),
    "anfis": lambda key, x, y: (
        anfis.fit(anfis.clusters(key, x, 2), (x, y), epochs=2, ridge=0.1).params
    ),
}
CASES = EXACT | {
    "mlp": lambda key, x, y: descended(
        mlp, key, mlp.init(key, (4, 3, 1), "gelu", steepness=True), x, y
    ),
    "marquardt": run_marquardt,
    "pruning": lambda key, x, y: (
        pruning.step(mlp.apply, pruning.init(mlp.init(key, (4, 2, 1))), (x, y))[0].params
    ),
    "neocognitron": run_neocognitron,
    "recurrent": lambda key, x, y: descended(
        recurrent,
        key,
        recurrent.init(key, (4, 3, 1), "jordan"),
        x.reshape(4, 8, 4),
        y.reshape(4, 8, 1),
    ),
    "convolution": lambda key, x, y: descended(
        convolution, key, convolution.init(key, (4, 1), [2], [1]), x[..., None], y
    ),
    "rbm": run_rbm,
    "reward-penalty": run_reward_penalty,
    "reinforce": run_reinforce,
    "actor-critic": run_actor_critic,
}
KEYS = jax.random.split(jax.random.key(0))
X = np.random.default_rng(0).random((2, 32, 4))
Y = X[..., 0] * X[..., 1] + X[..., 2] / 2


@pytest.mark.parametrize("name", CASES)
def test_vmapped_in_float64_as_called_plainly_and_compiled_once(name, x64, compilations):
    run, keys = CASES[name], list(KEYS)
    first = run(keys[0], X[0], Y[0])
    compilations.clear()
    second = run(keys[1], X[1], Y[1])
    assert not compilations
    together = jax.jit(jax.vmap(run))(KEYS, X, Y)
    assert_close(
        jax.device_get(together), jax.tree.map(lambda *both: np.stack(both), first, second), 1e-6
    )
    assert {leaf.dtype for leaf in jax.tree.leaves(together) if leaf.dtype.kind == "f"} == {
        np.dtype(float)
    }


@pytest.mark.parametrize("name", CASES)
def test_lowers_for_accelerators_with_the_precision_it_needs(name):
    with jax.default_matmul_precision(None):
        traced = jax.jit(CASES[name]).trace(KEYS[0], jnp.float32(X[0]), jnp.float32(Y[0]))
        texts = [
            traced.lower(lowering_platforms=(platform,)).as_text() for platform in ("cuda", "tpu")
        ]
    for text in texts:
        assert "callback" not in text and "xf64" not in text
        products = re.findall(r"stablehlo\.dot_general.*", text)
        assert name not in EXACT or all("HIGHEST" in product for product in products)
