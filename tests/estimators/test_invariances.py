"""What must not change the quality of any estimator of tables. An exported one joins by itself.

Each change takes a seeded table and gives the same information in another form.
"""

import dataclasses
import functools

import numpy as np
import pandas as pd
import pytest
from sklearn import clone, linear_model
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from tests.estimators.roster import ALL, CLASSIFIERS, REGRESSORS, name_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(with another label|a few wild values)")

ROWS, NUMBERS, TOWNS = 400, ["a", "b", "c"], np.array(["Ayr", "Wick", "Fort William"])


@dataclasses.dataclass(frozen=True)
class Problem:
    x: pd.DataFrame
    y: np.ndarray
    fresh_x: pd.DataFrame
    fresh_y: np.ndarray
    weights: np.ndarray | None = None

    def with_rows(self, rows):
        return dataclasses.replace(self, x=self.x.iloc[rows].reset_index(drop=True), y=self.y[rows])


def problem_for(model, seed):
    """A noisy curve with two outputs, or its sign; or for learning without labels, three blobs."""
    rng, count = np.random.default_rng(seed), ROWS + 1000
    x, town = rng.normal(size=(count, 3)), rng.integers(3, size=count)
    y = np.column_stack([np.sin(2 * x[:, 0]) + x[:, 1], x[:, 2] + (town == 0)])
    y += 0.3 * rng.normal(size=y.shape)
    if is_classifier(model):
        y = y[:, 0] + (town == 0) > 0.3
    elif not is_regressor(model):
        y = rng.integers(3, size=count)
        x, town = x + 5 * np.eye(3)[y], y
    frame = pd.DataFrame(x, columns=NUMBERS).assign(town=TOWNS[town])
    return Problem(frame[:ROWS], y[:ROWS], frame[ROWS:], y[ROWS:])


def quality(model, problem):
    """R² or accuracy on fresh rows. Without labels, how well the clusters or features tell them."""
    weights = {} if problem.weights is None else {"sample_weight": problem.weights}
    longer = {"max_iter": 150} if name_of(model).startswith("MLP") else {}  # so that it settles
    model = clone(model).set_params(**longer).fit(problem.x, problem.y, **weights)
    if is_classifier(model) or is_regressor(model):
        return model.score(problem.fresh_x, problem.fresh_y)
    if hasattr(model, "predict"):
        return pd.crosstab(model.predict(problem.fresh_x), problem.fresh_y).max(axis=1).sum() / 1000
    features = model.transform(problem.fresh_x), problem.fresh_y
    return linear_model.RidgeClassifier(1e-3).fit(*features).score(*features)


def sorted_rows(rng, problem, model):
    return problem.with_rows(np.lexsort([problem.x["a"], problem.y.reshape(ROWS, -1)[:, 0]]))


def copies_of_rows(rng, problem, model):
    return problem.with_rows(rng.permutation(5 * ROWS) % ROWS)


def repeats_with_other_noise(rng, problem, model):
    repeated = copies_of_rows(rng, problem, model)
    if not is_regressor(model):
        pytest.skip("needs a numeric target")
    return dataclasses.replace(repeated, y=repeated.y + 0.1 * rng.normal(size=repeated.y.shape))


def junk_of_weight_0(rng, problem, model):
    if not has_fit_parameter(model, "sample_weight"):
        pytest.skip("takes no weights")
    rows = np.sort(rng.integers(ROWS, size=4 * ROWS).tolist() + list(range(ROWS)))
    is_junk, padded = np.r_[False, np.diff(rows) == 0], problem.with_rows(rows)
    padded.x.loc[is_junk, NUMBERS] = rng.normal(50, 1000, (is_junk.sum(), 3))
    padded.x.loc[is_junk, "town"] = rng.choice([*TOWNS, "junk"], is_junk.sum())
    padded.y[is_junk] = np.nan if is_regressor(model) else rng.permutation(padded.y[is_junk])
    return dataclasses.replace(padded, weights=3.0 * ~is_junk)


