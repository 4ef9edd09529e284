"""How fast is one network trained, shuffling included? Each tool has all cores."""

from typing import Any

from benchmarks import harness, peers
from benchmarks.workloads import RATE, WORKLOADS, Workload


def train(work: Workload, data: Any, sizes: peers.Sizes, seed: int) -> float:
    import jax

    from jaxnn import backprop, losses, mlp

    key = jax.random.key(seed)
    objective = losses.supervised(mlp.apply, losses.cross_entropy)
    net = mlp.init(key, sizes, initializer="glorot")
    run = backprop.fit(
        key, objective, net, data, rate=RATE, batch_size=work.batch_size, epochs=work.epochs
    )
    jax.block_until_ready(run.params)
    return float(run.history.loss[-1])


TOOLS = {
    "jaxnn": ("jaxnn", train),
    "scikit-learn": ("sklearn.neural_network", peers.scikit_learn_one),
    "PyTorch": ("torch", peers.pytorch_one),
}


def measure(case: str, tool: str) -> harness.Row:
    work, (module, fit) = WORKLOADS[case], TOOLS[tool]
    __import__(module)
    data, losses = work.data(), []
    row, _ = harness.cold_and_warm(
        lambda: losses.append(fit(work, data, work.sizes[0], len(losses))), 6
    )
    return row | {"median_loss": sorted(losses)[len(losses) // 2]}


def main() -> None:
    options = harness.parser(__doc__, ["16-64-64-10", "784-256-128-10"], TOOLS).parse_args()
    harness.run_all(measure, options)


if __name__ == "__main__":
    main()
