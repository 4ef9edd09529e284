"""Learning from reward and penalty: A_R-P, REINFORCE and the actor-critic.

Each trains one agent in an `Environment`, in one compiled loop; `vmap` it over keys for many. All
stop once the reward rate, a running mean of the reward for each step, reaches `target`.

>>> from jaxnn import Status
>>> key, x = jax.random.key(0), np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
>>> net = mlp.init(key, (2, 8, 1), "logistic", output_activation="logistic")
>>> run = reward_penalty(key, net, quiz(x, [0, 1, 1, 0]), target=0.95)
>>> Status(run.status).name, likeliest(run.params, x)[:, 0].tolist()
('TARGET_REACHED', [0.0, 1.0, 1.0, 0.0])
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.compiling import BoundedJit
from jaxnn._runtime.records import Array, Key, PyTree, hide, reveal
from jaxnn.networks import mlp, rbm
from jaxnn.networks.mlp import MLP
from jaxnn.training import acting, descent, factories, optimizers
from jaxnn.training.acting import Limits, Run
from jaxnn.training.environments import BOXES, Environment, pole, quiz

__all__ = [
    "BOXES", "Environment", "Run", "actor_critic", "likeliest", "pole", "quiz", "reinforce",
    "reward_penalty", "sample", "table",
]  # fmt: skip

Apply = Callable[[PyTree, Array], Array]


def _through(
    net: MLP, x: Any, decide: Callable[[int, Array], Array]
) -> list[tuple[Array, Array, Array]]:
    """Each layer's inputs, probabilities and binary outputs, which the next reads as -1 or 1."""
    if set(net.activations) != {"logistic"}:
        raise ValueError(f"Stochastic units must all be 'logistic', but are {net.activations}.")
    found, x = [], jnp.asarray(x, net.layers[0].bias.dtype)
    for number, layer in enumerate(net.layers):
        probabilities = mlp.apply(MLP((layer,)), x)
        found.append((x, probabilities, decide(number, probabilities)))
        x = 2 * found[-1][2] - 1
    return found


def sample(key: Key, net: MLP, x: Any) -> Array:
    """The outputs, 0 or 1, of a perceptron whose logistic units each fire by chance."""
    return _through(net, x, lambda layer, p: rbm.fire(draws.fold(key, layer), p))[-1][2]


def likeliest(net: MLP, x: Any) -> Array:
    """Like `sample`, when each unit does what it is likelier to."""
    return _through(net, x, lambda _, p: (p > 0.5).astype(p.dtype))[-1][2]


def reward_penalty_change(
    x: Array, p: Array, y: Array, rewards: Array, penalty: Any
) -> tuple[Array, Array]:
    """The rows' mean of (y - p) x or, if punished, of penalty (1 - y - p) x; and the bias's."""
    rewards = rewards.astype(p.dtype)[:, None]
    pulls = jnp.maximum(rewards, 0) * (y - p) + penalty * jnp.maximum(-rewards, 0) * (1 - y - p)
    return pulls.T @ x / len(x), pulls.mean(axis=0)


@BoundedJit
def _reward_penalty(
    key: Array, net: MLP, env: Any, limits: Limits, rate: Any, penalty: Any, *, copies: int
) -> Run:
    def learn(key: Array, net: MLP, situation: PyTree) -> Any:
        found = _through(net, situation[0], lambda layer, p: rbm.fire(draws.fold(key, layer), p))
        *situation, rewards, dones = acting.act(key, reveal(env), situation[1], found[-1][2])
        for number, (layer, signals) in enumerate(zip(net.layers, found, strict=True)):
            weights, bias = reward_penalty_change(*signals, rewards, penalty)
            net = mlp.with_layer(
                net, number, weights=layer.weights + rate * weights, bias=layer.bias + rate * bias
            )
        return net, tuple(situation), rewards, dones

    return acting.train(key, learn, net, reveal(env), copies, limits)


