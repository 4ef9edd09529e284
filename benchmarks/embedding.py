"""What does jaxnn cost inside a user's `jit`, beside the same arithmetic written by hand?

Both tools scan Adam steps over the same batches in one process, taking turns, so that they meet the
same noise.
"""

from typing import Any

import jax
import numpy as np
import optax

from benchmarks import harness, peers
from benchmarks.workloads import RATE, WORKLOADS
from jaxnn import backprop, losses, mlp

TURNS = 41


def with_jaxnn(layers: Any, batches: Any) -> Any:
    net = mlp.from_weights([w.T for w, _ in layers], [b for _, b in layers])
    objective = losses.supervised(mlp.apply, losses.cross_entropy)
    start = backprop.init(jax.random.key(0), net, rate=RATE)
    _, info = jax.lax.scan(
        lambda state, batch: backprop.step(objective, state, batch), start, batches
    )
    return info.loss


def by_hand(layers: Any, batches: Any) -> Any:
    optimizer = optax.adam(RATE)

    def step(carry: Any, batch: Any) -> Any:
        return peers.jax_step(optimizer, carry, *batch)

    return jax.lax.scan(step, (layers, optimizer.init(layers)), batches)[1]


TOOLS = {"jaxnn": with_jaxnn, "by hand": by_hand}


def main() -> None:
    options = harness.parser(__doc__, ["16-64-64-10", "784-256-128-10"], TOOLS).parse_args()
    rows = []
    for case in options.cases:
        work = WORKLOADS[case]
        batches = tuple(part.reshape(-1, work.batch_size, *part.shape[1:]) for part in work.data())
        arguments = jax.device_put((peers.glorot(work.sizes[0], 0), batches))
        programs = {tool: jax.jit(TOOLS[tool]) for tool in options.tools}
        turns = [
            {
                tool: harness.timed(lambda f=f, a=arguments: float(f(*a)[-1]))
                for tool, f in programs.items()
            }
            for _ in range(TURNS)
        ]
        for tool in programs:
            (cold, loss), warm = turns[0][tool], np.median([turn[tool][0] for turn in turns[1:]])
            rows.append(
                {"case": case, "tool": tool, "cold_s": cold, "warm_s": float(warm), "loss": loss}
            )
    harness.add_ratios(rows)
    harness.report(rows, options.json)


if __name__ == "__main__":
    main()
