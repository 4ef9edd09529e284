"""A cover's largest error between its rows, on sin(x y), beside its own held-out estimate."""

import numpy as np

from benchmarks import harness


def measure(case: str, tool: str) -> harness.Row:
    from jaxnn.estimators import CoverRegressor

    points = np.random.default_rng(0).uniform(-2, 2, (10_000 + int(case), 2))
    (fresh, x), row = np.split(points, [10_000]), harness.Row(cold_s=0.0, warm_s=None)
    for epsilon in (0.1, 0.01, 0.001):
        model = CoverRegressor(epsilon, random_state=0)
        row["cold_s"] += harness.timed(lambda: model.fit(x, np.sin(x.prod(axis=1))))[0]  # noqa: B023
        error = np.abs(model.predict(fresh) - np.sin(fresh.prod(axis=1))).max()
        row[f"epsilon {epsilon}"] = (
            f"{error:.2g} ({model.held_out_max_error_:.2g}), {model.n_centers_} centres"
        )
    return row


def main() -> None:
    harness.run_all(
        measure, harness.parser(__doc__, ["100", "400", "1600", "6400"], ["jaxnn"]).parse_args()
    )


if __name__ == "__main__":
    main()
