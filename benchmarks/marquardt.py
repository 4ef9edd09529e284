"""Levenberg-Marquardt: the speed of many restarts, and the accuracy on NIST's reference problems.

"restarts" trains 32 networks of 8-20-1 on 2,000 rows for 50 steps each. The peers train every
fourth, and their time is scaled up. "NIST" needs --data, a folder with the 27 StRD .dat files.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness

INPUTS, UNITS, ROWS, RESTARTS, STEPS, PEERS_SHARE = 8, 20, 2000, 32, 50, 4


def problem() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (ROWS, INPUTS))
    y = np.sin(3 * x[:, 0] * x[:, 1]) + x[:, 2] ** 2 + np.cos(x[:, 3:].sum(axis=1))
    starts = rng.uniform(-0.5, 0.5, (RESTARTS, UNITS * (INPUTS + 2) + 1))
    return x, y + rng.normal(0, 0.05, ROWS), starts


def parts(w: Any) -> list[Any]:
    first, bias, last = UNITS * INPUTS, UNITS * (INPUTS + 1), UNITS * (INPUTS + 2)
    return [w[:first].reshape(UNITS, INPUTS), w[first:bias], w[bias:last][None], w[last:]]


def with_jaxnn(x: np.ndarray, y: np.ndarray, starts: np.ndarray) -> np.ndarray:
    import jax

    from jaxnn import marquardt, mlp

    def train(w: jax.Array) -> jax.Array:
        net = mlp.from_weights(parts(w)[::2], parts(w)[1::2], "tanh")
        return marquardt.fit(mlp.apply, net, (x, y), epochs=STEPS).best.score

    return np.asarray(_jitted.setdefault("train", jax.jit(jax.vmap(train)))(starts))


_jitted: dict[str, Any] = {}


def with_scipy(x: np.ndarray, y: np.ndarray, starts: np.ndarray) -> list[float]:
    from scipy import optimize

    def misses(w: np.ndarray) -> np.ndarray:
        first, bias, last, offset = parts(w)
        return np.tanh(x @ first.T + bias) @ last[0] + offset - y

    def slopes(w: np.ndarray) -> np.ndarray:
        first, bias, last, _ = parts(w)
        h = np.tanh(x @ first.T + bias)
        back = last * (1 - h**2)
        return np.column_stack([(back[:, :, None] * x[:, None]).reshape(ROWS, -1), back, h, y**0])

    fits = (
        optimize.least_squares(misses, w, slopes, method="lm", x_scale=1.0, max_nfev=STEPS)
        for w in starts
    )
    return [2 * fit.cost / ROWS for fit in fits]


def with_torch(x: np.ndarray, y: np.ndarray, starts: np.ndarray) -> list[float]:
    import torch
    import torch_levenberg_marquardt as tlm

    inputs, targets, errors = torch.tensor(x).float(), torch.tensor(y[:, None]).float(), []
    for w in starts:
        layers = torch.nn.Linear(INPUTS, UNITS), torch.nn.Tanh(), torch.nn.Linear(UNITS, 1)
        model = torch.nn.Sequential(*layers)
        torch.nn.utils.vector_to_parameters(torch.tensor(w).float(), model.parameters())
        trainer = tlm.training.LevenbergMarquardtModule(model, tlm.loss.MSELoss())
        for _ in range(STEPS):
            trainer.training_step(inputs, targets)
        errors.append(((model(inputs) - targets) ** 2).mean().item())
    return errors


TOOLS = {
    "jaxnn": ("jaxnn", with_jaxnn),
    "SciPy": ("scipy.optimize", with_scipy),
    "torch-levenberg-marquardt": ("torch_levenberg_marquardt", with_torch),
}


def read_nist(path: Path) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray]:
    """The model, its inputs and targets, and rows of two starts and the certified values."""
    import jax.numpy as jnp

    text = path.read_text()
    left, right = re.search(r"^\s*(y|log\[y\])\s*=(.*?)\+\s*e\s*$", text, re.S | re.M).groups()
    formula = " ".join(right.replace("[", "(").replace("]", ")").split())
    names = {name: getattr(jnp, name) for name in ("exp", "sin", "cos", "arctan", "pi")}

    def model(b: Any, x: Any) -> Any:
        values = {f"b{i + 1}": b[i] for i in range(len(b))}
        return eval(formula, names | values | {"x": x[:, 0], "x1": x[:, 0], "x2": x[:, -1]})

    values = np.array(re.findall(r"^\s*b\d =\s+(\S+)\s+(\S+)\s+(\S+)", text, re.M), float).T
    rows = np.loadtxt(path, skiprows=60)
    return model, rows[:, 1:], rows[:, 0] if left == "y" else np.log(rows[:, 0]), values


def certified(tool: str, folder: str) -> harness.Row:
    import jax
    from scipy import optimize

    from jaxnn import marquardt

    jax.config.update("jax_enable_x64", True)

    def is_solved(path: Path) -> bool:
        model, x, y, (*starts, truth) = read_nist(path)
        if tool == "jaxnn":
            found = [marquardt.fit(model, b, (x, y), epochs=10_000).params for b in starts]
        else:
            misses = jax.jit(lambda b: model(b, x) - y)
            slopes = jax.jit(jax.jacfwd(misses))
            tight = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
            found = [
                optimize.least_squares(misses, b, slopes, max_nfev=10_000, **tight).x
                for b in starts
            ]
        return bool((np.abs(np.array(found) / truth - 1) < 1e-4).all())

    paths = sorted(Path(folder).glob("*.dat"))
    seconds, failed = harness.timed(lambda: [path.stem for path in paths if not is_solved(path)])
    solved = f"{len(paths) - len(failed)} of {len(paths)}"
    return {"cold_s": seconds, "warm_s": None, "solved": solved, "failed": " ".join(failed)}


def measure(case: str, tool: str, folder: str) -> harness.Row:
    if case == "NIST":
        return certified(tool, folder) if "torch" not in tool else {"cold_s": None, "warm_s": None}
    (module, train), (x, y, starts) = TOOLS[tool], problem()
    __import__(module)
    share = 1 if tool == "jaxnn" else PEERS_SHARE
    row, errors = harness.cold_and_warm(lambda: train(x, y, starts[::share]), 1)
    row["cold_s"] += (share - 1) * row["warm_s"]
    row["warm_s"] *= share
    return row | {"median_error": float(np.median(errors[:: PEERS_SHARE // share]))}


def main() -> None:
    parser = harness.parser(__doc__, ["restarts", "NIST"], TOOLS)
    parser.add_argument("--data")
    options = parser.parse_args()
    options.cases = [case for case in options.cases if options.data or case != "NIST"]
    harness.run_all(measure, options, options.data)


if __name__ == "__main__":
    main()
