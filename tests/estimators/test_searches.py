"""The search estimators with their default space, and the small networks that they give."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn import clone

import jaxnn
from jaxnn import genetic, mlp, plot
from jaxnn.estimators import (
    GeneticSearchClassifier,
    GeneticSearchRegressor,
    MLPClassifier,
    MLPRegressor,
)
from tests.helpers import ROOT, call_rows, compiled

QUICK = {"generations": 4, "population_size": 8, "max_iter": 30, "random_state": 0}
TOWNS = np.array(["Ayr", "Oban", "Wick"])


def houses(rows, seed):
    """Of five columns, the price needs the area, the town and whether the age is known."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=rows),
            "area $": rng.uniform(30, 200, rows),
            "colour": rng.choice(["red", "blue"], rows),
            "town": rng.choice(TOWNS, rows),
            "age": np.where(rng.random(rows) < 0.3, np.nan, rng.uniform(0, 90, rows)),
        }
    )
    price = 1e3 * frame["area $"] + 8e4 * (frame["town"] == "Oban") - 6e4 * frame["age"].isna()
    return frame, price + rng.normal(0, 3e3, rows)


(X, PRICE), (X_NEW, PRICE_NEW) = houses(600, 0), houses(200, 1)
NEEDED = ["area $", "town", "age"]


@pytest.fixture(scope="module")
def search():
    return GeneticSearchRegressor(**QUICK).fit(X, PRICE)


@pytest.fixture(scope="module")
def small(search):
    return search.best_within(4)


def test_best_within_is_a_fitted_estimator_that_needs_only_its_columns(search, small):
    assert isinstance(small, MLPRegressor) and small.score(X_NEW, PRICE_NEW) > 0.97
    assert small.n_weights_ == np.count_nonzero(mlp.connection_matrix(small.network_[0])) <= 4
    assert small.used_features_.tolist() == NEEDED
    expected = small.predict(X_NEW)
    for table in (
        X_NEW[NEEDED[::-1]],
        pl.DataFrame(X_NEW[NEEDED].to_dict("list")),
        X_NEW.assign(noise="unread"),
    ):
        np.testing.assert_array_equal(small.predict(table), expected)
    with pytest.raises(ValueError, match=r"Missing: \['town'\]"):
        small.predict(X_NEW[["area $", "age"]])
    assert search.used_features_.tolist() == list(X) and search.score(X_NEW, PRICE_NEW) > 0.98


def test_the_pure_function_the_files_and_the_c_all_predict_alike(search, small):
    expected = small.predict(X_NEW)
    outputs = np.asarray(mlp.apply(small.network_[0], small.encoder_.transform(X_NEW)))
    np.testing.assert_allclose(small.target_.decode(outputs), expected, atol=0.1)
    jaxnn.save("models", [search, small])
    loaded_search, loaded_small = jaxnn.load("models")
    for copy in (loaded_small, loaded_search.best_within(4), pickle.loads(pickle.dumps(small))):
        np.testing.assert_array_equal(copy.predict(X_NEW[NEEDED]), expected)
    rows = X_NEW.assign(noise=np.nan, colour=np.nan, town=np.searchsorted(TOWNS, X_NEW["town"]))
    np.testing.assert_allclose(
        call_rows(compiled(small).m_predict, rows, 1)[:, 0], expected, atol=0.1
    )
    assert "blue" not in jaxnn.to_c(small)


def test_smallest_keeps_to_its_bounds(search):
    rows = search.search_.valid_rows
    close = search.smallest(rmse=4e3)
    assert np.sqrt(np.mean((close.predict(X.iloc[rows]) - PRICE[rows]) ** 2)) <= 4e3
    assert np.abs(search.smallest(max_error=2e4).predict(X) - PRICE).max() <= 2e4
    assert search.smallest(0.02).n_weights_ <= 6 and len(pd.DataFrame(search.results_)) == 33
    with pytest.raises(ValueError, match="No network meets"):
        search.smallest(rmse=1)


