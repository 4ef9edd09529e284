"""A NARX model learns a nonlinear plant from noisy measurements, and simulates it."""

import numpy as np
from matplotlib import pyplot

from jaxnn.estimators import NARXRegressor

rng = np.random.default_rng(0)


def measure(u: np.ndarray) -> np.ndarray:
    y = np.zeros(len(u))
    for t in range(1, len(u)):
        y[t] = y[t - 1] / (1 + y[t - 1] ** 2) + u[t - 1] ** 3
    return y + rng.normal(0, 0.05, len(u))


u = rng.uniform(-1.5, 1.5, 500)
model = NARXRegressor(output_delays=1, input_delays=1, random_state=0).fit(u, measure(u))

u = 0.7 * np.sin(np.arange(100) * 2 * np.pi / [[25], [10]]).sum(axis=0)
y = measure(u)
simulated = model.simulate(u, y_start=y[:1])

figure, ax = pyplot.subplots(figsize=(9, 3), layout="constrained")
ax.plot(y, ".", color="grey", label="measured")
ax.plot(simulated, label="free run")
ax.set(xlabel="sample", ylabel="y")
ax.legend(loc="upper right")
figure.savefig("identification.png", dpi=70)
print(f"free-run RMSE {np.std(simulated - y):.2f}, with noise of 0.05")
