"""256 agents at once: A_R-P on XOR and the 6-input multiplexer; the actor-critic on the pole.

An A_R-P agent has solved its task if its likeliest answer is right for every input.
"""

import itertools
from typing import Any

import jax
import numpy as np

from benchmarks import harness
from jaxnn import Status, mlp, reinforcement

AGENTS = 256


def task(case: str) -> tuple[np.ndarray, np.ndarray]:
    bits = np.array(list(itertools.product((0, 1), repeat=2 if case == "XOR" else 6)))
    if case == "XOR":
        return 2 * bits - 1, bits[:, 0] ^ bits[:, 1]
    return 2 * bits - 1, bits[np.arange(64), 2 + 2 * bits[:, 0] + bits[:, 1]]


def answer(case: str, key: jax.Array) -> tuple[Any, Any]:
    x, y = task(case)
    net = mlp.init(key, (x.shape[1], 8, 1), "logistic", output_activation="logistic")
    run = reinforcement.reward_penalty(key, net, reinforcement.quiz(x, y), target=0.98)
    return (reinforcement.likeliest(run.params, x)[:, 0] == y.astype("f")).all(), run.steps


def balance(case: str, key: jax.Array) -> tuple[Any, Any]:
    tables = tuple(np.zeros((outputs, reinforcement.BOXES), "f") for outputs in (2, 1))
    applies = reinforcement.table, reinforcement.table
    run = reinforcement.actor_critic(key, applies, tables, reinforcement.pole, survival=100_000)
    return run.status == Status.TARGET_REACHED.value, run.episodes


def measure(case: str, tool: str) -> harness.Row:
    train, counted = (balance, "failures") if case == "pole" else (answer, "trials")
    agents = jax.jit(jax.vmap(lambda key: train(case, key)))
    keys = jax.random.split(jax.random.key(0), AGENTS)
    seconds, (solved, counts) = harness.timed(lambda: jax.device_get(agents(keys)))
    spread = " / ".join(f"{q:.0f}" for q in np.percentile(counts[solved], [0, 25, 50, 75, 100]))
    return {
        "cold_s": seconds,
        "warm_s": None,
        "solved": int(solved.sum()),
        "before that": f"{spread} {counted}",
    }


def main() -> None:
    harness.run_all(
        measure, harness.parser(__doc__, ["XOR", "multiplexer", "pole"], ["jaxnn"]).parse_args()
    )


if __name__ == "__main__":
    main()
