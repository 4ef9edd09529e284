"""The compiled loop in which an agent acts and learns, and when it stops."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import draws
from jaxnn._runtime.records import Array, PyTree, record
from jaxnn.core.status import Status
from jaxnn.training import environments
from jaxnn.training.environments import Environment


@record
class Run:
    """The outcome of training.

    Attributes:
        reward_rate: the mean reward for each step, over about the last `window` steps.
        steps, episodes: how many were taken and how many ended, in all copies of the environment.
        status: `TARGET_REACHED`, `EPOCH_LIMIT` when the steps ran out, or `DIVERGED`.
    """

    params: PyTree
    reward_rate: Array
    steps: Array
    episodes: Array
    status: Array


@record
class Limits:
    """When to stop: after `steps`, at a reward rate of `target`, or once an episode survives."""

    steps: Any
    target: Any
    window: Any
    survival: Any = np.inf


def _keys(key: Array, stream: int, count: int) -> Array:
    return draws.as_key(jnp.asarray(draws.bits(key, stream, (count, 2))))


def act(key: Array, env: Environment, states: PyTree, actions: Array) -> tuple[Any, ...]:
    """Steps each copy of the environment."""
    keys = _keys(key, 1, len(actions)), _keys(key, 2, len(actions))
    return jax.vmap(functools.partial(environments.advance, env))(keys, states, actions)


def train(
    key: Array,
    learn: Callable[..., Any],
    agent: PyTree,
    env: Environment,
    copies: int,
    limits: Limits,
) -> Run:
    """Repeats `learn(key, agent, (observations, states)) -> (agent, those, rewards, dones)`."""

    def advance(carry: Any) -> Any:
        run, situation, calm = carry
        agent, situation, rewards, dones = learn(draws.fold(key, run.steps), run.params, situation)
        steps, ended = run.steps + rewards.size, dones.sum(dtype=np.int32)
        share = jnp.minimum(
            rewards.size / jnp.minimum(steps.astype(np.float32), jnp.float32(limits.window)), 1
        )
        rate = run.reward_rate + share * (rewards.mean() - run.reward_rate)
        calm = jnp.where(ended > 0, 0, calm + rewards.size)
        is_reached = (rate >= jnp.float32(limits.target)) & (steps >= jnp.int32(limits.window))
        is_reached |= calm.astype(np.float32) >= jnp.float32(limits.survival)
        status = jnp.where(is_reached, np.int32(Status.TARGET_REACHED), run.status)
        return Run(agent, rate, steps, run.episodes + ended, status), situation, calm

    zero = np.int32(0)
    start = (
        Run(agent, np.float32(0), zero, zero, zero),
        tuple(jax.vmap(env.reset)(_keys(key, 0, copies))),
        zero,
    )
    run = jax.lax.while_loop(
        lambda c: (c[0].status == 0) & (c[0].steps < jnp.int32(limits.steps)), advance, start
    )[0]
    weights = [
        leaf for leaf in jax.tree.leaves(run.params) if jnp.issubdtype(leaf.dtype, jnp.floating)
    ]
    is_sound = jnp.array([jnp.isfinite(leaf).all() for leaf in weights]).all()
    return dataclasses.replace(
        run, status=jnp.where(is_sound, run.status, np.int32(Status.DIVERGED))
    )
