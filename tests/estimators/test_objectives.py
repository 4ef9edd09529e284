"""The user's own loss and score, intervals and dates, through the estimators."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import jaxnn
from jaxnn import genetic
from jaxnn.estimators import (
    GeneticSearchClassifier,
    GeneticSearchRegressor,
    MLPClassifier,
    MLPRegressor,
)
from tests.helpers import blobs, call_rows, compiled

SMALL = {"hidden_layer_sizes": 16, "n_members": 4, "max_iter": 30, "random_state": 0}
SEARCH = {"generations": 1, "population_size": 8, "max_iter": 15, "random_state": 0}
DENSE = {"space": genetic.MLPSpace(depth=1, width=(4, 8), activation="silu", waves=0)}
X, Y = blobs(600)


def skewed(seed, rows=2000):
    """The target is 100 + 10 x, plus exponential noise whose mean is 1 + 4 x."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rows, 1))
    return x, 100 + 10 * x[:, 0] + (1 + 4 * x[:, 0]) * rng.exponential(size=rows)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 1),
        ({"loss": "absolute_error"}, np.log(2)),
        ({"loss": "quantile", "quantile": 0.9}, stats.expon.ppf(0.9)),
    ],
)
def test_each_loss_predicts_its_own_statistic(settings, expected):
    x = skewed(1)[0]
    above = MLPRegressor(**SMALL, **settings).fit(*skewed(0)).predict(x) - 100 - 10 * x[:, 0]
    assert np.mean(above / (1 + 4 * x[:, 0])) == pytest.approx(expected, rel=0.08)


def test_hubers_loss_shrugs_off_a_heavy_tail():
    x, y = skewed(0)[0], np.random.default_rng(5).normal(size=2000)
    y[::10] += np.linspace(0, 60, 200)
    assert (
        y.mean() > 2.9
        and abs(MLPRegressor(**SMALL, loss="huber").fit(x, y).predict(x).mean()) < 0.6
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "mae"}, "loss must be one of"),
        ({"loss": "quantile", "quantile": 90}, "quantile must be above 0 and below 1"),
        ({"quantile": 0.9}, "no effect without loss='quantile'"),
        ({"loss": "huber", "solver": "lm"}, "needs solver='adam'"),
        ({"scoring": "mae"}, "not a valid scoring"),
        ({"scoring": ["r2"]}, "scoring must be one name"),
        ({"scoring": "r2", "early_stopping": False}, "there are none"),
        ({"scoring": lambda model, x, y: model.predict(x[:1])[0]}, "only the X that it is given"),
    ],
)
def test_a_bad_objective_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        MLPRegressor(**SMALL, **settings).fit(*skewed(0))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_epoch_is_the_one_that_the_scorer_likes_best(sign):
    seen = []

    def scorer(model, table, y):
        seen.append(sign * metrics.mean_absolute_error(y, model.predict(table)))
        return seen[-1]

    frame, y = pd.DataFrame(X, columns=["a", "b", "c"]), np.sin(2 * X[:, 0])
    model = MLPRegressor(**SMALL, scoring=scorer)
    model.fit(frame[::2], y[::2], X_val=frame[1::2], y_val=y[1::2])
    best = max(seen)
    assert len(set(seen)) >= 15 and scorer(model, frame[1::2], y[1::2]) == pytest.approx(best, 1e-4)


def test_a_scorer_gets_the_users_own_rows_labels_and_weights():
    frame, names = pd.DataFrame(X).assign(weight=np.arange(600) % 5), np.array(["u", "v", "w"])
    calls = []

    def scorer(model, table, y, sample_weight):
        calls.append(len(table))
        assert (y == names[Y[table.index]]).all() and (sample_weight == table["weight"]).all()
        return metrics.get_scorer("f1_macro")(model, table, y, sample_weight=sample_weight)

    model = MLPClassifier(**SMALL, scoring=scorer, class_weight={"u": 2})
    assert model.fit(frame, names[Y], frame["weight"]).score(frame, names[Y]) > 0.9
    assert set(calls) == {4 * 48}


@pytest.mark.parametrize(
    ("scoring", "y"),
    [
        ("roc_auc", Y == 1),
        ("neg_log_loss", np.r_[3, Y[1:]]),  # a class too rare to hold out
        ("f1_micro", np.eye(3, dtype=int)[Y]),
        ("average_precision", np.eye(3, dtype=int)[Y]),
        (metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label="y"), np.where(Y, "n", "y")),
    ],
)
def test_scikit_learns_scorers_work(scoring, y):
    model = MLPClassifier(**SMALL, scoring=scoring).fit(X, y)
    assert metrics.get_scorer(scoring)(model, X, y) > (-0.2 if scoring == "neg_log_loss" else 0.9)


