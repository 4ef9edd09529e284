"""How few centres keep the error within epsilon at every row?

The rivals are greedy Gaussian networks in NumPy, each at the best of 16 widths: f-greedy kernel
interpolation (VKOGA) and orthogonal least squares (newrb). Their time is that of all the widths.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import datasets, harness

EPSILONS = {
    "sin": (0.1, 0.01, 0.001),
    "sinc": (0.05, 0.01),
    "franke": (0.05, 0.01),
    "airfoil": (8.0, 5.0),
    "kin8nm": (0.35,),
}


def _grid(low: float, high: float, points: int) -> np.ndarray:
    return np.stack(np.meshgrid(*[np.linspace(low, high, points)] * 2), -1).reshape(-1, 2)


def table(name: str, folder: str | None) -> tuple[np.ndarray, np.ndarray]:
    if name == "sin":
        x = np.linspace(0, 2 * np.pi, 201)
        return x[:, None], np.sin(x)
    if name == "sinc":
        x = _grid(-10, 10, 31)
        return x, np.sinc(x / np.pi).prod(axis=1)
    if name == "franke":
        a, b = 9 * (x := _grid(0, 1, 31)).T
        return x, (
            0.75 * np.exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4)
            + 0.75 * np.exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
            + 0.5 * np.exp(-((a - 7) ** 2 + (b - 3) ** 2) / 4)
            - 0.2 * np.exp(-((a - 4) ** 2) - (b - 7) ** 2)
        )
    rows = datasets.frame(folder, name).to_numpy(float)
    return rows[:, :-1], rows[:, -1]


def f_greedy(x: np.ndarray, y: np.ndarray, width: float, epsilon: float, most: int) -> int:
    misses, power, basis = y - y.mean(), np.ones(len(y)), np.zeros((most, len(y)))
    for count in range(most):
        row = np.abs(misses).argmax()
        if abs(misses[row]) <= epsilon:
            return count
        if power[row] < 1e-14:
            break
        column = np.exp(-((x - x[row]) ** 2).sum(axis=1) / width**2)
        basis[count] = (column - basis[:count, row] @ basis[:count]) / power[row] ** 0.5
        misses = misses - misses[row] / power[row] ** 0.5 * basis[count]
        power = power - basis[count] ** 2
    return most


def least_squares(x: np.ndarray, y: np.ndarray, width: float, epsilon: float, most: int) -> int:
    columns = np.exp(-cdist(x, x, "sqeuclidean") / width**2)
    columns -= columns.mean(axis=1, keepdims=True)
    misses = y - y.mean()
    lengths = np.einsum("ij,ij->i", columns, columns)
    basis = np.zeros((most, len(y)))
    pulls, least = columns @ misses, 1e-14 * lengths
    for count in range(most):
        if np.abs(misses).max() <= epsilon:
            return count
        new = columns[np.where(lengths > least, pulls**2 / np.maximum(lengths, least), 0).argmax()]
        for _ in range(2):
            new = new - basis[:count] @ new @ basis[:count]
        basis[count] = new = new / np.linalg.norm(new)
        shadows, step = columns @ new, new @ misses
        misses, pulls, lengths = misses - step * new, pulls - step * shadows, lengths - shadows**2
    return most


def at_best_width(rival: Callable[..., int], x: np.ndarray, y: np.ndarray, epsilon: float) -> int:
    x, fewest = (x - x.min(axis=0)) / np.ptp(x, axis=0), len(y)
    widths = np.geomspace(0.03, 2, 16) * x.shape[1] ** 0.5
    for width in sorted(widths, key=lambda w: abs(np.log(w / 0.3 / x.shape[1] ** 0.5))):
        fewest = rival(x, y, width, epsilon, fewest)
    return fewest


RIVALS = {"f-greedy": f_greedy, "least squares": least_squares}
FORMS = {"jaxnn": "auto", "jaxnn, etalon form": "etalon"}


def measure(case: str, tool: str, folder: str | None) -> harness.Row:
    from jaxnn.estimators import CoverRegressor

    name, epsilon = case.split("@")[0], float(case.split("@")[1])
    x, y = table(name, folder)
    if tool in RIVALS:
        seconds, centers = harness.timed(lambda: at_best_width(RIVALS[tool], x, y, epsilon))
        return {"cold_s": seconds, "warm_s": seconds, "centers": centers}
    model = CoverRegressor(epsilon, form=FORMS[tool], random_state=0)
    seconds = harness.timed(lambda: model.fit(x, y))[0]
    return {
        "cold_s": seconds,
        "warm_s": seconds,
        "centers": model.n_centers_,
        "max_error": float(np.abs(model.predict(x) - y).max()),
        "held_out_max_error": model.held_out_max_error_,
    }


def main() -> None:
    cases = [f"{name}@{epsilon:g}" for name, some in EPSILONS.items() for epsilon in some]
    parser = harness.parser(__doc__, cases, [*FORMS, *RIVALS])
    datasets.add_option(parser)
    options = parser.parse_args()
    if not options.data:
        options.cases = [case for case in options.cases if not case.startswith(("air", "kin"))]
    harness.run_all(measure, options, options.data)


if __name__ == "__main__":
    main()