def other_units(rng, problem, model):
    factors = 10.0 ** rng.integers(-9, 9, 3)
    offsets = factors * rng.choice([0, 1e6], 3)
    x, fresh_x = (
        frame.assign(**frame[NUMBERS] * factors + offsets) for frame in (problem.x, problem.fresh_x)
    )
    if not is_regressor(model):
        return dataclasses.replace(problem, x=x, fresh_x=fresh_x)
    y, fresh_y = (y * [1e-6, 1e3] + [5, 1.7e9] for y in (problem.y, problem.fresh_y))
    return Problem(x, y, fresh_x, fresh_y)


def _with_cells(rng, problem, values):
    x = problem.x.copy()
    for row, value in zip(rng.choice(ROWS, len(values), replace=False), values, strict=True):
        x.loc[row, rng.choice(["a", "b"])] = value
    return dataclasses.replace(problem, x=x)


def codes_in_cells(rng, problem, model):
    return _with_cells(rng, problem, [-9999.0] * 8)


def slips_in_cells(rng, problem, model):
    return _with_cells(rng, problem, rng.choice([-1, 1], 5) * 10 ** rng.uniform(2, 7, 5))


def other_spellings(rng, problem, model):
    def respelt(frame):
        ways = rng.choice([str.lower, str.upper, " {}".format, "{} ".format, str], len(frame))
        return frame.assign(town=[way(town) for way, town in zip(ways, frame["town"], strict=True)])

    return dataclasses.replace(problem, x=respelt(problem.x), fresh_x=respelt(problem.fresh_x))


CHANGES = [
    sorted_rows,
    copies_of_rows,
    repeats_with_other_noise,
    junk_of_weight_0,
    other_units,
    codes_in_cells,
    slips_in_cells,
    other_spellings,
]


@functools.cache
def plain_quality(model, seed):
    return quality(model, problem_for(model, seed))


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: change.__name__)
@pytest.mark.parametrize("model", ALL, ids=name_of)
def test_the_quality_does_not_depend_on(model, change):
    seed = CHANGES.index(change) % 2
    changed = change(np.random.default_rng(seed), problem_for(model, seed), model)
    assert plain_quality(model, seed) > 0.65
    assert quality(model, changed) > plain_quality(model, seed) - 0.05


@pytest.mark.parametrize("model", REGRESSORS, ids=name_of)
def test_a_wild_target_is_named_and_harms_no_other_row(model):
    problem = problem_for(model, 0)
    row = np.argmax(problem.y[:, 0] > 0.5)
    problem.y[row, 0] *= 100
    with pytest.warns(UserWarning, match=f"wild in 1 of {ROWS} rows.* row {row}:"):
        assert quality(model, problem) > plain_quality(model, 0) - 0.05


@pytest.mark.parametrize("model", REGRESSORS, ids=name_of)
def test_a_constant_output_is_predicted_exactly(model):
    problem = problem_for(model, 0)
    problem.y[:, 1] = 3e-6
    predicted = clone(model).fit(problem.x, problem.y).predict(problem.fresh_x)
    np.testing.assert_allclose(predicted[:, 1], 3e-6, rtol=1e-9)


@pytest.mark.parametrize("slopes", [(3, 0, 0), (2, -2, 1)])
@pytest.mark.parametrize("model", REGRESSORS + CLASSIFIERS, ids=name_of)
def test_a_noisy_line_or_boundary_is_learnt_about_as_well_as_by_a_linear_model(model, slopes):
    frames = problem_for(model, 2)
    rng, peer = np.random.default_rng(2), linear_model.LinearRegression()
    y, fresh_y = (
        x[NUMBERS].to_numpy() @ slopes + 5 + rng.normal(size=len(x))
        for x in (frames.x, frames.fresh_x)
    )
    if is_classifier(model):
        y, fresh_y, peer = y > 5, fresh_y > 5, linear_model.LogisticRegression()
    linear = peer.fit(frames.x[NUMBERS], y).score(frames.fresh_x[NUMBERS], fresh_y)
    assert quality(model, Problem(frames.x, y, frames.fresh_x, fresh_y)) > linear - 0.05
