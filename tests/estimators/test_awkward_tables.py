"""Tables whose right answer is known, and which would mislead a careless estimator."""

import dataclasses
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import clone, metrics

from jaxnn import estimators, hybrid, losses, lvq, mlp, pruning, rbf
from jaxnn.estimators import (
    ANFISRegressor,
    ARTMAPClassifier,
    CascadeRegressor,
    CounterpropagationClassifier,
    CoverRegressor,
    FuzzyART,
    GRNNRegressor,
    MLPClassifier,
    MLPRegressor,
    PNNClassifier,
    RBFRegressor,
)
from jaxnn.tabular import recipe
from tests.estimators.roster import CLASSIFIERS, SINGLE, name_of
from tests.helpers import KEY, blobs


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("kind", [RBFRegressor, GRNNRegressor])
def test_two_sensors_logged_in_turn(kind):
    x = np.column_stack([rng().uniform(size=7000), np.arange(7000) % 2])
    y = np.where(x[:, 1], np.sin(40 * x[:, 0]), x[:, 0])
    assert kind(random_state=0).fit(x[:6000], y[:6000]).score(x[6000:], y[6000:]) > 0.98


@pytest.mark.parametrize(("kind", "least"), [(ANFISRegressor, 0.9), (RBFRegressor, -1)])
def test_a_noiseless_ratio_does_not_swing_on_a_rare_category(kind, least):
    rng = np.random.default_rng(1)
    miles, pace = np.exp(rng.normal(1.8, 0.5, 600)), rng.normal(8, 0.5, 600)
    runs = pd.DataFrame({"miles": miles, "minutes": miles * pace, "day": rng.uniform(size=600)})
    runs["shoe"] = rng.choice(list("abcde"), 600, p=[0.6, 0.25, 0.1, 0.03, 0.02])
    model = kind(random_state=0).fit(runs[:400], pace[:400])
    assert model.score(runs[400:], pace[400:]) > least  # the least ridge would give -17,000


def test_copies_do_not_choose_the_width_or_the_ridge_of_the_functions():
    x, noise = rng().normal(size=(2, 200, 4))
    once = x, np.sin(2 * x[:, :1]) + noise[:, :1] / 2
    often = tuple(np.repeat(part, 5, axis=0) for part in once)
    for fit in (hybrid.one_pass, lambda data: hybrid.fit_outputs(x[:60], data)):
        np.testing.assert_allclose(
            rbf.apply(fit(often), noise), rbf.apply(fit(once), noise), atol=1e-6
        )


