"""Networks that are built to size: a cover of classes, a cover of a curve, and a cascade."""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import make_moons

from jaxnn import plot
from jaxnn.estimators import CascadeClassifier, CoverClassifier, CoverRegressor

figure, (left, middle, right) = pyplot.subplots(1, 3, figsize=(13, 3.6), layout="constrained")
rings = {"s": 130, "facecolor": "none", "edgecolor": "black", "zorder": 3}

x, y = make_moons(300, noise=0.12, random_state=0)
classes = CoverClassifier().fit(x, y)
plot.decision_regions(classes, x, y, left).scatter(*x[classes.center_indices_].T, **rings)
left.set_title(f"{classes.n_centers_} etalons")

x = np.linspace(-10, 10, 200)[:, None]
y = np.sinc(x[:, 0] / np.pi)
curve = CoverRegressor(epsilon=0.02, random_state=0).fit(x, y)
plot.fitted_curve(curve, x, y, middle).scatter(
    x[curve.center_indices_], y[curve.center_indices_], **rings
)
middle.set_title(f"{curve.n_centers_} Gaussians, within {curve.max_error_:.3f}")

turns = np.arange(97)
arm = (104 - turns) / 16 * np.array([np.sin(turns * np.pi / 16), np.cos(turns * np.pi / 16)])
x, y = np.vstack([arm.T, -arm.T]), np.repeat([0, 1], 97)
grown = CascadeClassifier(random_state=0).fit(x, y)
plot.decision_regions(grown, x, y, right).set_title(f"{grown.n_units_} cascaded units")

figure.savefig("minimal_networks.png", dpi=70)
print(f"spirals: {grown.score(x, y):.0%} right; curve: largest error {curve.max_error_:.3f}")
