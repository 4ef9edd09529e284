"""How fast are many networks of different shapes trained?

Times include drawing the weights and shuffling. A slow peer trains a sample with one network from
each band of sizes, and its time is scaled up; its one-off start is counted once. `loss_ratio` is
jaxnn's median final loss over the tool's, on the networks that the tool trained.
"""

import functools
from typing import Any

import numpy as np

from benchmarks import harness, peers
from benchmarks.workloads import RATE, WORKLOADS, Workload


def train(work: Workload, data: Any, members: list[int]) -> list[float]:
    import jax

    from jaxnn import losses, mlp, population

    keys = np.asarray(jax.random.split(jax.random.PRNGKey(0), len(members)))
    sizes = work.sizes
    nets = [
        mlp.init(key, sizes[i], work.activation(i), initializer="glorot")
        for key, i in zip(keys, members, strict=True)
    ]
    loss = losses.cross_entropy if work.classes > 1 else losses.squared_error
    objective = losses.supervised(mlp.apply, loss, dropout=work.dropout or None)
    data, valid = work.split(data)
    settings = {"rate": RATE, "batch_size": work.batch_size, "epochs": work.epochs}
    runs = population.fit(keys, objective, nets, data, valid=valid, progress=False, **settings)
    return [float(run.history.loss[-1]) for run in runs]


# For each tool: what to import before the clock starts, how to train, and one in how many to train.
TOOLS = {
    "jaxnn": ("jaxnn", train, 1),
    "scikit-learn": ("joblib", functools.partial(peers.one_by_one, peers.scikit_learn_one), 8),
    "PyTorch": ("torch", functools.partial(peers.one_by_one, peers.pytorch_one), 16),
    "torch.func, padded": ("torch", peers.torch_func, 8),
    "JAX, padded": ("optax", peers.jax_padded, 8),
    "JAX, each shape": ("optax", peers.jax_each_shape, 16),
}
ALL_ROUNDERS = ("jaxnn", "JAX, padded")


def measure(case: str, tool: str, whole: bool) -> harness.Row:
    work, (module, fit, stride) = WORKLOADS[case], TOOLS[tool]
    __import__(module)
    data, count = work.data(), len(work.hidden)
    members = list(range(count)) if whole or stride == 1 else work.sample(count // stride)
    row, losses = harness.cold_and_warm(
        lambda: fit(work, data, members), 3 if tool == "jaxnn" else 1
    )
    start = max(row["cold_s"] - row["warm_s"], 0)
    if tool == "JAX, each shape":
        start *= len(set(work.hidden)) / len({work.hidden[i] for i in members})
    if len(members) < count:
        warm = row["warm_s"] * count / len(members)
        row = {
            "cold_s": start + warm,
            "warm_s": warm,
            "note": f"scaled from {len(members)} networks",
        }
    return row | {"median_loss": float(np.median(losses)), "members": members, "losses": losses}


def main() -> None:
    parser = harness.parser(
        __doc__, ["many small", "mixed widths", "validated", "wide regression"], TOOLS
    )
    parser.add_argument(
        "--whole", action="store_true", help="let peers train every network, as suits a GPU"
    )
    options = parser.parse_args()
    rows = []
    for case in options.cases:
        ours = None
        for tool in (t for t in options.tools if WORKLOADS[case].is_plain or t in ALL_ROUNDERS):
            row = {"case": case, "tool": tool} | harness.in_fresh_process(
                measure, case, tool, options.whole
            )
            members, losses = row.pop("members", None), row.pop("losses", None)
            ours = np.array(losses) if tool == "jaxnn" else ours
            if ours is not None and members:
                row["loss_ratio"] = float(np.median(ours[members]) / row["median_loss"])
            rows.append(row)
    harness.add_ratios(rows)
    harness.report(rows, options.json)


if __name__ == "__main__":
    main()