@pytest.mark.parametrize("model", CLASSIFIERS, ids=name_of)
def test_each_of_many_small_classes_can_be_predicted(model):
    y = np.arange(130) % 26
    x = np.column_stack([y // 9, y // 3 % 3, y % 3]) + rng().normal(0, 0.03, (130, 3))
    if name_of(model).startswith(("MLP", "GeneticSearch")):
        model = clone(model).set_params(max_iter=300)
    assert clone(model).fit(x, y).score(x, y) > 0.97


def test_a_rare_class_gets_a_unit():
    x, y = blobs(3000)
    x[:2], y[:2] = x.mean(axis=0) + np.array([0, 0, 4]), 3
    assert CounterpropagationClassifier(random_state=0).fit(x, y).predict(x[:2]).tolist() == [3, 3]


def test_memory_does_not_grow_with_rows_times_classes_times_neighbours():
    y = np.arange(5000) % 1000
    x = rng().normal(size=(1000, 8))[y] + rng().normal(0, 0.05, (5000, 8))
    tracemalloc.start()
    model = PNNClassifier().fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250e6 and model.score(x[:200] + 0.02, y[:200]) == 1


@pytest.mark.parametrize("kind", [MLPRegressor, RBFRegressor, GRNNRegressor, CascadeRegressor])
def test_600_shops_are_told_apart(kind):
    shops = np.arange(6000) % 600
    table, y = pd.DataFrame({"shop": [f"shop {i}" for i in shops]}), rng().normal(size=600)[shops]
    quick = {"n_members": 1, "max_iter": 15} if kind is MLPRegressor else {}
    assert kind(random_state=0, **quick).fit(table, y).score(table[:600], y[:600]) > 0.97


@pytest.mark.parametrize(
    "kind", [MLPRegressor, RBFRegressor, ANFISRegressor, CascadeRegressor, CoverRegressor]
)
def test_a_line_is_learnt_and_goes_on(kind):
    x = rng().uniform(0, 10, (500, 1))
    y = 3 * x[:, 0] + 5 + rng().normal(size=500)
    model = kind(random_state=0).fit(x, y)
    assert model.score(x, y) > 0.98
    assert model.predict([[20]])[0] == pytest.approx(65, rel=0.1)


@pytest.mark.parametrize("kind", [MLPRegressor, RBFRegressor, CascadeRegressor])
@pytest.mark.parametrize("share", [0.02, 0.2])
def test_a_fee_that_is_mostly_a_rounding_error(kind, share):
    a, b, size, chance = rng().uniform(size=(4, 1500))
    fee = np.where(chance < share, 5 + 45 * size, 0)
    x = np.column_stack([(100 * a + 100 * b + fee) - 100 * a - 100 * b, a])
    assert kind(random_state=0).fit(x[:500], fee[:500]).score(x[500:], fee[500:]) > 0.995


def test_far_cells_that_mark_rare_classes_are_not_gaps():
    x, y = rng().normal(size=(500, 2)), np.zeros(500, int)
    x[:4, 0], x[4:8, 0], y[:4], y[4:8] = x[:4, 0] + 1e4, x[4:8, 0] - 1e4, 1, 2
    assert PNNClassifier().fit(x, y).score(x, y) == 1


def test_a_clusterer_says_that_it_sets_wild_cells_aside():
    x, _ = blobs()
    x[5, 1] = -9999
    with pytest.warns(UserWarning, match="Column 'x2' has a few wild values"):
        model = estimators.CompetitiveClustering(3, random_state=0).fit(x)
    assert np.bincount(model.labels_).min() > 30


@pytest.mark.parametrize(
    "model", [ARTMAPClassifier(), FuzzyART(), MLPClassifier(**SINGLE)], ids=name_of
)
def test_a_name_that_a_later_batch_brings_is_reported(model):
    table, y = (
        pd.DataFrame({"x": [0, 1, 2, 3], "town": ["Ayr", "Wick", "Ayr", "Wick"]}),
        [0, 1, 0, 1],
    )
    model = clone(model).partial_fit(
        table, y, **{"classes": [0, 1]} if "Class" in name_of(model) else {}
    )
    table.loc[3, "town"] = "Oban"
    with pytest.warns(UserWarning, match="'town' .* such as 'Oban', in 1 of 4 rows"):
        model.partial_fit(table, y)


def test_an_arrow_table_is_read_as_a_frame():
    x, y = blobs()
    frame, weights = pd.DataFrame(x, columns=["a", "b", "c"]), np.arange(150) % 3
    arrow = pa.Table.from_pandas(frame)
    ours, expected = (RBFRegressor(random_state=0).fit(t, y, weights) for t in (arrow, frame))
    assert ours.feature_names_in_.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(ours.predict(arrow.select([2, 0, 1])), expected.predict(frame))


@pytest.mark.parametrize("labels", [[1, 2, 3], [-1, 0, 1], [0, 0.5, 1], ["a", "b", "c"]])
def test_labels_that_are_no_class_numbers_are_named(labels):
    with pytest.raises(ValueError, match="Number them from 0"):
        lvq.init(KEY, (np.eye(3), np.array(labels)), 1)


def test_a_clusterer_scales_only_columns_that_are_not_comparable():
    x, y = blobs()
    drowned = np.column_stack([x, rng().normal(0, 1000, len(x))])

    def agreement(table, **settings):
        model = estimators.CompetitiveClustering(3, random_state=0, **settings).fit(table)
        return metrics.adjusted_rand_score(y, model.labels_), model

    assert agreement(drowned, scale_columns=False)[0] < 0.05 < 0.3 < agreement(drowned)[0]
    model = agreement(x)[1]
    squares = ((x - model.cluster_centers_[model.labels_]) ** 2).sum()
    assert model.inertia_ == pytest.approx(squares, rel=1e-4)


def test_a_code_in_a_cell_cuts_off_no_trend():
    x = rng().uniform(0, 10, (300, 1))
    y, x[0] = 3 * x[:, 0] + 5, -9999
    predicted = RBFRegressor(random_state=0).fit(x, y).predict([[100], [-100], [-9999]])
    np.testing.assert_allclose(predicted, [305, -295, y[0]], rtol=0.02)


def test_many_far_values_are_true_ones():
    amount = np.r_[rng().uniform(0, 100, 960), np.linspace(20_000, 90_000, 40)]
    y = np.where(amount > 100, amount > 50_000, amount > 50)
    assert PNNClassifier().fit(amount[:, None], y).score(amount[960:, None], y[960:]) > 0.9


def test_a_row_of_codes_does_not_excuse_itself():
    x = rng().normal(size=(600, 3))
    y = np.sin(2 * x[:, 0]) + x[:, 1]
    x[0], y[0] = -9999, -9999
    with pytest.warns(UserWarning, match="wild in 1 of 300 rows"):
        assert GRNNRegressor().fit(x[:300], y[:300]).score(x[300:], y[300:]) > 0.85


def test_columns_that_depend_on_each_other_get_modest_slopes():
    t = np.arange(270)
    x = np.column_stack([t // 12, t % 12, t])
    encoded = ((x - x.mean(axis=0)) / x.std(axis=0)).astype(np.float32)
    rounding = encoded - (x - x.mean(axis=0)) / x.std(axis=0)
    y = 1e7 * rounding @ (x.std(axis=0) * [12, 1, -1])[:, None]  # only the rounding foretells it
    task = recipe.with_trend(recipe.task(losses.squared_error, 3, 3, 1), (encoded, y / y.std()))
    assert np.abs(task.trend).max() < 10


def test_joining_or_narrowing_members_keeps_their_trend():
    x = rng().uniform(0, 10, (500, 1))
    model = MLPRegressor(n_members=2, max_iter=5, random_state=0).fit(x, 3 * x[:, 0] + 5)
    first, second = model.network_
    without = dataclasses.replace(second, features=dataclasses.replace(second.features, trend=None))
    z = model.encoder_.transform(x)
    for nets in ([first, second], [first, without]):
        mean = np.mean([mlp.apply(net, z) for net in nets], axis=0)
        np.testing.assert_allclose(mlp.apply(mlp.average(nets), z), mean, atol=1e-5)
    narrow = pruning.units(first, z, widths=[8, 8, 8])
    np.testing.assert_allclose(mlp.apply(narrow, z), mlp.apply(first, z), atol=0.1)
    with pytest.raises(ValueError, match="only before linear outputs"):
        mlp.average([mlp.with_layer(first, -1, activation="tanh")] * 2)