@pytest.mark.parametrize("settings", [{}, DENSE])
def test_the_front_and_the_smallest_follow_the_scorer(settings):
    search = GeneticSearchClassifier(**SEARCH, **settings, scoring="balanced_accuracy")
    search.fit(X[::2], Y[::2], X_val=X[1::2], y_val=Y[1::2])
    front = search.search_.front
    scores = [
        metrics.balanced_accuracy_score(Y[1::2], search.best_within(trial.size).predict(X[1::2]))
        for trial in front
    ]
    assert scores == pytest.approx([trial.scoring for trial in front]) == sorted(set(scores))
    enough = next(trial for trial in front if trial.scoring >= 0.9 * scores[-1])
    assert search.smallest(0.1).n_weights_ == enough.size and "scoring" in repr(search.search_)


def test_a_perverse_scorer_gets_a_search_to_do_badly_and_its_checkpoint_knows_it():
    def fit(scoring, path):
        search = GeneticSearchRegressor(**SEARCH, **DENSE, scoring=scoring, checkpoint=path)
        return search.fit(X, np.sin(2 * X[:, 0])).score(X, np.sin(2 * X[:, 0]))

    assert fit(metrics.make_scorer(metrics.mean_squared_error), "a") < fit("r2", "b") - 0.02
    with pytest.raises(ValueError, match="other scoring"):
        fit("r2", "a")


def assert_honest(model, tolerance):
    x, y = skewed(1)
    low, high = model.predict_interval(x, 0.8).T
    assert [np.mean(y < low), np.mean(y > high)] == pytest.approx([0.1, 0.1], abs=tolerance)
    assert np.mean((high - low)[x[:, 0] > 0.8]) > 1.5 * np.mean((high - low)[x[:, 0] < 0.2])
    jaxnn.save("model.safetensors", model)
    reopened = jaxnn.load("model.safetensors")
    np.testing.assert_array_equal(reopened.predict_interval(x, 0.8).T, [low, high])


@pytest.mark.parametrize("settings", [{}, {"loss": "quantile", "quantile": 0.2}])
def test_intervals_cover_follow_the_noise_and_are_saved(settings):
    assert_honest(MLPRegressor(**SMALL, **settings).fit(*skewed(0)), 0.03)


def test_a_search_and_its_small_networks_have_intervals():
    x, y = skewed(0, 4000)
    search = GeneticSearchRegressor(**SEARCH, loss="absolute_error").fit(x, y)
    assert_honest(search, 0.03)
    assert_honest(search.smallest(), 0.05)
    assert np.mean(y < search.smallest().predict(x)) == pytest.approx(0.5, abs=0.05)
    assert_honest(GeneticSearchRegressor(**SEARCH, max_weights=10).fit(x, y), 0.05)


def test_intervals_need_rows_that_these_very_weights_held_out():
    x, y = skewed(0)
    both = np.column_stack([y, -y])
    model = MLPRegressor(**SMALL, early_stopping=False)
    model.fit(x[:1000], both[:1000], X_val=x[1000:], y_val=both[1000:])
    assert model.predict_interval(x).shape == (2000, 2, 2)
    for unfit in (
        model.partial_fit(x, both),
        MLPRegressor(**SMALL, early_stopping=False).fit(x, y),
        MLPRegressor(**SMALL).fit(x[:20], y[:20]),
    ):
        with pytest.raises(ValueError, match="no held-out rows calibrated it"):
            unfit.predict_interval(x)


def test_weekdays_seasons_and_hours_carry_into_the_future_and_into_c():
    stamps = pd.date_range("1968-06-01", periods=4000, freq="7h")
    y = 2.0 * (stamps.day_of_week > 4) + 2.0 * (stamps.hour < 8) + np.cos(stamps.day_of_year / 58.1)
    frame = pd.DataFrame({"when": stamps, "shop": ["a", "b"] * 2000})
    frame.loc[0, "when"] = None
    model = MLPRegressor(**SMALL).fit(frame[:3000], y[:3000])
    assert model.score(frame[3000:], y[3000:]) > 0.9
    seconds = (frame["when"] - pd.Timestamp(0)).dt.total_seconds()
    in_c = call_rows(compiled(model).m_predict, np.column_stack([seconds, [0, 1] * 2000]), 1)
    np.testing.assert_allclose(in_c[:, 0], model.predict(frame), atol=1e-4)
