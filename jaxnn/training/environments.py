"""What an agent acts in: a pair of pure functions, as in Gymnax. Two classic ones are included."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._runtime import batching
from jaxnn._runtime.arrays import as_floats
from jaxnn._runtime.records import Array, Key, PyTree, record

_DEGREE = np.pi / 180
_CUTS: tuple[Any, ...] = (
    (-0.8, 0.8),
    (-0.5, 0.5),
    np.array([-6, -1, 0, 1, 6]) * _DEGREE,
    (-50 * _DEGREE, 50 * _DEGREE),
)
BOXES = 162


@record
class Environment:
    """`reset(key) -> (observation, state)`, and `step(key, state, action)`.

    `step` gives `(observation, state, reward, done, ...)`. Any further flag, such as "truncated",
    also ends the episode; a dict is ignored. An ended episode is reset.
    """

    reset: Callable[..., Any]
    step: Callable[..., Any]


def advance(
    env: Environment, keys: tuple[Key, Key], state: PyTree, action: Array
) -> tuple[Any, ...]:
    """One step, then a reset if it was the last: `(observation, state, reward, done)`."""
    observation, state, reward, *flags = env.step(keys[0], state, action)
    done = jnp.any(jnp.array([flag for flag in flags if not isinstance(flag, dict)], bool))
    pair = jax.tree.map(
        lambda fresh, old: jnp.where(done, jnp.asarray(fresh, jnp.result_type(old)), old),
        tuple(env.reset(keys[1])),
        (observation, state),
    )
    return *pair, jnp.asarray(reward, np.float32), done


def _draw_question(x: Array, y: Array, key: Key) -> tuple[Array, PyTree]:
    question, answer = batching.sample(key, (x, y), 1)
    return question[0], (question[0], answer[0])


def _mark_answer(key: Key, state: PyTree, action: Array) -> tuple[Any, ...]:
    is_right = jnp.all(action.astype(np.float32).ravel() == state[1].astype(np.float32).ravel())
    return state[0], state, jnp.where(is_right, 1, -1), True


def quiz(x: Any, y: Any) -> Environment:
    """Shows a random row of `x`, and gives +1 if the action equals that row of `y`, and else -1."""
    return Environment(jax.tree_util.Partial(_draw_question, *as_floats(x, y)), _mark_answer)


def _box(state: Array) -> Array:
    number: Any = 0
    for value, cuts in zip(state, _CUTS, strict=True):
        number = number * (len(cuts) + 1) + (value >= np.array(cuts, np.float32)).sum(
            dtype=np.int32
        )
    return jax.nn.one_hot(number, BOXES, dtype=np.float32)


def _stand_up(key: Key) -> tuple[Array, Array]:
    return _box(jnp.zeros(4, np.float32)), jnp.zeros(4, np.float32)


def _push(key: Key, state: Array, action: Array) -> tuple[Any, ...]:
    _, speed, angle, spin = state
    sin, cos = jnp.sin(angle), jnp.cos(angle)
    thrust = (jnp.where(action.reshape(()) > 0, 10, -10) + 0.05 * spin**2 * sin) / 1.1
    turning = (9.8 * sin - thrust * cos) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
    state += 0.02 * jnp.stack([speed, thrust - 0.05 * turning * cos / 1.1, spin, turning])
    has_fallen = (jnp.abs(state[0]) > 2.4) | (jnp.abs(state[2]) > 12 * _DEGREE)
    return _box(state), state, jnp.where(has_fallen, -1, 0), has_fallen


pole = Environment(_stand_up, _push)
"""Barto, Sutton and Anderson's cart and pole (1983). Action 1 pushes right and 0 left, a fall gives
-1, and the observation says in which of `BOXES` regions the state lies."""