def reward_penalty(
    key: Key,
    net: MLP,
    env: Environment,
    *,
    rate: Any = 2.0,
    penalty: Any = 0.01,
    copies: int = 16,
    steps: Any = 500_000,
    target: Any = np.inf,
    window: Any = 2000,
) -> Run:
    """A_R-P (Barto and Anandan, 1985): every unit learns from one broadcast +1, 0 or -1.

    Args:
        net: a perceptron of logistic units in any number of layers. Its `sample` is the action.
        penalty: how strongly a penalty counts beside a reward; 0 is reward-inaction.
        copies: of the environment, whose changes are averaged.
        steps, target, window: see `Run`.
    """
    limits = Limits(steps, target, window)
    return _reward_penalty(draws.words(key), net, hide(env), limits, rate, penalty, copies=copies)


def _choose(key: Array, logits: Array) -> Array:
    chances = jnp.asarray(draws.noise(key, logits.shape), logits.dtype) / 2 + 0.5
    return jnp.argmax(logits - jnp.log(-jnp.log(jnp.minimum(chances, 1 - 1e-7))), axis=-1).astype(
        np.int32
    )


def log_probability(outputs: Array, actions: Array, noise: Any = None) -> Array:
    """Of actions drawn by the softmax of `outputs`, or (less a constant) by adding `noise`."""
    if noise is not None:
        return -(((actions - outputs) / noise) ** 2).sum(axis=-1) / 2
    return jnp.take_along_axis(jax.nn.log_softmax(outputs), actions[..., None], axis=-1)[..., 0]


@BoundedJit
def _reinforce(
    key: Array,
    state: descent.State,
    env: Any,
    limits: Limits,
    discount: Any,
    noise: Any,
    exploration: Any,
    *,
    apply: Apply,
    copies: int,
    horizon: int,
) -> Run:
    def learn(key: Array, agent: PyTree, situation: PyTree) -> Any:
        state, baseline = agent

        def play(situation: PyTree, number: Array) -> Any:
            own, outputs = draws.fold(key, number), apply(state.params, situation[0])
            if noise is None:
                actions = _choose(own, outputs)
            else:
                actions = outputs + noise * draws.normal(own, outputs.shape).astype(outputs.dtype)
            *later, rewards, dones = acting.act(own, reveal(env), situation[1], actions)
            return tuple(later), (situation[0], actions, rewards, dones)

        def look_back(later: Array, outcome: PyTree) -> tuple[Array, Array]:
            returns = outcome[0] + jnp.where(outcome[1], 0, jnp.float32(discount) * later)
            return returns, returns

        situation, (seen, actions, *outcomes) = jax.lax.scan(play, situation, np.arange(horizon))
        returns = jax.lax.scan(look_back, jnp.full(copies, baseline), outcomes, reverse=True)[1]

        def objective(params: PyTree, *_: Any) -> Array:
            logs = log_probability(jax.vmap(apply, (None, 0))(params, seen), actions, noise)
            surprises = 0 if noise is not None else -jax.lax.stop_gradient(logs)
            gains = (returns - baseline).astype(logs.dtype) + exploration * surprises
            return -jnp.mean(gains * logs)

        agent = (
            descent.step(objective, state, None)[0],
            baseline + 0.1 * (returns.mean() - baseline),
        )
        return agent, situation, *outcomes

    run = acting.train(key, learn, (state, np.float32(0)), reveal(env), copies, limits)
    return dataclasses.replace(run, params=run.params[0].params)


def reinforce(
    key: Key,
    apply: Apply,
    params: PyTree,
    env: Environment,
    *,
    horizon: int = 32,
    discount: Any = 0.99,
    noise: Any = None,
    exploration: Any = 0.1,
    copies: int = 16,
    steps: Any = 500_000,
    target: Any = np.inf,
    window: Any = 2000,
    rate: Any = None,
    **settings: Any,
) -> Run:
    """REINFORCE (Williams, 1992): climbs (return - baseline) grad log p(action).

    The baseline is the running mean of earlier returns, and stands for what follows the horizon.

    Args:
        apply: `(params, observations) -> logits` of the actions, which are numbered from 0.
        horizon: the steps of each copy of the environment between updates.
        noise: if given, the action is the outputs plus Gaussian noise of this deviation.
        exploration: the reward for the entropy of discrete actions, without which a policy often
            settles before it has tried enough (Williams and Peng, 1991).
        rate, **settings: as in `backprop.init`, but an optimiser that needs a rate gets 0.01.
    """
    if rate is None:
        rate = factories.default_rate(settings.get("optimizer", optimizers.adam), 0.01)
    arguments = (
        descent.init(key, params, rate=rate, **settings),
        hide(env),
        Limits(steps, target, window),
    )
    return _reinforce(
        draws.words(key),
        *arguments,
        discount,
        noise,
        exploration,
        apply=apply,
        copies=copies,
        horizon=horizon,
    )


