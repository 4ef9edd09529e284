"""ANFIS describes a curve by four rules."""

import numpy as np
import pandas as pd
from matplotlib import pyplot

from jaxnn import anfis, plot
from jaxnn.estimators import ANFISRegressor

X = pd.DataFrame({"wind": np.linspace(0, 30, 200)})
power = np.interp(X["wind"], [0, 4, 13, 22, 30], [0, 0, 2000, 2000, 0])
measured = power + np.random.default_rng(0).normal(0, 50, 200)
model = ANFISRegressor(n_memberships=4, random_state=0).fit(X, measured)

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3), layout="constrained")
plot.fitted_curve(model, X, measured, left)
right.plot(X, anfis.strengths(model.network_, model.encoder_.transform(X).astype("f")))
right.set(xlabel="wind", ylabel="share of each rule")
figure.savefig("fuzzy_rules.png", dpi=70)
print(*model.rules_, f"R^2 {model.score(X, power):.3f}", sep="\n")
