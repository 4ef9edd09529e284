"""ANFIS on Mackey-Glass in Jang's set-up: 16 rules, 500 rows to train and the next 500 to test.

NDEI is the RMSE over the target's deviation. Both tools get 300 epochs of hybrid learning. The
series is chaotic, so the error also is given for eight other starting values.
"""

import numpy as np

from benchmarks import harness

OTHER_STARTS = (0.9, 0.95, 1.0, 1.05, 1.1, 1.15, 1.25, 1.3)


def mackey_glass(start: float = 1.2) -> tuple[np.ndarray, np.ndarray]:
    """Fourth-order Runge-Kutta in steps of 0.1, with x = 0 before the start."""
    series = np.r_[np.zeros(170), start, np.zeros(11_240)]
    for now in range(170, len(series) - 1):
        x, early, late = series[now], series[now - 170], series[now - 169]
        slopes = [0.0]
        for delayed, part in (
            (early, 0),
            ((early + late) / 2, 0.5),
            ((early + late) / 2, 0.5),
            (late, 1),
        ):
            slopes.append(0.2 * delayed / (1 + delayed**10) - 0.1 * (x + 0.1 * part * slopes[-1]))
        series[now + 1] = x + 0.1 * np.dot(slopes, [0, 1, 2, 2, 1]) / 6
    table = series[170::10][np.arange(118, 1118)[:, None] + [-18, -12, -6, 0, 6]]
    return table[:, :4], table[:, 4]


def measure(case: str, tool: str) -> harness.Row:
    if tool == "jaxnn":
        from jaxnn.estimators import ANFISRegressor

        model = ANFISRegressor(random_state=0)
    else:
        from anfis_toolbox import ANFISRegressor

        model = ANFISRegressor(n_mfs=2, mf_type="bell", epochs=300, random_state=0)
    x, y = mackey_glass()
    row, _ = harness.cold_and_warm(lambda: model.fit(x[:500], y[:500]))

    def ndei(x: np.ndarray, y: np.ndarray) -> float:
        misses = np.ravel(model.predict(x[500:])) - y[500:]
        return float(np.sqrt(np.mean(misses**2)) / y[500:].std())

    row["NDEI"], others = ndei(x, y), []
    for x, y in map(mackey_glass, OTHER_STARTS if tool == "jaxnn" else ()):
        model.fit(x[:500], y[:500])
        others.append(f"{ndei(x, y):.4f}")
    return row | {"other starts": " ".join(sorted(others))}


def main() -> None:
    harness.run_all(
        measure, harness.parser(__doc__, ["Mackey-Glass"], ["jaxnn", "anfis-toolbox"]).parse_args()
    )


if __name__ == "__main__":
    main()
