import re

import numpy as np
import pandas as pd
import pytest

from benchmarks.fuzzy import mackey_glass
from jaxnn import anfis
from jaxnn.estimators import ANFISRegressor
from tests.helpers import curve


def test_the_first_solve_on_jangs_sinc(x64):
    x = np.mgrid[-10:11:2, -10:11:2].reshape(2, -1).T.astype(float)
    run = anfis.fit(
        anfis.grid(x, 4, slope=2.0), (x, np.sinc(x / np.pi).prod(axis=1)), epochs=100, length=0.1
    )
    assert run.loss[0] ** 0.5 == pytest.approx(0.10499, abs=2e-5) and run.loss.min() ** 0.5 < 0.04


def test_mackey_glass_with_the_defaults():
    x, y = mackey_glass()
    model = ANFISRegressor(random_state=0).fit(x[:500], y[:500])
    assert (
        len(model.rules_) == 16 and np.std(model.predict(x[500:]) - y[500:]) / y[500:].std() < 0.012
    )


def test_the_printed_rules_are_the_model():
    x, y = curve(250, dtype=float)
    frame = pd.DataFrame({"heat": 300 + 20 * x[:, 0], "flow": 1e-4 * x[:, 1]})
    model, row = ANFISRegressor(n_memberships=2, max_iter=0).fit(frame, 50 + y), frame.iloc[7]
    strengths, verdicts = [], []
    for rule in model.rules_:
        conditions = re.findall(r"(\w+) is (\S+) ± (\S+)", rule)
        strengths.append(
            np.prod(
                [1 / (1 + ((row[name] - float(c)) / float(a)) ** 2) for name, c, a in conditions]
            )
        )
        verdicts.append(
            eval(re.sub(r" (heat|flow)", r" * \1", rule.partition("y = ")[2]), dict(row))
        )
    assert np.average(verdicts, weights=strengths) == pytest.approx(
        model.predict(frame)[7], abs=0.005
    )


def test_twelve_inputs_get_clusters_and_a_huge_grid_is_refused():
    x = np.random.default_rng(0).normal(size=(250, 12))
    model = ANFISRegressor(random_state=0).fit(x, x[:, 0] + x[:, 1])
    assert len(model.rules_) <= 16 and np.isfinite(model.predict(1e12 * x)).all()
    with pytest.raises(ValueError, match="16,777,216 rules"):
        ANFISRegressor("grid", n_memberships=4).fit(x, x[:, 0])