def test_a_small_network_trains_on_at_its_size_and_can_be_cloned(search):
    model = search.best_within(30)
    weights, before = model.n_weights_, model.predict(X_NEW)
    after = model.partial_fit(X, PRICE + 1e4).predict(X_NEW)
    assert model.n_weights_ == weights and (after - before).mean() > 0
    assert clone(model).set_params(max_iter=1).fit(X, PRICE).network_[0].is_dense


def test_the_drawing_has_the_live_inputs_and_weights(search):
    model, (left, middle, right) = search.best_within(12), Figure().subplots(3)
    plot.network(model, ax=left)
    net, texts = model.network_[0], {text.get_text() for text in left.texts}
    assert {r"area \$", "age missing"} <= texts
    assert len(texts & set(model.encoder_.output_names)) + 1 == len(net.used_inputs)
    lines = sum(len(drawn.get_segments()) for drawn in left.collections[: len(net.layers)])
    assert lines == genetic.count_multiply_adds(net)
    plot.front(search, ax=middle)
    best_so_far = plot.search_progress(search, right).lines[-1].get_ydata()
    assert best_so_far[-1] == min(search.search_.trials, key=lambda trial: trial.score).error


@pytest.mark.parametrize("several", [False, True], ids=["classes", "labels"])
def test_under_max_weights_predict_keeps_to_it(several):
    def labels(table, price):
        if several:
            return np.column_stack([price > 1.2e5, table["town"] == "Wick"]).astype(int)
        return np.array(["low", "middle", "top"])[np.digitize(price, [1e5, 1.6e5])]

    model = GeneticSearchClassifier(max_weights=12, **QUICK).fit(X, labels(X, PRICE))
    assert len(model.network_) == 1 and model.n_weights_ <= 12
    assert model.score(X_NEW[model.used_features_], labels(X_NEW, PRICE_NEW)) > 0.9
    np.testing.assert_array_equal(
        model.best_within(12).predict_proba(X_NEW), model.predict_proba(X_NEW)
    )
    assert isinstance(tiny := model.smallest(1), MLPClassifier) and tiny.n_weights_ <= 4
    assert len(tiny.predict(X_NEW[tiny.used_features_])) == 200


def test_a_network_of_biases_alone_needs_no_column():
    x = np.random.default_rng(0).normal(size=(100, 2))
    model = GeneticSearchClassifier(max_weights=1, **QUICK).fit(x, np.arange(100) % 10 > 0)
    assert model.n_weights_ == 1 and not len(model.used_features_)
    np.testing.assert_allclose(model.predict_proba(x)[:, 1], 0.9, atol=0.04)
    np.testing.assert_allclose(
        call_rows(compiled(model).m_predict, x, 2), model.predict_proba(x), 1e-5
    )


def test_a_constant_target_needs_no_weight():
    x = np.random.default_rng(0).normal(size=(100, 2))
    model = GeneticSearchRegressor(max_weights=1, **QUICK).fit(x, np.full(100, 3.0))
    assert model.n_weights_ == 0 and set(model.predict(x)) == {3}
    assert set(call_rows(compiled(model).m_predict, x, 1).ravel()) == {3}


def test_a_dense_space_keeps_to_max_weights_too():
    space = genetic.MLPSpace(depth=1, activation="silu")
    model = GeneticSearchRegressor(space=space, max_weights=60, **QUICK).fit(X, PRICE)
    assert max(model.results_["size"]) <= 60 and 0 < model.n_weights_ <= 60


def test_a_search_saved_in_format_1_chooses_as_it_did():
    saved = jaxnn.load(ROOT / "tests" / "io" / "format_1_rare_class.safetensors")
    search, x = saved["search"], saved["x"]
    assert [trial.size for trial in search.search_.front] == saved["front"]
    np.testing.assert_allclose(search.predict_proba(x), saved["predicted"], atol=1e-6)
    for small in (search.smallest(), search.best_within(100)):
        np.testing.assert_allclose(small.predict_proba(x), saved["smallest"], atol=1e-6)
