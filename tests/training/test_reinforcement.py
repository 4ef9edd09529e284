import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special

from benchmarks import rewards
from jaxnn import Status, reinforcement
from jaxnn.training.environments import Environment
from tests.helpers import KEY

KEYS = jax.random.split(jax.random.key(0), 16)


def constant(params, observations):
    return jnp.tile(params[None], (len(observations), 1))


def test_reward_penalty_by_hand():
    x, p, y = np.array([[2.0]], "f"), np.array([[0.75]], "f"), np.ones((1, 1), "f")
    changes = [
        reinforcement.reward_penalty_change(x, p, y, np.array([r]), 0.1)[0] for r in (1, 0, -1)
    ]
    np.testing.assert_allclose(np.ravel(changes), [0.5, 0, -0.15], rtol=1e-6)


def test_many_agents_solve_xor_and_each_stops_at_its_own_time():
    solved, steps = jax.jit(jax.vmap(lambda key: rewards.answer("XOR", key)))(KEYS)
    assert solved.all() and len(set(steps.tolist())) > 8 and steps.max() < 100_000


def test_the_expected_reinforce_update_is_the_gradient_of_the_reward():
    payoffs, logits = np.array([1.0, 0.0, -1.0], "f"), np.array([0.0, 1.0, 0.5], "f")
    bandit = Environment(
        lambda key: (jnp.zeros(1), ()),
        lambda key, s, a: (jnp.zeros(1), s, jnp.asarray(payoffs)[a], True),
    )
    run = reinforcement.reinforce(
        KEY,
        constant,
        logits,
        bandit,
        copies=50_000,
        horizon=1,
        exploration=0.0,
        steps=1,
        optimizer=optax.sgd,
        rate=1.0,
    )
    chances = special.softmax(logits)
    np.testing.assert_allclose(
        run.params - logits, chances * (payoffs - chances @ payoffs), atol=0.006
    )


def test_reinforce_learns_a_late_reward_for_a_continuous_action():
    def step(key, state, action):
        time, first = state[0] + 1, jnp.where(state[0] == 0, action[0], state[1])
        return (
            jnp.zeros(1),
            (time, first),
            jnp.where(time == 4, -((first - 2) ** 2), 0),
            False,
            time == 4,
            {},
        )

    env = Environment(lambda key: (jnp.zeros(1), (0, 0.0)), step)
    run = reinforcement.reinforce(
        KEY, constant, np.zeros(1, "f"), env, noise=0.2, rate=0.05, target=-0.015
    )
    assert run.status == Status.TARGET_REACHED and run.params[0] == pytest.approx(2, abs=0.2)
    assert run.episodes * 4 == run.steps


def test_the_pole_obeys_its_equations():
    _, state = reinforcement.pole.reset(KEY)
    _, state, reward, done = reinforcement.pole.step(KEY, state, jnp.array(1))
    np.testing.assert_allclose(state, [0, 0.195122, 0, -0.292683], atol=1e-6)
    assert (reward, done) == (0, False)


def test_the_actor_critic_keeps_the_pole_up():
    def train(key):
        tables = tuple(np.zeros((n, reinforcement.BOXES), "f") for n in (2, 1))
        applies = (reinforcement.table,) * 2
        return reinforcement.actor_critic(
            key, applies, tables, reinforcement.pole, survival=2000, steps=30_000
        )

    runs = jax.jit(jax.vmap(train))(KEYS)
    assert np.mean(runs.status == Status.TARGET_REACHED.value) > 0.5 and runs.episodes.min() > 5