@BoundedJit
def _actor_critic(
    key: Array,
    params: PyTree,
    env: Any,
    limits: Limits,
    rates: Any,
    decays: Any,
    discount: Any,
    *,
    applies: tuple[Apply, Apply],
) -> Run:
    def value(critic: PyTree, observations: Array) -> Array:
        return applies[1](critic, observations).reshape(())

    def learn(key: Array, agent: PyTree, situation: PyTree) -> Any:
        (actor, critic), traces = agent
        logits, pull_back = jax.vjp(lambda w: applies[0](w, situation[0]), actor)
        actions = _choose(key, logits)
        expected, slope = jax.value_and_grad(value)(critic, situation[0])
        slopes = (
            pull_back(
                jax.nn.one_hot(actions, logits.shape[1], dtype=logits.dtype) - 1 / logits.shape[1]
            )[0],
            slope,
        )
        *later, rewards, dones = acting.act(key, reveal(env), situation[1], actions)
        surprise = (
            rewards[0].astype(expected.dtype)
            - expected
            + jnp.where(dones[0], 0, discount * value(critic, later[0]))
        )

        def taught(weights: PyTree, trace: PyTree, slope: PyTree, rate: Any, decay: Any) -> PyTree:
            trace = jax.tree.map(lambda e, g: decay * e + (1 - decay) * g, trace, slope)
            weights = jax.tree.map(lambda w, e: w + rate * surprise * e, weights, trace)
            # Dropping faded traces spares the slow arithmetic of subnormal numbers.
            return weights, jax.tree.map(
                lambda e: jnp.where(dones[0] | (jnp.abs(e) < 1e-20), 0, e), trace
            )

        agent = tuple(
            zip(*map(taught, (actor, critic), traces, slopes, rates, decays), strict=True)
        )
        return agent, tuple(later), rewards, dones

    run = acting.train(
        key, learn, (params, jax.tree.map(jnp.zeros_like, params)), reveal(env), 1, limits
    )
    return dataclasses.replace(run, params=run.params[0])


def actor_critic(
    key: Key,
    applies: tuple[Apply, Apply],
    params: tuple[PyTree, PyTree],
    env: Environment,
    *,
    rates: tuple[Any, Any] = (500.0, 0.5),
    decays: tuple[Any, Any] = (0.9, 0.8),
    discount: Any = 0.95,
    steps: Any = 500_000,
    target: Any = np.inf,
    window: Any = 2000,
    survival: Any = np.inf,
) -> Run:
    """Barto, Sutton and Anderson's actor and critic (1983), for reward that comes late.

    Both learn by rate * (reward + discount V(next) - V(now)) * trace. The critic's trace follows
    grad V, and the actor's the gradient of the chosen action's logit less the mean logit.

    Args:
        applies, params, rates, decays: each a pair, for the actor and for the critic. The actor
            gives logits and the critic one value. The default rates suit `table`s on one-hot
            observations.
        decays: the share of a trace that is left after a step.
        survival: training also stops once an episode has lasted so many steps.
    """
    limits = Limits(steps, target, window, survival)
    return _actor_critic(
        draws.words(key),
        tuple(params),
        hide(env),
        limits,
        rates,
        decays,
        discount,
        applies=tuple(applies),
    )


def table(weights: Array, observations: Array) -> Array:
    """The simplest `apply`: weights (outputs, inputs) times each observation, with no bias."""
    return observations.astype(weights.dtype) @ weights.T
