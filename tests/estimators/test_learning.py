"""What every estimator must get right on ordinary, awkward inputs."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import datasets, linear_model, metrics, neural_network, pipeline, preprocessing
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import train_test_split

import jaxnn
from jaxnn import genetic, mlp
from jaxnn.estimators import (
    GeneticSearchClassifier,
    GeneticSearchRegressor,
    MLPClassifier,
    MLPRegressor,
)
from jaxnn.population import Executor
from tests.helpers import blobs, curve, differ

SEARCH = {
    "generations": 2,
    "population_size": 6,
    "max_iter": 60,
    "random_state": 0,
    "space": genetic.MLPSpace(depth=(1, 2), width=(1, 16), activation="silu"),
}
X, Y = blobs()
CURVE, FRESH = curve(250, dtype=float), curve(100, seed=1, dtype=float)


@pytest.fixture(params=["mlp", "search"])
def classifier(request):
    return (
        MLPClassifier(n_members=2, random_state=0)
        if request.param == "mlp"
        else GeneticSearchClassifier(**SEARCH)
    )


@pytest.fixture(params=["mlp", "search"])
def regressor(request):
    return (
        MLPRegressor(n_members=2, random_state=0)
        if request.param == "mlp"
        else GeneticSearchRegressor(**SEARCH)
    )


def test_any_labels_give_the_same_model(classifier):
    expected = classifier.fit(X, Y).predict_proba(X)
    for labels in (np.array([3, 7, 100]), np.array(["a", "b", "c"], object)):
        classifier.fit(X, pd.Series(labels[Y]))
        np.testing.assert_array_equal(classifier.predict_proba(X), expected)
        assert classifier.predict(X).tolist() == labels[expected.argmax(axis=1)].tolist()


def test_150_sorted_rows_do_as_well_as_a_linear_model(classifier):
    test = blobs(900, seed=1)
    assert (
        classifier.fit(X, Y).score(*test)
        > linear_model.LogisticRegression().fit(X, Y).score(*test) - 0.03
    )


def test_xor_and_five_rows_with_a_lone_class(classifier):
    x = [[0, 0], [0, 1], [1, 0], [1, 1], [3, 3]]
    for y in ([False, True, True, False], ["a", "b", "b", "a", "lone"]):
        assert (
            classifier.set_params(max_iter=300).fit(x[: len(y)], y).predict(x[: len(y)]).tolist()
            == y
        )


def test_several_labels(classifier):
    labels = (X[:, :2] > 1.5).astype(int)
    assert (classifier.fit(X, labels).predict(X) == labels).mean() > 0.95
    assert classifier.predict_proba(X).shape == (150, 2)


def test_class_and_sample_weights_move_the_decision(classifier):
    x, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 3
    assert (classifier.fit(x, y, np.where(y == 2, 10, 1)).predict(x) == 2).mean() > 0.9
    assert (
        classifier.set_params(class_weight={0: 10, 1: 1, 2: 1}).fit(x, y).predict(x) == 0
    ).mean() > 0.9


def test_any_unit_gives_the_same_quality(regressor):
    def in_units(x, y):
        return x * [1e-9, 1, 1e6] + [0, 1.7e9, 0], np.column_stack([1.7e9 + y, 1e-9 * y])

    plain = regressor.fit(*CURVE).score(*FRESH)
    assert plain > 0.85
    assert regressor.fit(*in_units(*CURVE)).score(*in_units(*FRESH)) > plain - 0.05


def test_one_wild_value_harms_no_other_row(regressor):
    x = CURVE[0].copy()
    x[0, 0] = 1e7
    assert regressor.fit(x, CURVE[1]).score(*FRESH) > 0.8


def test_a_trend_goes_on_beyond_the_training_range(regressor):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (250, 3))
    regressor.fit(x, 2 * x[:, 0] + 1 + rng.normal(size=250))
    places = np.array([-40, -10, 20, 50])
    slopes = (regressor.predict([[place, 5, 5] for place in places]) - 11) / (places - 5)
    # The true slope is 2, and a cut-off gives 0.2 to 0.7. Networks of an MLPSpace have no trend.
    assert (abs(slopes - 2) < (0.3 if isinstance(regressor, MLPRegressor) else 1)).all()


def test_a_mixed_frame_with_gaps_is_learnt_and_survives_reordering_and_saving(regressor):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=250),
            "kind": rng.choice(["a", "b"], 250),
            "nothing": np.nan,
            "same": 0.3,
        }
    )
    y = frame["size"] * np.where(frame["kind"] == "a", 1, -1)
    frame.loc[:4, "size"] = frame.loc[5:9, "kind"] = None
    before = frame.copy()
    assert regressor.fit(frame, y).score(frame[10:], y[10:]) > 0.9
    pd.testing.assert_frame_equal(frame, before)
    jaxnn.save("model", regressor)
    loaded = jaxnn.load("model")
    np.testing.assert_array_equal(loaded.predict(frame.iloc[:, ::-1]), regressor.predict(frame))
    with pytest.warns(UserWarning, match="'kind' has values that were unseen"):
        assert np.isfinite(loaded.predict(frame.assign(kind="new"))).all()
    with pytest.raises(ValueError, match=r"Missing: ..size"):
        loaded.predict(frame.drop(columns="size"))


def test_the_pure_function_reproduces_predict(classifier, regressor):
    z = classifier.fit(X, Y).encoder_.transform(X)
    probabilities = np.mean(
        [special.softmax(np.asarray(mlp.apply(net, z)), axis=1) for net in classifier.network_],
        axis=0,
    )
    np.testing.assert_allclose(classifier.predict_proba(X), probabilities, atol=1e-5)
    z = regressor.fit(*CURVE).encoder_.transform(X)
    outputs = np.mean([mlp.apply(net, z) for net in regressor.network_], axis=0)
    np.testing.assert_allclose(
        regressor.predict(X), outputs[:, 0] * CURVE[1].std() + CURVE[1].mean(), atol=1e-4
    )


def test_own_validation_rows_and_groups_are_used(regressor, monkeypatch):
    seen, advance = [], Executor.advance

    def spy(self, jobs, *arguments, **settings):
        seen.extend((job.rows, job.valid_rows) for job in jobs)
        return advance(self, jobs, *arguments, **settings)

    monkeypatch.setattr(Executor, "advance", spy)
    regressor.set_params(max_iter=5).fit(*CURVE, X_val=FRESH[0], y_val=FRESH[1])
    assert {(len(train), len(valid)) for train, valid in seen} == {(250, 100)}
    seen.clear()
    regressor.fit(*CURVE, groups=np.arange(250) // 10)
    assert seen and not any(set(train // 10) & set(valid // 10) for train, valid in seen)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (pd.DataFrame({"a": [1, np.inf]}), [0, 1], "Column 'a' holds an infinite value in row 1"),
        ([[1], [2]], pd.Series([0, np.nan], name="price"), r"\('price'\) has a gap .* row 1"),
        ([[1], [2], [3]], ["a", None, "b"], "has a gap .* row 1"),
        ([[1], [2], [3]], ["a", np.nan, "b"], "has a gap .* row 1"),
        ([[1], [2]], [0, 1, 1], "X has 2 rows but y has 3"),
        (np.zeros((0, 2)), [], "0 sample"),
        ([[1], [2]], ["a", "a"], "only one class, 'a'"),
        ([[1], [2]], [0.5, 0.7], "Use a regressor"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_half_fitted(classifier, x, y, message):
    with pytest.raises(ValueError, match=message):
        classifier.fit(x, y)
    with pytest.raises(NotFittedError):
        classifier.predict([[1]])


def test_probabilities_are_no_worse_than_scikit_learns():
    x, x_test, y, y_test = train_test_split(
        *datasets.load_breast_cancer(return_X_y=True), random_state=0
    )
    peer = pipeline.make_pipeline(
        preprocessing.StandardScaler(), neural_network.MLPClassifier(max_iter=1000, random_state=0)
    )
    ours, theirs = (
        metrics.log_loss(y_test, model.fit(x, y).predict_proba(x_test))
        for model in (MLPClassifier(random_state=0), peer)
    )
    assert ours < theirs + 0.01


def test_100_rows_by_20000_columns():
    x = np.random.default_rng(0).normal(size=(100, 20_000))
    y = np.arange(100) % 2
    x[:, :2000] += y[:, None]
    assert (
        MLPClassifier(n_members=1, max_iter=5, random_state=0)
        .fit(x[:80], y[:80])
        .score(x[80:], y[80:])
        > 0.9
    )


def test_divergence_is_named_and_predictions_stay_finite():
    with pytest.warns(ConvergenceWarning, match="diverged for 2 of 2"):
        model = MLPRegressor(n_members=2, learning_rate_init=1e4, random_state=0).fit(*CURVE)
    assert model.score(*FRESH) > -1


@pytest.mark.parametrize(
    "change",
    [
        {"hidden_layer_sizes": 7},
        {"hidden_layer_sizes": ()},
        {"activation": "tanh"},
        {"n_members": 2},
        {"learning_rate_init": 0.001},
        {"alpha": 2},
        {"dropout": 0},
        {"waves": 0},
        {"batch_size": 64},
        {"max_iter": 9},
        {"early_stopping": False},
        {"validation_fraction": 0.3},
        {"n_iter_no_change": 1},
        {"random_state": 1},
    ],
    ids=str,
)
def test_every_option_changes_the_result(change):
    plain = {"hidden_layer_sizes": (8,), "n_members": 1, "max_iter": 90, "random_state": 0}
    assert differ(*(MLPRegressor(**plain | more).fit(*CURVE).predict(X) for more in ({}, change)))


def test_partial_fit_learns_a_stream_and_resumes_from_a_file():
    model = MLPClassifier((16,), n_members=2, random_state=0)
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, Y)
    model.partial_fit(X[:1], Y[:1], classes=[0, 1, 2])
    for seed in range(20):
        model.partial_fit(*blobs(100 + seed, seed))
    assert model.score(X, Y) > 0.9
    jaxnn.save("model", model)
    np.testing.assert_array_equal(
        jaxnn.load("model").partial_fit(X, Y).predict_proba(X),
        model.partial_fit(X, Y).predict_proba(X),
    )
    with pytest.raises(ValueError, match=r"labels \[3\]"):
        model.partial_fit(X, Y + 1)


def test_class_weights_need_not_all_be_in_a_batch_but_must_be_classes():
    model = MLPClassifier((16,), n_members=2, class_weight={1: 10})
    assert model.partial_fit(X[:9], Y[:9], classes=[0, 1]).n_iter_ == 1
    with pytest.raises(ValueError, match="class_weight names"):
        model.set_params(class_weight={"1": 10}).fit(X, Y)


def test_column_names_of_mixed_types():
    frame = pd.DataFrame(X, columns=["a", 0, 1])
    assert MLPClassifier(n_members=2, random_state=0).fit(frame, Y).score(frame, Y) > 0.9


def test_probabilities_are_not_sharpened_on_training_rows():
    x = np.random.default_rng(0).normal(size=(60, 3))
    model = MLPClassifier(n_members=2, early_stopping=False, random_state=0).fit(x, x[:, 0] > 0)
    assert np.median(model.predict_proba(x).max(axis=1)) == pytest.approx(
        0.95, abs=0.02
    )  # as smoothed


def test_partial_fit_goes_on_from_fit():
    model = MLPRegressor(n_members=2, random_state=0).fit(*CURVE)
    before = model.predict(FRESH[0])
    assert 0 < np.abs(model.partial_fit(*CURVE).predict(FRESH[0]) - before).mean() < 0.2


def test_changing_row_counts_compile_nothing(compilations):
    model = MLPRegressor(n_members=2, random_state=0).fit(*CURVE)
    x = curve(2000)[0]
    whole, _ = model.predict(x), model.predict(x[:1])
    compilations.clear()
    for rows in (2, 31, 77, 129, 513, 1999):
        np.testing.assert_allclose(model.predict(x[:rows]), whole[:rows], atol=1e-5)
    assert not compilations


def test_smallest_is_one_fitted_network_within_its_bounds():
    search = GeneticSearchRegressor(**SEARCH).fit(
        CURVE[0], 100 * CURVE[1], X_val=FRESH[0], y_val=100 * FRESH[1]
    )
    table = pd.DataFrame(search.results_)
    assert len(table) == 12

    def misses(model):
        assert isinstance(model, MLPRegressor) and len(model.network_) == model.n_members == 1
        return np.abs(model.predict(FRESH[0]) - 100 * FRESH[1])

    small = search.smallest(0.2)
    assert small.n_weights_ == table["size"][table["error"] <= table["error"].min() + 0.2].min()
    best = np.sqrt(np.mean(misses(search.smallest(0)) ** 2))
    assert best / (100 * CURVE[1].std()) == pytest.approx(table["error"].min(), rel=1e-3)
    assert np.sqrt(np.mean(misses(search.smallest(rmse=1.5 * best)) ** 2)) <= 1.5 * best
    bound = table["max_error"].median()
    assert misses(search.smallest(max_error=bound)).max() <= bound * 1.0001
    with pytest.raises(ValueError, match=f"No network meets.*rmse {best:.4g}"):
        search.smallest(rmse=best / 2)


def test_a_search_on_noise_does_not_fit_its_validation_rows():
    tables = np.random.default_rng(1).normal(size=(4, 200, 3))
    searches = [GeneticSearchClassifier(**SEARCH).fit(x, np.arange(200) % 2) for x in tables]
    # The best of twelve guesses on a single hold-out of 40 rows would score 0.37.
    assert np.mean([min(search.results_["error"]) for search in searches]) > 0.41
    assert np.mean([np.abs(search.predict_proba(X - 1) - 0.5) for search in searches]) < 0.1


def test_ctrl_c_in_the_final_training_still_gives_a_model(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("jaxnn.tabular.recipe.job", interrupt)
    with pytest.warns(UserWarning, match="Interrupted"):
        assert GeneticSearchClassifier(**SEARCH).fit(X, Y).score(X, Y) > 0.9


def test_a_search_resumes_without_a_seed_and_obeys_a_time_limit():
    def fit(**settings):
        return GeneticSearchClassifier(**SEARCH | {"random_state": None} | settings).fit(X, Y)

    fit(generations=1, checkpoint="search")
    np.testing.assert_array_equal(
        fit(checkpoint="search").predict_proba(X),
        fit(random_state=None, checkpoint="other").predict_proba(X),
    )
    timed = fit(generations=None, max_time=8)
    assert timed.search_.ended_by == "time" and timed.score(X, Y) > 0.85
